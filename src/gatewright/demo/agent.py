"""This is the demo's scripted agent, and a small example of a `command` harness.

It is not a model: its lines are fixed. It knows the demo's goal and those of the tutorial, by a word of each.
"""

import json
import os
import re
import sys
import time
from pathlib import Path

HASTY = '''def split(cents, people):
    """What each person pays of a bill."""
    return [round(cents / people)] * people
'''
SOUND = '''def split(cents, people):
    """What each person pays of a bill. The first few take the odd cents."""
    share, odd = divmod(cents, people)
    return [share + 1] * odd + [share] * (people - odd)
'''
NEW_TEST = """
    def test_the_shares_add_up(self):
        self.assertEqual(sum(split(1000, 3)), 1000)
"""
GUARD = '    if {}:\n        raise ValueError("A bill needs people to pay it")\n'
GUARD_TEST = """
    def test_a_bill_needs_people(self):
        self.assertRaises(ValueError, split, 100, 0)
"""
MODULE_TEST = """import unittest

import {name}


class Test(unittest.TestCase):
    def test_an_example(self):
        self.assertEqual({name}.{example})
"""
# Each module's source, and a call of it with the result. The goal of the first may name the others.
MODULES = {
    "receipt": (
        "from bill import split\nfrom money import dollars\nfrom tip import add_tip\n\n\n"
        "def lines(cents, percent, people):\n"
        "    return [dollars(share) for share in split(add_tip(cents, percent), people)]\n",
        'lines(1000, 10, 2), ["$5.50", "$5.50"]',
    ),
    "tip": ("def add_tip(cents, percent):\n    return cents + cents * percent // 100\n", "add_tip(1000, 15), 1150"),
    "money": ('def dollars(cents):\n    return f"${cents / 100:.2f}"\n', 'dollars(1205), "$12.05"'),
}
UNKNOWN = "I am a script, and know only the tutorial's goals. For this one, start a run with a real agent's --harness."

Result = dict[str, object]


def act(action: str, usd: float) -> None:
    print(action)
    print(json.dumps({"type": "usage", "usd": usd, "tokens": int(usd * 100_000), "turns": 1}), flush=True)
    time.sleep(0.35)  # long enough to be seen


def add_test(test: str) -> None:
    tests = Path("test_bill.py").read_text()
    if test not in tests:
        Path("test_bill.py").write_text(tests + test)


def mend_shares(round_number: int) -> Result:
    act("Read bill.py", 0.02)
    act("Edit bill.py", 0.05)
    add_test(NEW_TEST)
    if round_number == 0:
        code, summary = HASTY, "Added a test, and rounded each share instead of truncating it."
    elif round_number == 1:
        code, summary = SOUND, "Rounding loses cents too. Handed out the remainder."
    else:
        code = f"{SOUND}\n\n# Looked at again in round {round_number + 1}.\n"
        summary = "A model would act on your note. This script only adds a comment."
    Path("bill.py").write_text(code)
    return {"summary": summary, "commit_message": "Hand out the odd cents of a split bill"}


def add_guard(round_number: int) -> Result:
    act("Edit bill.py", 0.05)
    add_test(GUARD_TEST)
    condition = "people < 1" if round_number else "people == 0"
    code = Path("bill.py").read_text().replace(GUARD.format("people == 0"), "")
    Path("bill.py").write_text(code.replace('"""\n', '"""\n' + GUARD.format(condition), 1))
    return {"summary": f"Added a guard for {condition}.", "commit_message": "Refuse a bill with nobody to pay it"}


def add_module(name: str) -> Result:
    act(f"Write {name}.py", 0.05)
    code, example = MODULES[name]
    Path(f"{name}.py").write_text(code)
    Path(f"test_{name}.py").write_text(MODULE_TEST.format(name=name, example=example))
    return {"summary": f"Added {name}.py, with a test.", "commit_message": f"Add the {name} module"}


def build(goal: str, round_number: int) -> Result:
    if name := next((name for name in MODULES if f"{name}.py" in goal), None):
        return add_module(name)
    if "ValueError" in goal:
        return add_guard(round_number)
    return mend_shares(round_number) if "add up" in goal else {"question": UNKNOWN}


def review(goal: str) -> Result:
    act("Read the diff", 0.03)
    act("Read the tests", 0.02)
    if "add up" not in goal:
        return {"verdict": "pass", "summary": "This script passes any change."}
    remark = {"id": "F1", "message": "split(100, 0) still raises ZeroDivisionError."}
    return {"verdict": "pass", "summary": "The shares add up, and differ by a cent at most.", "findings": [remark]}


if __name__ == "__main__":
    goal = re.split(r"\n# ", sys.stdin.read())[0]  # the prompt's first section
    is_critic = os.environ["GATEWRIGHT_ROLE"] == "critic"
    result = review(goal) if is_critic else build(goal, int(os.environ["GATEWRIGHT_ROUND"]))
    print(json.dumps({"type": "result", **result}))
