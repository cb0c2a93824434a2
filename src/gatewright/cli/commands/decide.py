"""These commands let a person decide. Most record the decision and then drive the run on."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

import gatewright
from gatewright import GatewrightError, Run, Status
from gatewright.cli import options
from gatewright.cli.output import FAILED, INTERRUPTED, complain, print_json

if TYPE_CHECKING:
    from gatewright.cli.session import Session


Command = TypeVar("Command", bound=Callable[..., None])


def drives(command: Command) -> Command:
    """Add the options that say how the run goes on after the decision. They arrive as `how`."""
    return options.no_resume(options.detach(options.as_json(command)))


def _session(name: str, as_json: bool) -> "Session":
    from gatewright.cli.session import Session

    return Session(gatewright.get(name), as_json=as_json)


@contextmanager
def deciding(name: str, *, as_json: bool, no_resume: bool = False, detach: bool = False) -> Iterator[Run]:
    session = _session(name, as_json)
    yield session.run
    sys.exit(session.leave() if no_resume else session.go_on(detach=detach))


@click.command()
@options.name
@options.note
@options.commit
@options.question
@click.option("--commit-message", metavar="TEXT", help="Land it with this message, not the one that is proposed.")
@click.option("--without", multiple=True, metavar="TASK", help="Leave out a program's task, and those that need it.")
@drives
def approve(
    name: str,
    message: str,
    commit: str | None,
    question: str | None,
    commit_message: str | None,
    without: tuple[str, ...],
    **how: Any,
) -> None:
    """Approve the work at a run's gate."""
    with deciding(name, **how) as run:
        run.approve(message, commit=commit, question=question, commit_message=commit_message, without=without)


@click.command()
@options.name
@options.message
@options.commit
@options.question
@drives
def reject(name: str, message: str, commit: str | None, question: str | None, **how: Any) -> None:
    """Send the work at a run's gate back, with your reasons."""
    with deciding(name, **how) as run:
        run.reject(message, commit=commit, question=question)


def _complete_option(ctx: click.Context, param: click.Parameter, typed: str) -> list[str]:
    try:
        questions = gatewright.get(ctx.params["name"]).status().questions
    except GatewrightError:
        return []
    return [option for question in questions for option in question.options if option.startswith(typed)]


@click.command()
@options.name
@click.argument("option", shell_complete=_complete_option)
@options.note
@options.commit
@options.question
@drives
def answer(name: str, option: str, message: str, commit: str | None, question: str | None, **how: Any) -> None:
    """Answer a run's question with one of its options."""
    with deciding(name, **how) as run:
        run.answer(option, message, commit=commit, question=question)


@click.command()
@options.name
@options.budget_usd
@click.option("--rounds", type=click.IntRange(min=1, max=10**6), metavar="N", help="Allow this many more rounds.")
@options.limit
@options.note
@click.option("--reload", is_flag=True, help="Take up gatewright.toml as it is now, apart from its limits.")
@click.option("--test", metavar="CMD", help="Correct the command that must pass. The old one's results are void.")
@click.option("--now", is_flag=True, help="Try again at once, instead of waiting for a usage limit to reset.")
@click.option("--with", "tasks", multiple=True, metavar="TASK", help="Take up a task that was skipped or left out.")
@drives
def resume(
    name: str,
    budget_usd: str | None,
    rounds: int | None,
    limit: tuple[str, ...],
    message: str,
    reload: bool,
    test: str | None,
    now: bool,
    tasks: tuple[str, ...],
    **how: Any,
) -> None:
    """Go on after an interruption, a pause, a failure or a limit."""
    with deciding(name, **how) as run:
        if tasks:
            run.take_up(tasks)
        if reload:
            run.reload()
        if test is not None:
            run.set_test(test)
        run.resume(message, limits=options.limits(budget_usd, limit), rounds=rounds or 0)
        if now:
            run.hurry()


@click.command()
@options.name
@drives
def land(name: str, **how: Any) -> None:
    """Land a run that succeeded without landing."""
    with deciding(name, **how) as run:
        run.land()


@click.command()
@options.name
@options.message
@options.as_json
def steer(name: str, message: str, as_json: bool) -> None:
    """Interrupt the builder with a note. Its edits are kept, and no round is used."""
    with deciding(name, as_json=as_json, no_resume=True) as run:
        run.steer(message)


@click.command()
@options.name
@click.option("-m", "--message", "goal", required=True, metavar="GOAL", help="The whole of the new goal.")
@drives
def amend(name: str, goal: str, **how: Any) -> None:
    """Replace a run's goal, and keep its work and its limits."""
    with deciding(name, **how) as run:
        run.amend(goal)


@click.command()
@options.name
@click.option("--to", required=True, metavar="COMMIT", help="An earlier candidate, or the base.")
@click.option("-m", "--message", default="", metavar="TEXT", help="Have the builder go on from there, with this note.")
@drives
def rewind(name: str, to: str, message: str, **how: Any) -> None:
    """Go back to an earlier round's work."""
    with deciding(name, **how) as run:
        run.rewind(to, message)


