"""What an earlier version stored must open whole and go on. Never change a fixture to make these pass."""

import json
import tarfile

import pytest
from msgspec.json import encode

import gatewright
from tests.compatibility.record import HERE, looks
from tests.support.git import git

FIXTURES = sorted(HERE.glob("*.tar.xz"))
FALSE_SUCCESSES = HERE / "false-successes/format-1.tar.xz"  # recorded by commit 17e7a32, with `play_false_successes`


def unpacked(fixture, folder):
    with tarfile.open(fixture) as archive:
        archive.extraction_filter = getattr(tarfile, "data_filter", None)  # early releases of 3.11 have none
        archive.extractall(folder)
    git(folder / "repo", "reset", "--hard")
    return folder / "repo"


@pytest.fixture(params=FIXTURES, ids=lambda path: path.name)
def root(request, tmp_path):
    return unpacked(request.param, tmp_path)


def holds(seen, expected):
    """Later versions may add fields."""
    if isinstance(expected, dict):
        return all(key in seen and holds(seen[key], value) for key, value in expected.items())
    if isinstance(expected, list):
        return len(seen) == len(expected) and all(map(holds, seen, expected))
    return seen == expected


def test_the_first_format_is_kept():
    assert HERE / "format-1.tar.xz" in FIXTURES


def test_every_run_opens_as_it_was_left(root):
    for name, expected in json.loads((root.parent / "expected.json").read_text()).items():
        run = gatewright.get(name, cwd=root)
        assert holds(json.loads(encode(looks(run))), expected), name
        assert run.log() and run.why().facts and run.cost().spent == run.status().spent


def test_every_run_goes_on_and_lands(root):
    runs = gatewright.runs(cwd=root, tasks=False)
    for run in runs:
        if run.status().state == "cancelled":
            run.reopen("Go on")
        run.resume()
        for _ in range(8):
            if not (questions := run.drive().questions):
                break
            options = questions[0].options  # a plan file is not in the fixture
            run.answer("ignore" if "ignore" in options else next(iter(options)), "Go on", question=questions[0].id)
        run.land()
        assert run.drive().landed, (run.name, run.status())
    assert runs and all(gatewright.check_receipt(run.name, cwd=root).problems == () for run in runs)
    assert (root / "by-hand.txt").read_text() == "mine\n"


def test_a_pass_from_a_reused_workspace_is_not_trusted_for_a_landing(tmp_path):
    root = unpacked(FALSE_SUCCESSES, tmp_path)
    run, tip = gatewright.get("stale", cwd=root), git(root, "rev-parse", "main")
    assert run.status().checks[0].passed and run.status().base == tip

    run.approve()
    assert (run.drive().round, git(root, "rev-parse", "main")) == (1, tip)

    run.approve()
    assert run.drive().landed == git(root, "rev-parse", "main") and git(root, "show", "main:src/main.sh") == "true"


def test_a_run_whose_target_is_another_runs_branch_follows_that_onto_main(tmp_path):
    root = unpacked(FALSE_SUCCESSES, tmp_path)
    for name in ("upper", "lower"):
        run = gatewright.get(name, cwd=root)
        run.approve()
        run.drive()
    assert {"lower.txt", "upper.txt"} < set(git(root, "ls-tree", "--name-only", "main").split())
