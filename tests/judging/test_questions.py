import json

import pytest

import gatewright
from gatewright import GatewrightError
from tests.judging.tools import FACTS, PACKET, chooses
from tests.support.shared import shared

RISK = {"type": "choice", "criteria": {"low": {"examples": ["a typo"]}, "high": None}}


def test_a_question_of_your_own_reaches_a_server_and_a_harness(desk, server):
    options = {"question": "risk", "questions": desk.write("q.json", {"risk": RISK, "other": {"type": "score"}})}
    server.replies = [chooses("low")]
    assert gatewright.judge("packet.txt", server=server.url, **options).label == "low"
    assert server.heard[0].body["questions"] == {"label": RISK}
    desk.harness("verdict high")
    assert gatewright.judge("packet.txt", harness="scripted", **options).label == "high"
    assert '- low: {"examples": ["a typo"]}\n- high\n' in desk.read("prompt")


REFUSALS = {
    "not an object of named questions": RISK,
    'no question "manager".\nIn q.json there is "risk"': {"risk": RISK},
    "q.json: manager should be an object": {"manager": "Is it good?"},
    "manager.type should be": {"manager": RISK | {"type": "score"}},
    "manager.criteria is missing": {"manager": {"type": "choice"}},
    "manager.criteria has fewer than two": {"manager": RISK | {"criteria": {"low": None}}},
    'has the label "low "': {"manager": RISK | {"criteria": {"low ": None, "high": None}}},
    "the table answers VERIFY, which is not among the criteria": {"manager": RISK},
}


@pytest.mark.parametrize("words", REFUSALS)
def test_bad_questions_are_refused(desk, words):
    with pytest.raises(GatewrightError, match=words):
        gatewright.judge(FACTS, question="manager", questions=desk.write("q.json", REFUSALS[words]))


def test_no_table_answers_another_question(desk):
    with pytest.raises(GatewrightError, match='no table answers the question "risk"'):
        gatewright.judge(FACTS, question="risk", questions=desk.write("q.json", {"risk": RISK}))


@pytest.mark.parametrize(("question", "label"), [("manager", "VERIFY"), ("decision", "DISPATCH")])
def test_the_original_questions_are_sent_unchanged(server, question, label):
    file = shared("mission/conductor-and-manager.json")
    server.replies = [chooses(label)]
    gatewright.judge({"packet": PACKET}, question=question, questions=file, server=server.url)
    gatewright.judge({"packet": PACKET}, question=question, server=server.url)
    original, built_in = (heard.body["questions"]["label"] for heard in server.heard)
    assert json.dumps(original) == json.dumps(json.loads(file.read_text())[question])
    assert built_in["criteria"].keys() == original["criteria"].keys()
    assert gatewright.judge(FACTS, question=question, questions=file).label == label
