"""The base is checked beside the first builder, and nobody pays for rounds that no builder could win."""

import json
import shlex
import socket
import sys

import pytest

from gatewright.core import checks
from gatewright.engine import driver
from tests.support import graphs
from tests.support.git import write
from tests.support.project import FIX, REWORK, approved, asked, finished

PYTHON = f"{shlex.quote(sys.executable)} -S"
COUNTING = 'cat value.txt >> "$STAGE/tested"; grep -qx good value.txt'
GOOD = "grep -qx good value.txt"


@pytest.fixture
def closed_port():
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        yield unused


def connecting(port):
    return f"""{PYTHON} -c "import socket; socket.create_connection({port.getsockname()})" """


def obstacle(run):
    assert asked(run) == "environment"
    return run.status().questions[0].message


def test_the_base_is_checked_while_the_first_builder_works(project):
    project.script("builder", f"hold builder; {FIX}")
    project.test(f"{GOOD} || {{ hold base; exit 1; }}")
    engine = project.spawn("run", "Fix it", "--name", "fix")
    assert project.held("builder") and project.held("base")
    assert project.status().manager == "VERIFY"
    project.release("base")
    project.release("builder")
    finished(engine, 3)
    assert project.status().checks[0].fails_on_base


def test_a_base_is_checked_once_however_many_rounds_and_runs_start_from_it(project):
    project.test(COUNTING)
    project.script("builder", "echo one > value.txt", FIX)
    first = project.run()
    assert project.run(name="second").status().checks[0].fails_on_base
    approved(first)
    project.script("builder", "touch more")
    project.run(name="third")
    assert (project.stage / "tested").read_text().split() == ["bad", "one", "good", "good", "good"]


@pytest.mark.parametrize(
    ("test", "remedy"),
    [
        ("no-such-tool --check", "no-such-tool cannot be run"),
        ("no-such-tool; exit 2", "no-such-tool cannot be run"),
        (f"{PYTHON} -m no_such_runner", "no_such_runner cannot be run"),
        (f"{PYTHON} -c 'import no_such_package'", "no_such_package is not installed"),
        (f"{PYTHON} -c 'import good'", "good is not installed"),  # a word of the goal, but not as a module
        (f"""{PYTHON} -c 'import os; os.environ["UNSET_HERE_TOO"]'""", 'pass_env = ["UNSET_HERE_TOO"]'),
        ("exec < /dev/tty", "opens a terminal"),
        ("cd backend && true", "needs backend"),
        ("cat ../sibling/data.txt", "../sibling/data.txt is outside the repository"),
        ("cat .env", 'copy = [".env"]'),
        (f"""{PYTHON} -c 'import os; os.environ["DATABASE_URL"]'""", 'pass_env = ["DATABASE_URL"]'),
        ("git diff origin/release...HEAD", "has no origin/release...HEAD"),
        ("echo 'curl: (6) Could not resolve host: db.invalid'; exit 6", "host that cannot be reached"),
    ],
)
def test_a_check_that_cannot_work_on_the_base_either_is_a_question(make_project, monkeypatch, test, remedy):
    project = make_project({".gitignore": ".env\n"})
    write(project.root, {".env": "A=1\n"})
    monkeypatch.setenv("DATABASE_URL", "sqlite://")
    project.script("builder", REWORK)
    run = project.run(test=test)
    assert remedy in obstacle(run)
    assert (project.calls, run.status().round, project.untouched) == (["builder"], 0, True)


@pytest.mark.parametrize(
    "test",
    [
        "grep -qx good answer.txt",
        "read answer < answer.txt",
        f"[ -e answer.txt ] || {PYTHON} -c 'import answers'",
        "[ -e answer.txt ] || { echo 'GET /api/users: 404 Not Found'; echo 'user: not found'; exit 1; }",
        "[ ! -e wrong ] || no-such-tool; [ $? = 0 ] && [ -e answer.txt ]",
    ],
)
def test_what_a_builder_can_mend_goes_back_to_it(project, test):
    project.script("builder", "touch wrong", "rm wrong; echo good > answer.txt")
    assert approved(project.run("Write the answers module", test=test)).landed == project.tip() != project.base


def test_a_first_builder_may_supply_what_the_base_lacks(project):
    project.script("builder", "echo true > check.sh")
    assert approved(project.run(test="sh check.sh")).landed == project.tip() != project.base


def test_starting_the_service_and_resuming_costs_no_builder(project, closed_port):
    run = project.run(test=connecting(closed_port))
    assert "Connection refused" in obstacle(run) and "Start that service" in obstacle(run)
    closed_port.listen()
    project.cli("resume", "fix", code=3)
    assert approved(run).landed == project.tip() and project.calls == ["builder", "critic"]
    assert not run.status().checks[0].flaky


def test_a_service_that_stops_after_the_base_has_passed_is_a_question_too(project, closed_port):
    project.test(f'[ ! -e "$STAGE/down" ] || {connecting(closed_port)}')
    project.script("builder", REWORK)
    run = project.run()
    (project.stage / "down").touch()
    run.reject("Again")
    run.drive()
    assert "Start that service" in obstacle(run) and project.calls == ["builder", "critic", "builder"]


