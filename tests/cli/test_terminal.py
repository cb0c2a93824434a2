"""A run at a real terminal."""

import os
import re
import sys
from pathlib import Path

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


def test_a_note_is_edited_with_the_arrow_keys_and_pasted_lines_stay_one_note(project, terminal):
    project.script("builder", REWORK)
    left, home = "\x1b[D", "\x1b[H"
    screen = terminal()
    for keys in (f"it beter{left * 2}t{home}Name ", "One\rTwo", "\x1b[200~Three\rFour\r\x1b[201~and five"):
        answer(screen, "decide later", "2")
        answer(screen, "Why?", keys)
    screen.expect("decide later.*>")
    screen.sendintr()
    assert exit_code(screen) == 3 and "Traceback" not in screen.before
    told = project.prompt("builder", 4)
    assert "Name it better\n" in told and "One\nTwo\n" in told and "Three\nFour\nand five\n" in told
    assert "[D" not in told


def test_an_answer_from_elsewhere_ends_a_half_typed_note_and_restores_the_terminal(project, terminal):
    project.script("builder", FIX, f"hold again; {REWORK}")
    screen = terminal()
    answer(screen, "decide later", "2")
    screen.expect_exact("Why?")
    screen.send("Half")
    assert not screen.getecho()
    project.cli("reject", "fix", "-m", "From elsewhere", "--no-resume")
    screen.expect("answered elsewhere")
    project.held("again")
    assert screen.getecho() and "Half" not in project.prompt("builder", 2)


def test_a_goal_from_the_editor_survives_a_refused_start(project, terminal, tmp_path):
    (tmp_path / "typed").write_text("# Mend\n\nthe value")
    editor = {"VISUAL": f"cp {tmp_path}/typed", "EDITOR": "false", "TMPDIR": str(tmp_path)}
    screen = terminal("run", "--from", "nowhere", **editor)
    screen.expect(r"--goal-file (\S+).*There is no commit")
    kept = Path(screen.match[1])
    assert exit_code(screen) == 2 and kept.read_text() == "# Mend\n\nthe value"

    terminal("run", **editor).expect("decide later")
    assert "# Mend\n\nthe value" in project.prompt("builder")
    assert list(tmp_path.glob("gatewright-goal-*")) == [kept]


def test_an_editor_that_saves_nothing_starts_nothing(terminal, tmp_path):
    screen = terminal("run", EDITOR="true", TMPDIR=str(tmp_path))
    screen.expect("No goal was written")
    assert exit_code(screen) == 2 and not list(tmp_path.glob("gatewright-goal-*"))


def test_no_editor_opens_where_a_plan_gives_the_goal(project, terminal):
    screen = terminal("run", "--plan", str(Programs(project).plan("a")), "--dry-run", EDITOR="false")
    assert exit_code(screen) == 0 and "The epic" in screen.before


def test_ctrl_c(project, terminal):
    project.script("builder", "hold step")
    screen = terminal()
    project.held("step")
    screen.sendintr()
    screen.expect("gatewright resume fix")
    assert exit_code(screen) == 130


def test_the_commit_message_is_edited_at_the_gate(project, terminal):
    project.script("builder", FIX)
    screen = terminal(VISUAL="sed -i '1s/.*/Make the value good/'")
    answer(screen, "edit the message", "m")
    screen.expect_exact("Make the value good")
    answer(screen, "decide later", "1")
    assert exit_code(screen) == 0
    assert project.git("log", "-1", "--format=%s", "main") == "Make the value good"


def test_a_command_that_is_wider_than_the_terminal_gets_no_line_break(project, terminal):
    name = "a-long-name-" * 4 + "indeed"
    project.run(name=name)
    screen = terminal("inbox")
    screen.expect_exact(f"gatewright approve {name} --question q1")
    assert exit_code(screen) == 0


@pytest.mark.parametrize("command", ["doctor", "patterns", "validate default"])
def test_no_color_holds_for_commands_that_print_plain_text(project, terminal, command):
    screen = terminal(*command.split(), NO_COLOR="1")
    assert exit_code(screen) == 0 and screen.before and "\x1b[" not in screen.before


def test_no_line_of_the_answers_is_half_a_comment(project, terminal):
    project.script("builder", "echo wrong > value.txt")
    project.cli("run", "goal", "--name", "fix", "--limit", "rounds=1", code=3)
    for columns in ("40", "80", "120"):
        screen = terminal("status", "fix", NO_COLOR="1", COLUMNS=columns)
        exit_code(screen)
        answers = screen.before.partition("is waiting for you:")[2].strip().splitlines()
        assert len(answers) == (3 if columns == "120" else 6)
        assert all(line.strip().startswith(("gatewright ", "# ")) for line in answers)
