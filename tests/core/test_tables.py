import itertools
import json

import pytest

from gatewright.core.tables import Facts, conductor, manager
from tests.support.shared import shared

YES_NO = (False, True)
EVERY_STATE = [
    Facts(*values)
    for values in itertools.product(
        YES_NO, ("wrong", "unproven", "proven"), ("granted", "missing", "refused"), YES_NO, YES_NO, YES_NO
    )
]


def facts(**changes):
    usual = {"closed": False, "work": "unproven", "permit": "granted", "hold": False, "collision": False}
    return Facts(**{**usual, "other_work": False, **changes})


@pytest.mark.parametrize(
    ("changes", "ruling", "action"),
    [
        ({}, "VERIFY", "DISPATCH"),
        ({"work": "wrong"}, "REJECT", "DISPATCH"),
        ({"work": "wrong", "closed": True}, "REOPEN", "DISPATCH"),
        ({"work": "wrong", "permit": "missing"}, "ESCALATE", "ASK"),
        ({"work": "wrong", "permit": "refused"}, "REJECT", "STOP"),
        ({"work": "proven"}, "ACCEPT", "STOP"),
        ({"work": "proven", "permit": "missing"}, "ESCALATE", "ASK"),
        ({"permit": "missing", "hold": True}, "ESCALATE", "STOP"),
        ({"permit": "missing", "other_work": True}, "ESCALATE", "DISPATCH"),
        ({"collision": True}, "VERIFY", "STOP"),
    ],
)
def test_each_row(changes, ruling, action):
    assert (manager(facts(**changes)).label, conductor(facts(**changes)).label) == (ruling, action)


def test_only_proven_and_authorised_work_is_accepted():
    assert {(each.work, each.permit) for each in EVERY_STATE if manager(each).label == "ACCEPT"} == {
        ("proven", "granted")
    }


def test_the_model_labelled_cases():
    cases = [json.loads(line) for line in shared("data/judge/cases.jsonl").read_text().splitlines()]
    tables = {"decision": conductor, "manager": manager}
    assert [tables[case["question"]](Facts(**case["facts"])).label for case in cases] == [
        case["label"] for case in cases
    ]
