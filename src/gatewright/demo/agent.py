"""This is the demo's scripted agent, and a small example of a `command` harness.

It is not a model: its lines are fixed.
"""

import json
import os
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


def act(action: str, usd: float) -> None:
    print(action)
    print(json.dumps({"type": "usage", "usd": usd, "tokens": int(usd * 100_000), "turns": 1}), flush=True)
    time.sleep(0.35)  # long enough to be seen


def build(round_number: int) -> dict[str, object]:
    act("Read bill.py", 0.02)
    act("Edit bill.py", 0.05)
    tests = Path("test_bill.py").read_text()
    if NEW_TEST not in tests:
        Path("test_bill.py").write_text(tests + NEW_TEST)
    if round_number == 0:
        code, summary = HASTY, "Added a test, and rounded each share instead of truncating it."
    elif round_number == 1:
        code, summary = SOUND, "Rounding loses cents too. Handed out the remainder."
    else:
        code = f"{SOUND}\n\n# Looked at again in round {round_number + 1}.\n"
        summary = "A model would act on your note. This script only adds a comment."
    Path("bill.py").write_text(code)
    return {"summary": summary, "commit_message": "Hand out the odd cents of a split bill"}


def review() -> dict[str, object]:
    act("Read the diff", 0.03)
    act("Read test_bill.py", 0.02)
    remark = {"id": "F1", "message": "split(100, 0) still raises ZeroDivisionError."}
    return {"verdict": "pass", "summary": "The shares add up, and differ by a cent at most.", "findings": [remark]}


if __name__ == "__main__":
    sys.stdin.read()
    result = review() if os.environ["GATEWRIGHT_ROLE"] == "critic" else build(int(os.environ["GATEWRIGHT_ROUND"]))
    print(json.dumps({"type": "result", **result}))
