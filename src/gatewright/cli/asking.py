"""This module takes the answer to a question at the terminal. The question stays open to other terminals meanwhile."""

import os
import signal
import subprocess
import sys
import termios
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import click
from rich.console import Console
from rich.text import Text

from gatewright import GatewrightError, Question, Run
from gatewright.cli.output import complain
from gatewright.cli.screens import run as render

EXTRAS = {
    "diff": "see the change",
    "edit": "change it by hand",
    "message": "edit the message",
    "quit": "decide later",
}


class Overtaken(Exception):
    """The question was answered from somewhere else."""


@dataclass
class Draft:
    """A draft is the commit message while a person is deciding."""

    proposed: str
    edited: str | None = None

    @property
    def message(self) -> str:
        return self.edited or self.proposed

    def edit(self) -> None:
        try:
            written = click.edit(f"{self.message}\n", require_save=False)
        except click.ClickException as error:
            raise GatewrightError(error.message, "Set VISUAL or EDITOR to an editor that works.") from error
        self.edited = (written or "").strip() or self.edited


def ask(console: Console, run: Run, question: Question) -> bool:
    """Ask the question, and return False if the person leaves it for later. `run` is the one that has the question."""

    def read(prompt: str) -> str:
        from gatewright.cli.line_editor import read_line  # it is slow to import, and many commands ask nothing

        typed = read_line(prompt, lambda: any(each.id == question.id for each in run.status().questions))
        if typed is None:
            raise Overtaken
        return typed

    status = run.status()
    # An edited message is recorded with the answer, since the hooks have to see it and the gate would close meanwhile.
    draft = Draft(status.commit_message if question.category == "gate" and status.lands_on_approval else "")
    termios.tcflush(0, termios.TCIFLUSH)  # a key pressed an hour ago is not an answer
    console.print(_menu(question, draft))
    try:
        while True:
            try:
                if (settled := _act(console, run, question, draft, read)) is not None:
                    return settled
            except GatewrightError as error:
                complain(error)
    except Overtaken:
        console.print(Text("That was answered elsewhere.", "dim"))
        return True
    except (EOFError, KeyboardInterrupt):
        return False


def _act(console: Console, run: Run, question: Question, draft: Draft, read: Callable[[str], str]) -> bool | None:
    """Carry out one choice. Return whether the question was answered, or None to ask again."""
    typed = read("> ").lower()
    extras = (
        extra for extra in _extras(question, draft) if typed in (extra, extra[0]) and typed not in question.options
    )
    if extra := next(extras, None):
        if extra == "diff":
            render.page_diff(run.diff())
        elif extra == "message":
            draft.edit()
            console.print(render.plain(draft.message))
        elif extra == "edit":
            edit_with(run)
            return True
        else:
            return False
    elif option := _option(question, typed):
        note = _note(question, option, read)
        run.answer(option, note, question=question.id, commit=question.candidate, commit_message=draft.edited)
        return True
    console.print(_menu(question, draft))
    return None


def _extras(question: Question, draft: Draft) -> dict[str, str]:
    is_offered = {"edit": question.can_edit, "message": bool(draft.message)}
    return {extra: meaning for extra, meaning in EXTRAS.items() if is_offered.get(extra, True)}


def _note(question: Question, option: str, read: Callable[[str], str]) -> str:
    need = question.notes.get(option)
    if need is None:
        return ""
    if need == "optional":
        return read("A note for the agents (optional): ")
    while not (note := read("Your answer: " if need == "required" else "Why? The agents will read this: ")):
        pass
    return note


def _option(question: Question, typed: str) -> str | None:
    options = list(question.options)
    shortcuts = {str(number): option for number, option in enumerate(options, 1)}
    if question.refusals and len(options) == 2:
        shortcuts |= dict.fromkeys(["y", "yes"], options[0]) | dict.fromkeys(["n", "no"], question.refusals[0])
    shortcuts |= {option.lower(): option for option in options}
    starting = [option for option in options if typed and option.lower().startswith(typed)]
    return shortcuts.get(typed) or (starting[0] if len(starting) == 1 else None)


def _menu(question: Question, draft: Draft) -> Text:
    def item(key: object, label: str, meaning: str = "") -> Text:
        return Text.assemble(
            (f"  {key} ", "bold cyan"), render.plain(label), (f": {meaning}" if meaning else "", "dim")
        )

    answers = [item(number, *option) for number, option in enumerate(question.options.items(), 1)]
    extras = Text(" ").join(item(extra[0], meaning) for extra, meaning in _extras(question, draft).items())
    return Text("\n").join([Text(" " if question.category == "gate" else "\n").join(answers), extras])


# Opening a run's candidate in the person's own shell or command


def edit_with(run: Run, command: Sequence[str] = ()) -> None:
    path = run.edit()
    if not command:
        click.echo(f"Opening a shell in {path}\nLeave it with `exit` when you are done.", err=True)
    later = f"Your changes stay in {path}. Finish with `gatewright edit {run.name} --done`, or `--discard`."
    previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to the editor
    try:
        output = None if sys.stdout.isatty() else sys.stderr  # standard output may be carrying JSON
        code = subprocess.call(command or [os.environ.get("SHELL", "/bin/sh")], cwd=path, stdout=output)
    except OSError as error:
        raise GatewrightError(f"{error.filename} could not start: {error.strerror}.", later) from error
    finally:
        signal.signal(signal.SIGINT, previous)
    # A shell exits with its last command's status, which says nothing about the edit.
    if code < 0 or (command and code != 0):
        raise GatewrightError(f"The editor exited with status {code}.", later)
    if not run.finish_edit():
        click.echo("Nothing was changed.", err=True)
