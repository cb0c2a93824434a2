import pytest

from gatewright.graph.document import CheckBody, CheckNode, CheckSettings, Predicate
from gatewright.graph.predicate import holds, read_predicate


def read(prose, run="./check", threshold=None, exact=None):
    body = CheckBody(kind="command", run=run, passes=prose, threshold=threshold)
    return read_predicate(CheckNode(id="c", name="C", check=body, gatewright=CheckSettings(passes=exact)))


@pytest.mark.parametrize(
    "prose",
    [
        "",
        "exit code 0",
        "Exit 0.",
        "exit code: 0",
        "the command exits 0",
        "exits with status 0",
        "exit status is zero",
        "return code == 0",
        "`make test` succeeds",
        "all tests pass",
        "exit 0 (the tests pass)",
        "exit code 0: it builds, lints and passes or is not merged",
    ],
)
def test_plain_success(prose):
    assert read(prose) == (Predicate(), "")


@pytest.mark.parametrize(
    ("prose", "passing", "failing"),
    [
        ("exit code 3", [(3, "")], [(0, "")]),
        ("exits 0 or 5", [(0, ""), (5, "")], [(1, "")]),
        ("a non-zero exit code", [(1, ""), (2, "")], [(0, ""), (-9, "")]),
        ("the test fails: it reproduces the bug", [(1, "")], [(0, "")]),
        (
            "the printed count is 0: nothing is left in PLAN.md",
            [(1, "0\n"), (0, "   0 PLAN.md\n"), (1, "a.md:0\nb.md:0\n")],
            [(0, "10\n"), (0, "a.md:0\nb.md:2\n"), (2, ""), (1, ""), (2, "0\n"), (0, "0\n3\n")],
        ),
        ("the count is greater than 0", [(0, "1")], [(1, "0"), (0, "0")]),
        ("the printed number is at least 80.5", [(0, "81%\n")], [(0, "80"), (1, "90"), (0, "n/a")]),
        (
            "exit code 0 and at least one finding printed; nothing printed is a fail and ends the run",
            [(0, "x\n")],
            [(0, " \n"), (1, "x\n")],
        ),
        ("nothing is printed", [(0, "\n")], [(0, "M a.py\n"), (1, "")]),
        ('prints "0 failed; a, b and c"', [(0, "ok: 0 failed; a, b and c")], [(0, "10 failed; a, b and c")]),
        ("exit 0, output does not contain 'skipped'", [(0, "3 passed")], [(0, "1 skipped"), (1, "")]),
    ],
)
def test_phrasings(prose, passing, failing):
    predicate, unenforced = read(prose)
    assert unenforced == ""
    assert [result for result in passing + failing if holds(predicate, *result)] == passing


def test_a_search_that_finds_nothing_has_not_failed():
    predicate, _ = read("no output", run="git grep TODO")
    assert [code for code in (0, 1, 2) if holds(predicate, code, "")] == [0, 1]


def test_the_threshold_counts_when_the_prose_gives_its_direction():
    assert read("the printed value is at most the threshold", threshold=2.5) == (Predicate(at_most=2.5), "")


@pytest.mark.parametrize(
    ("prose", "unenforced"),
    [
        ("exit code 0 and no test skipped", "no test skipped"),
        ("exit code 0; the page looks right, even on a phone", "the page looks right, even on a phone"),
        ("each image exists, opens, and is current", None),
        ("at least one draft passes; those are kept", None),
        ("if the file is missing, exit code 1", None),
        ("exit code 1 or nothing printed", None),
        ("exit code 1: fail", None),
        ("exit 0 and exit 1", "exit 1"),
    ],
)
def test_what_is_not_understood_is_handed_back(prose, unenforced):
    assert read(prose) == (Predicate(), unenforced or prose)


def test_an_exact_predicate_replaces_the_prose():
    exact = Predicate(exit="any", prints="^ok$")
    assert read("it looks right", exact=exact) == (exact, "")
    assert holds(exact, 7, "first\r\nok\r\n")
    assert not holds(exact, 0, "not ok\n")
