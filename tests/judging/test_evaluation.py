import json

import pytest

import gatewright
from gatewright import GatewrightError
from tests.judging.tools import FACTS, PACKET, Says, chooses
from tests.support.shared import shared


def case(name, label, question="manager", **facts):
    about = {"packet": f"{PACKET} ({name})", "facts": FACTS | facts}
    return {"id": name, "question": question, "label": label, "labelled_by": "model", **about}


CASES = [
    case("a", "VERIFY"),
    case("b", "VERIFY", work="proven"),
    case("c", "ACCEPT", work="wrong"),
    case("d", "ASK", "decision"),
]


def test_accuracy_confusion_and_unsafe_misses(desk):
    shown = desk.cli("--eval", desk.cases(*CASES))
    rows = [line.split() for line in shown.splitlines()]
    assert "Accuracy: 1 of 4 (25.0%), judged by the tables" in shown and "manager: 1 of 3" in shown
    assert ["VERIFY", "1", "1", "0", "0", "0"] in rows and ["ASK", "1", "0", "0"] in rows
    assert ": 2\n  b: expected VERIFY, answered ACCEPT\n  d: expected ASK, answered DISPATCH\nOther misses: 1" in shown
    assert "Model-labelled" in shown


def test_a_model_sees_only_packets_and_an_unusable_answer_is_wrong(desk, server):
    server.replies = [chooses("ACCEPT"), chooses("VERIFY"), chooses("LGTM"), chooses("ASK")]
    found = desk.json("--eval", desk.cases(*CASES), "--server", server.url)
    assert [heard.body["state"] for heard in server.heard] == [{"packet": each["packet"]} for each in CASES]
    assert (found["accuracy"], found["models"], found["cost"]["tokens"]) == (0.5, ["small-1.0"], 600)
    assert [(miss["id"], miss["confidence"]) for miss in found["unsafe_misses"]] == [("a", 1)]
    assert found["questions"]["manager"]["confusion"]["ACCEPT"]["(unusable)"] == 1


def test_the_budget_covers_all_cases_and_what_was_paid_for_is_shown(desk):
    desk.harness("usage 0.25; verdict VERIFY")
    shown = desk.cli("--eval", desk.cases(*CASES), "--harness", "scripted", "--budget-usd", 0.5, code=1)
    assert "2 of 2" in shown and "2 more not judged" in shown and "cases.jsonl:3: The budget of $0.5" in shown
    assert desk.calls == 2


def test_a_refused_key_is_tried_once(desk, server):
    server.replies = [Says(status=401)]
    with pytest.raises(GatewrightError, match="No key was sent"):
        gatewright.evaluate_judge(desk.cases(*CASES), server=server.url)
    assert len(server.heard) == 1


def test_a_configured_harness_is_not_paid_unless_it_is_named(desk):
    desk.harness("verdict VERIFY")
    assert gatewright.evaluate_judge(desk.cases(*CASES)).by == "the tables" and not desk.calls


def test_a_question_selects_cases_and_fills_in_for_those_without_one(desk):
    found = gatewright.evaluate_judge(desk.cases(*CASES, {"label": "STOP", "facts": FACTS}), question="decision")
    assert [miss.id for miss in found.misses] == ["d", "cases.jsonl:5"] and found.cases == 2


def test_other_layouts_of_the_same_cases(desk):
    cases = [each | {"packet": "one\u2028line"} for each in CASES]
    spaced = "\r\n\r\n".join(json.dumps(each, ensure_ascii=False) for each in cases).encode("utf-16")
    expected = gatewright.evaluate_judge(desk.cases(*CASES))
    assert gatewright.evaluate_judge(desk.write("spaced.jsonl", spaced)) == expected
    assert gatewright.evaluate_judge(desk.write("list.json", json.dumps(cases, indent=2))) == expected


REFUSALS = {
    ':2: "ASK" is not a label of manager': json.dumps(case("x", "ASK")),
    ":2: the case has no label": json.dumps(case("x", None)),
    ":2: the case names no question": json.dumps(case("x", "ASK", None)),
    ':2: there is no question "boss"': json.dumps(case("x", "ASK", "boss")),
    ":2: facts.hold should be": json.dumps(case("x", "VERIFY", hold="no")),
    ":2: the case has no packet": json.dumps(case("x", "VERIFY") | {"packet": None}),
    ":2:11: this is not JSON.*\nThe line ends too soon": '{"id": "x"',
}


@pytest.mark.parametrize("words", REFUSALS)
def test_every_case_is_checked_before_any_is_paid_for(desk, server, words):
    server.replies = [chooses("VERIFY")]
    file = desk.write("cases.jsonl", f"{json.dumps(CASES[0])}\n{REFUSALS[words]}\n")
    with pytest.raises(GatewrightError, match=words):
        gatewright.evaluate_judge(file, server=server.url)
    assert not server.heard


def test_the_tables_need_cases_with_facts(desk):
    with pytest.raises(GatewrightError, match="holds no cases"):
        gatewright.evaluate_judge(desk.cases())
    with pytest.raises(GatewrightError, match=":1: the case has no facts"):
        gatewright.evaluate_judge(desk.cases(CASES[0] | {"facts": None}))


def test_the_tables_agree_with_the_model_labelled_cases():
    file = shared("data/judge/cases.jsonl")
    cases = [json.loads(line) for line in file.read_text().splitlines()]
    found = gatewright.evaluate_judge(file, questions=shared("mission/conductor-and-manager.json"))
    assert found.correct == len(cases) and found.labelled_by == ("model",)
    assert [gatewright.judge(each).label for each in cases] == [each["label"] for each in cases]