def test_a_person_can_say_that_it_is_the_builders_to_mend(project):
    project.script("builder", FIX, "touch other", "echo true > check.sh")
    run = project.run(test="sh check.sh")
    assert obstacle(run)
    run.answer("rework", "Write the script")
    run.drive()
    assert approved(run).landed == project.tip() and "check.sh" in project.files()


@pytest.mark.parametrize("wrong", ["no-such-tool", "false"], ids=["environment", "no-progress"])
@pytest.mark.parametrize("how", ["--test", "--reload"])
def test_a_corrected_command_is_used_with_no_further_builder(project, wrong, how):
    project.configure(f'test = "{wrong}"', test=False)
    run = project.run()
    paid = project.calls
    if how == "--reload":
        project.configure(f'test = "{GOOD}"', test=False)
    project.cli("resume", "fix", *([how, GOOD] if how == "--test" else [how]), code=3)
    assert approved(run).landed == project.tip() != project.base and project.calls == [*paid, "critic"]
    receipt = json.loads(project.git("notes", "--ref", "gatewright", "show", "main"))
    assert [check["command"] for check in receipt["checks"]] == [GOOD]
    assert not run.replay().differences


@pytest.mark.parametrize(
    "settings",
    [{"top": 'test = "[ -e more ]"', "test": False}, {"tables": '[checks]\nmore = "[ -e more ]"'}],
    ids=["test", "checks"],
)
def test_a_pass_of_the_old_command_does_not_land_the_work(project, settings):
    project.script("builder", FIX, "touch more")
    run = project.run()
    project.configure(**settings)
    run.reload()
    run.approve()
    assert run.drive().landed is None and project.untouched
    assert approved(run).landed == project.tip() and "more" in project.files()


def test_a_pass_under_the_old_setup_is_void(project):
    project.configure('setup = "touch tool"')
    project.test("[ -e tool ]")
    run = project.run()
    project.configure('setup = "true"')
    run.reload()
    assert run.status().checks[0].passed is None
    run.approve()
    assert run.drive().landed is None and project.untouched


def test_a_check_that_is_under_way_is_stopped_for_the_corrected_one(project):
    project.test(f"{GOOD} && hold old")
    engine = project.spawn("run", "Fix it", "--name", "fix", "--graph", "grind", "--land")
    project.held("old")
    project.cli("resume", "fix", "--test", GOOD, "--no-resume")
    finished(engine, 0)
    assert [(check.command, check.passed) for check in project.status().checks] == [(GOOD, True)]


def test_the_test_option_outlasts_a_reload_that_does_not_correct_it(project):
    run = project.run(test=GOOD)
    project.configure("test_retries = 1")
    run.reload()
    assert [(check.command, check.passed) for check in run.status().checks] == [(GOOD, True)]


def test_the_script_of_a_corrected_command_is_protected(make_project):
    project = make_project({"ci.sh": "false\n"})
    project.script("builder", FIX, "echo true > ci.sh")
    run = project.run(test="no-such-tool")
    run.set_test("sh ci.sh")
    run.drive()
    assert asked(run) == "scope" and project.untouched


def test_a_bar_takes_the_corrected_command(project):
    document = graphs.reviewed(inspects=["output of no-such-tool -q"])
    run = project.run(graph=project.graph(document), test="no-such-tool -q")
    assert obstacle(run) and project.calls == ["builder"]
    run.set_test(GOOD)
    run.drive()
    assert [check.command for check in approved(run).checks] == [GOOD] and project.show("value.txt") == "good"


@pytest.mark.parametrize("wrong", ["no-such-tool", "no-such-tool; exit 2"])
def test_a_program_asks_before_any_task_and_its_tasks_take_the_correction(project, wrong):
    (project.stage / "plan.yaml").write_text("tasks: [{id: a, goal: One}, {id: b, goal: Two, needs: a}]")
    project.script("builder", 'touch "$GATEWRIGHT_TASK"')
    run = project.run(None, plan=project.stage / "plan.yaml", test=wrong, land=True)
    assert "no-such-tool" in obstacle(run) and project.calls == []
    project.cli("resume", "fix", "--test", "true")
    assert project.files() == {"value.txt", "a", "b"}


def test_a_task_that_has_started_takes_the_correction(project):
    (project.stage / "plan.yaml").write_text("tasks: [{id: a, goal: One}]")
    run = project.run(None, plan=project.stage / "plan.yaml", test="grep -qx bad value.txt", land=True)
    assert asked(run) == "no-progress"
    project.cli("resume", "fix", "--test", GOOD)
    assert (project.show("value.txt"), project.calls) == ("good", ["builder", "builder", "builder", "critic"])


def test_a_base_whose_tests_hang_does_not_hold_up_the_fix(project, monkeypatch):
    monkeypatch.setattr(checks, "GRACE_MINUTES", 0)
    project.test(f"{GOOD} || hold forever")
    project.script("builder", f'until [ -e "$STAGE/forever.held" ]; do sleep 0.02; done; {FIX}')
    monkeypatch.setattr(driver, "TICK_SECONDS", 0.1)
    assert approved(project.run()).landed == project.tip() != project.base
