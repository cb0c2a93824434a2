import json
import subprocess
import sys

import pytest

import gatewright
from gatewright import GatewrightError, Judgement
from tests.judging.tools import FACTS, PACKET

PRETTY = json.dumps(FACTS | {"work": "wrong"}, indent=2)


def test_facts_are_answered_outside_a_repository(desk):
    file = desk.write("facts.json", FACTS)
    answer = desk.json("--question", "manager", file)
    assert answer.keys() == {"label", "reason"} and answer["label"] == "VERIFY"
    assert desk.cli("--question", "decision", file).startswith("DISPATCH: There is work")


def test_standard_input_is_decoded_like_a_file(desk):
    assert desk.json("--question", "manager", "-", stdin=PRETTY.encode("utf-16"))["label"] == "REJECT"
    assert "standard input:2: the byte 0xE9" in desk.cli("--question", "manager", "-", stdin=b"a\ncaf\xe9 x", code=2)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be"])
def test_files_from_windows(desk, encoding):
    file = desk.write("facts", PRETTY.replace("\n", "\r\n").encode(encoding))
    assert gatewright.judge(file, question="manager").label == "REJECT"


def test_a_case_is_answered_from_its_facts_and_never_by_its_label_or_a_model(desk):
    desk.harness("verdict ACCEPT")
    case = {"id": 7, "question": "manager", "label": "ACCEPT", "note": "mine", "packet": PACKET, "facts": FACTS}
    answer = gatewright.judge(desk.write("case.json", case), harness="scripted")
    assert isinstance(answer, Judgement) and answer.label == "VERIFY" and not desk.calls
    assert gatewright.judge(case, question="decision").label == "DISPATCH"


REFUSALS = {
    "f.json: hold is missing; it should be true or false": {k: v for k, v in FACTS.items() if k != "hold"},
    "colour is not a known key.\nRemove it. The keys here are closed, work": FACTS | {"colour": "red"},
    "Write it without quotes: false": FACTS | {"closed": "false"},
    "hold should be true or false, not 0": FACTS | {"hold": 0},
    "permit should be .*, not null": FACTS | {"permit": None},
    'facts.work should be .*\nDid you mean "proven"': {"facts": FACTS | {"work": "Proven"}},
    "facts should be an object": {"facts": "none"},
    "this should be an object with .*, not a list": [FACTS],
    "none of the facts.\nGive closed, work": {"fact": FACTS},
    "neither facts nor a packet": {"id": "a", "facts": None},
    "packet should be text that is not blank": {"packet": " "},
    "packet is not a known key": FACTS | {"packet": PACKET},
    "f.json:2:17: .*\nRemove the trailing comma": '{\n "closed": false,\n}',
    'f.json:1:19: the key "work" appears twice': '{"work": "wrong", "work": "proven"}',
    "f.json:1:1: this is not JSON": "work: proven",
    "holds 2 objects.*\n.*--eval": f"{json.dumps(FACTS)}\n" * 2,
    "f.json is empty": " \n",
}


@pytest.mark.parametrize("words", REFUSALS)
def test_bad_facts_are_refused_with_the_place_and_a_remedy(desk, words):
    with pytest.raises(GatewrightError, match=words) as refusal:
        gatewright.judge(desk.write("f.json", REFUSALS[words]), question="manager")
    assert refusal.value.remedy


@pytest.mark.parametrize("text", ["{'work': 'wrong'}", f"```json\n{PRETTY}\n```", f"// today\n{PRETTY}"])
def test_broken_facts_never_reach_a_model(desk, text):
    desk.harness("verdict ACCEPT")
    said = desk.cli("--question", "manager", "--harness", "scripted", "-", stdin=text.encode(), code=2)
    assert "standard input:1:" in said and not desk.calls


@pytest.mark.parametrize(
    ("args", "words"),
    [
        ("", "either a FILE"),
        ("packet.txt", "Add --question manager|decision"),
        ("--question manger packet.txt", 'Did you mean "manager"?'),
        ("--question manager absent.json", "absent.json does not exist"),
    ],
)
def test_bad_usage_exits_2(desk, args, words):
    assert words in desk.cli(*args.split(), code=2)


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"harness": "scripted", "server": "x"}, "only one"),
        ({"key_env": "KEY"}, "is for --server"),
        ({"server": "x", "budget_usd": 1}, "names no price"),
        ({"timeout": float("nan")}, "--timeout is nan"),
        ({"budget_usd": 0}, "--budget-usd is 0"),
    ],
)
def test_options_that_cannot_hold_are_refused(options, words):
    with pytest.raises(GatewrightError, match=words):
        gatewright.judge(FACTS, question="manager", **options)


def test_other_commands_load_none_of_it():
    probe = "import sys, gatewright.cli.commands.run, gatewright.cli.commands.decide; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert {name for name in loaded if name.startswith("gatewright.judging")} == set()
