"""A run at a real terminal."""

import os
import re
import sys

import pexpect
import pytest

from tests.support.programs import Programs
from tests.support.project import FIX, REWORK


@pytest.fixture
def terminal(project):
    opened = []

    def open_terminal(*args, **env):
        variables = {**os.environ, "TERM": "xterm", "SHELL": "/bin/sh", "PAGER": "cat", "LC_ALL": "C.UTF-8", **env}
        arguments = ["-m", "gatewright", *(args or ("run", "goal", "--name", "fix"))]
        opened.append(pexpect.spawn(sys.executable, arguments, cwd=project.root, env=variables, encoding="utf-8"))
        opened[-1].timeout = 60
        return opened[-1]

    yield open_terminal
    for screen in opened:
        screen.close(force=True)


def exit_code(screen):
    screen.expect(pexpect.EOF)
    return screen.wait()


def answer(screen, prompt, words):
    screen.expect_exact(prompt)
    screen.sendline(words)


def test_live_progress_and_a_rejection_and_an_approval_in_place(project, terminal):
    project.script("builder", f"usage 0.42; echo Reading the parser; hold step; {REWORK}")
    project.script("critic", "verdict pass 'Nicely done'")
    screen = terminal()
    screen.expect("Reading the parser.*round 1 of 5 · \\$0.42 of \\$20.00")
    project.release("step")
    screen.expect("value.txt.*passed.*Nicely done.*Approving lands it on main")
    answer(screen, "decide later", "d")
    answer(screen, "+good", "2")
    answer(screen, "Why?", "Name it better")
    answer(screen, "decide later", "approve")
    assert exit_code(screen) == 0
    assert "Name it better" in project.prompt("builder", 2) and project.show("attempt.txt") == "2"


def test_no_color_and_a_key_pressed_early_is_no_answer(project, terminal):
    project.script("builder", f"hold step; {FIX}")
    screen = terminal(NO_COLOR="1")
    project.held("step")
    screen.sendline("1")
    project.release("step")
    answer(screen, "decide later", "q")
    assert not re.search(r"\x1b\[[\d;]*m", screen.before)
    assert exit_code(screen) == 3 and project.untouched


def test_a_question_can_be_answered_from_another_terminal(project, terminal):
    screen = terminal()
    screen.expect("decide later")
    project.cli("approve", "fix")
    assert exit_code(screen) == 0


def test_a_cap_is_raised_and_the_work_edited_in_place(project, terminal):
    project.script("builder", 'echo "$N" > value.txt')
    screen = terminal("run", "goal", "--name", "fix", "--limit", "rounds=1")
    answer(screen, "decide later", "1")
    answer(screen, "(optional)", "")
    answer(screen, "decide later", "e")
    answer(screen, "when you are done", f"{FIX}; exit")
    answer(screen, "decide later", "y")
    assert exit_code(screen) == 0
    assert project.calls == ["builder", "builder", "critic"] and project.show("value.txt") == "good"


def test_editing_is_offered_only_where_there_is_work_to_edit(project, terminal):
    epic = Programs(project)
    epic.builds("a", "touch broken")
    epic.run("a", "b", limits={"rounds": 1}).task("a").cancel()
    screen = terminal("resume", "p")
    screen.expect("cannot land as things stand.*decide later")
    assert "by hand" not in screen.after
    screen.sendline("skip")
    screen.expect("Approving lands it on main.*change it by hand.*decide later")


def test_ctrl_c(project, terminal):
    project.script("builder", "hold step")
    screen = terminal()
    project.held("step")
    screen.sendintr()
    screen.expect("gatewright resume fix")
    assert exit_code(screen) == 130
