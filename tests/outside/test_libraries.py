"""A planted bug in source releases of real libraries, mended as a new user would have it done."""

import json
import re
import tarfile
from dataclasses import dataclass

import pytest

from tests.outside.user import commit_all
from tests.support.claude import claude_toml
from tests.support.git import git
from tests.support.model_server import answer, call, edit

pytestmark = [pytest.mark.libraries, pytest.mark.timeout(900)]


@dataclass(frozen=True, kw_only=True)
class Bug:
    goal: str
    file: str
    right: str
    planted: str
    wrong: str
    test: str  # what the model runs
    failing: str  # what that prints about the wrong fix
    passing: str  # what that prints when the whole suite passes


def test_itsdangerous_with_the_users_editable_virtualenv_active(user, model, tmp_path):
    bug = Bug(
        goal="Signatures expire a second early",
        file="src/itsdangerous/timed.py",
        right="if age > max_age:",
        planted="if age >= max_age:",
        wrong="if age > max_age + 60:",
        test="python -m pytest -q",
        failing="DID NOT RAISE",
        passing=r"\b297 passed",
    )
    user.install(user.build_wheel())
    venv = user.make_venv(tmp_path / "users-venv", "pytest", "freezegun")
    download = ("download", "--no-deps", "--no-binary", "itsdangerous", "itsdangerous==2.2.0")
    user.run(venv / "bin/pip", *download, cwd=tmp_path)
    library = unpack(tmp_path / "itsdangerous-2.2.0.tar.gz", bug)
    user.run(venv / "bin/pip", "install", "--editable", library)
    user.activate(venv)

    mend(user, model, library, bug)


def test_minimist(user, model, tmp_path):
    bug = Bug(
        goal="Hexadecimal arguments with letters in them stay strings",
        file="index.js",
        right="/^0x[0-9a-f]+$/i",
        planted="/^0x[0-9]+$/i",
        wrong="/^0x[0-9a-c]+$/i",
        test="npm run tests-only",
        failing="not ok",
        passing=r"# pass +153\b",
    )
    user.install(user.build_wheel())
    user.configure_npm()
    user.run("npm", "pack", "minimist@1.2.8", cwd=tmp_path)

    mend(user, model, unpack(tmp_path / "minimist-1.2.8.tgz", bug), bug)


def unpack(archive, bug):
    with tarfile.open(archive) as tar:
        tar.extractall(archive.parent / "source", filter="data")
    (library,) = (archive.parent / "source").iterdir()
    source = (library / bug.file).read_text()
    assert source.count(bug.right) == 1
    (library / bug.file).write_text(source.replace(bug.right, bug.planted))
    return commit_all(library)


def mend(user, model, library, bug):
    base, buggy = git(library, "rev-parse", "main"), (library / bug.file).read_text()
    for old, new in ((bug.planted, bug.wrong), (bug.wrong, bug.right)):
        model.add(*edit(bug.file, old, new), call("Bash", command=bug.test))
        model.add(answer(summary="Changed the condition", commit_message="Mend the condition"))
    model.add(call("Bash", command=bug.test), answer(verdict="pass", summary="The cause is mended"))

    user.run("gatewright", "init", cwd=library)
    config = library / "gatewright.toml"
    config.write_text(f'sandbox = "required"\n{config.read_text()}{claude_toml(model, library.parent.parent)}')
    user.run("gatewright", "run", bug.goal, "--name", "fix", "--harness", "claude", cwd=library, code=3)
    assert git(library, "rev-parse", "main") == base
    user.run("gatewright", "approve", "fix", cwd=library)

    assert git(library, "log", "--format=%s", f"{base}..main") == "Mend the condition"
    assert git(library, "diff", "--name-only", base, "main") == bug.file
    assert (library / bug.file).read_text() == buggy.replace(bug.planted, bug.right)
    assert git(library, "status", "--porcelain", "--ignored") == "?? gatewright.toml"
    # The agents' own runs of the suite and the engine's both saw the candidate, and not the user's checkout.
    suites = [request.tool_results[-1] for request in model.requests if len(request.tool_results) == 3]
    suites.append(model.requests[-1].tool_results[-1])
    assert [bool(suite.get("is_error")) for suite in suites] == [True, False, False]
    assert re.search(bug.passing, suites[-1]["content"])
    _, rework, review = model.prompts
    assert all("It was set up with" in prompt for prompt in model.prompts)
    assert bug.failing in rework and re.search(bug.passing, review)
    status = json.loads(user.run("gatewright", "status", "fix", "--json", cwd=library))
    assert (status["state"], status["round"], status["spent"]["estimated"]) == ("succeeded", 1, False)