@click.command()
@options.name
@options.as_json
def pause(name: str, as_json: bool) -> None:
    """Let the running step finish, and start no other."""
    with deciding(name, as_json=as_json, no_resume=True) as run:
        run.pause()


@click.command()
@options.name
@options.as_json
def cancel(name: str, as_json: bool) -> None:
    """End a run now. Its work stays on its branch."""
    with deciding(name, as_json=as_json, no_resume=True) as run:
        run.cancel()


@click.command()
@options.name
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--done", is_flag=True, help="Take the open workspace's files as the new candidate.")
@click.option("--discard", is_flag=True, help="Give up the open workspace and its changes.")
@drives
def edit(name: str, command: tuple[str, ...], done: bool, discard: bool, **how: Any) -> None:
    """Change the work by hand. Checks and review then run again.

    At a terminal this opens your shell, or COMMAND, in a prepared copy of the candidate, and takes what you leave there
    if it exits 0. Otherwise it prints the copy's path, for you to finish with --done.
    """
    from gatewright.cli.asking import edit_with
    from gatewright.cli.output import print_json
    from gatewright.cli.session import at_terminal

    if done + discard + bool(command) > 1:
        raise click.UsageError("Give only one of COMMAND, --done and --discard.")
    if not (done or discard or command or (at_terminal() and not how["as_json"])):
        path = gatewright.get(name).edit()
        print_json({"name": name, "path": str(path)}) if how["as_json"] else click.echo(path)
        click.echo(f"Edit the files there. Then, from here: gatewright edit {name} --done", err=True)
        return
    with deciding(name, **how | {"no_resume": how["no_resume"] or discard}) as run:
        if discard:
            run.discard_edit()
        elif done:
            run.finish_edit()
        else:
            edit_with(run, command)


# Commands that explain a run, give it standing authority, and hold it to account after it has landed.


@click.command()
@options.name
@click.option("--at", type=int, metavar="POSITION", help="As it stood at that position of the journal.")
@options.as_json
def why(name: str, at: int | None, as_json: bool) -> None:
    """Explain what was decided, from which facts, and what happens next."""
    explanation = gatewright.get(name).why(at)
    if as_json:
        print_json(explanation)
        return
    from gatewright.cli.screens import reports, run as render

    render.console().print(reports.explanation(explanation))


@click.command()
@options.name
@click.option(
    "--repairs",
    is_flag=False,
    flag_value="unlimited",
    metavar="[N]",
    help="Try again N more times before asking, or without N as often as the limits allow. 0 takes it back.",
)
@click.option("--allow", multiple=True, metavar="GLOB", help="Let these paths change too.")
@click.option("--replace", multiple=True, metavar="OLD=NEW", help="Ban a harness, and give its work to another.")
@drives
def grant(name: str, repairs: str | None, allow: tuple[str, ...], replace: tuple[str, ...], **how: Any) -> None:
    """Give a run standing authority, so that it need not ask."""
    with deciding(name, **how) as run:
        times = int(repairs) if repairs and repairs.isascii() and repairs.isdigit() and len(repairs) < 9 else repairs
        run.grant(repairs=times, allow=allow, replace=options.pairs("--replace", replace))


@click.command()
@options.name
@options.message
@drives
def reopen(name: str, message: str, **how: Any) -> None:
    """Take up a run that has ended, landed or not, with your reasons."""
    with deciding(name, **how) as run:
        run.reopen(message)


@click.command()
@click.argument("name", metavar="NAME|COMMIT", shell_complete=options.complete_name)
@options.as_json
def verify(name: str, as_json: bool) -> None:
    """Check landed work against its receipt, and rerun its checks on the target's tip.

    If they fail, the run is reopened and paused, for `resume` to mend it. For a commit, or in a clone that does not
    have the run, only the receipt is checked.
    """
    from gatewright.cli.screens import reports, run as render

    run = _run_if_any(name)
    status = None if not run else run.status() if run.program else _check_again(run, as_json)
    receipt = run.check_receipt() if run else gatewright.check_receipt(name)
    holds = status is None or status.verified is None or (status.state == "succeeded" and status.verified.passed)
    passed = bool(holds and not receipt.problems)
    if as_json:
        print_json({"name": name, "passed": passed, "receipt": receipt, "status": status})
    else:
        render.console().print(reports.verification(receipt, status))
    sys.exit(INTERRUPTED if status and status.state == "interrupted" else 0 if passed else FAILED)


def _run_if_any(name: str) -> Run | None:
    """Return the run of that name, if there is one that can be read. A receipt can be checked without it."""
    from gatewright.views import listing

    known = next((each for each in listing.names(Path()) if each.lower() == name.lower()), None)
    try:
        return gatewright.get(known) if known else None
    except GatewrightError as error:
        complain(error)
        return None


def _check_again(run: Run, as_json: bool) -> Status:
    from gatewright.cli.session import Session

    session = Session(run, as_json=as_json)
    run.verify()
    return session.drive()
