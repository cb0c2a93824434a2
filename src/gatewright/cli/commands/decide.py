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
@click.option(
    "--commit-message",
    metavar="TEXT",
    help="The message of the commit that lands. By default the one that the gate shows.",
)
@click.option(
    "--without",
    multiple=True,
    metavar="TASK",
    help="Leave out this task of a program, and those that need it. Repeatable.",
)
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
    """Approve the work that is waiting at a run's gate.

    A gate is where a run waits for your yes or no. Approving at the last one normally lands the work, as a commit on
    your branch or as a pull request. `status NAME` says what approving will do, and `diff NAME` shows the change.

    For example:

    \b
      gatewright approve fix
      gatewright approve fix --commit-message "Fix the checkout test"
    """
    with deciding(name, **how) as run:
        run.approve(message, commit=commit, question=question, commit_message=commit_message, without=without)


@click.command()
@options.name
@options.message
@options.commit
@options.question
@drives
def reject(name: str, message: str, commit: str | None, question: str | None, **how: Any) -> None:
    """Send the work at a run's gate back, with your reasons.

    The builder reads them and starts another round, unless the run's graph says otherwise. To end the run, use
    `cancel`.

    For example:

    \b
      gatewright reject fix -m "Wait for the event instead of sleeping"
    """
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
    """Answer a run's question with one of its options.

    `inbox` lists each question's options. The start of OPTION is enough, if no other starts the same way.

    For example:

    \b
      gatewright answer fix retry
      gatewright answer fix reply -m "Use the v2 endpoint"
    """
    with deciding(name, **how) as run:
        run.answer(option, message, commit=commit, question=question)


@click.command()
@options.name
@click.option(
    "--budget-usd", metavar="N", help="The new budget in dollars, including what is already spent, or 'unlimited'."
)
@click.option(
    "--rounds",
    type=click.IntRange(min=1, max=10**6),
    metavar="N",
    help="Allow this many more rounds of building and checking.",
)
@click.option(
    "--limit", multiple=True, metavar="KEY=N", help="The new total of a limit. Repeatable. `run --help` lists the keys."
)
@options.note
@click.option(
    "--reload",
    is_flag=True,
    help="Read gatewright.toml again, apart from its limits. By default a run keeps the settings that it started with.",
)
@click.option("--test", metavar="CMD", help="Replace the test command. The old one's results no longer count.")
@click.option(
    "--now", is_flag=True, help="Try again at once, instead of waiting for a provider's usage limit to reset."
)
@click.option(
    "--with",
    "tasks",
    multiple=True,
    metavar="TASK",
    help="Bring back a program's task that was skipped or left out. Repeatable.",
)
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
    """Go on after an interruption, a pause, a failure or a limit.

    It tries again whatever failed. Limits stay as they are unless you raise them, and it never approves at a gate.

    For example:

    \b
      gatewright resume fix
      gatewright resume fix --budget-usd 40 --rounds 2
    """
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
    """Land a run that succeeded without landing.

    Such a run was started with --no-land, or its graph has no gate. If your branch has moved since, the work is rebased
    and checked again first.
    """
    with deciding(name, **how) as run:
        run.land()


@click.command()
@options.name
@options.message
@options.as_json
def steer(name: str, message: str, as_json: bool) -> None:
    """Interrupt the builder with a note. Its edits are kept, and no round is used.

    For example:

    \b
      gatewright steer fix -m "Leave the public API as it is"
    """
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
@click.option(
    "--to",
    required=True,
    metavar="COMMIT",
    help="A commit of an earlier round, or the one that the work is based on. `log NAME` shows them.",
)
@click.option(
    "-m",
    "--message",
    default="",
    metavar="TEXT",
    help="Have the builder go on from there, with this note. By default that work goes straight to its checks.",
)
@drives
def rewind(name: str, to: str, message: str, **how: Any) -> None:
    """Go back to an earlier round's work.

    The later work stays in the history of the run's branch. Rounds and money that were spent are not given back.
    """
    with deciding(name, **how) as run:
        run.rewind(to, message)


@click.command()
@options.name
@options.as_json
def pause(name: str, as_json: bool) -> None:
    """Let a run's current steps finish, and start no other until `resume`."""
    with deciding(name, as_json=as_json, no_resume=True) as run:
        run.pause()


@click.command()
@options.name
@options.as_json
def cancel(name: str, as_json: bool) -> None:
    """End a run now. Its work stays on its branch, gatewright/NAME."""
    with deciding(name, as_json=as_json, no_resume=True) as run:
        run.cancel()


@click.command()
@options.name
@click.argument("command", nargs=-1, metavar="[-- COMMAND...]")
@click.option("--done", is_flag=True, help="Finish editing, and make the workspace's files the run's work.")
@click.option("--discard", is_flag=True, help="Finish editing, and throw your changes away.")
@drives
def edit(name: str, command: tuple[str, ...], done: bool, discard: bool, **how: Any) -> None:
    """Change a run's work by hand. Checks and review then run again.

    At a terminal this opens your shell in a workspace with the run's work, and takes your changes when you leave it.
    Given a COMMAND, it runs that there instead, and takes the changes if it exits 0. With no terminal and no COMMAND,
    it prints the workspace's path, for you to finish with --done.

    For example:

    \b
      gatewright edit fix
      gatewright edit fix -- vim src/checkout.py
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
@click.option(
    "--at",
    type=int,
    metavar="POSITION",
    help="Explain the run as it stood after this event. `log NAME --json` gives the positions. By default the latest.",
)
@options.as_json
def why(name: str, at: int | None, as_json: bool) -> None:
    """Explain why a run stands where it does, and what happens next."""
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
    help="When a step crashes or gets nowhere, try N more times before asking, or without N as often as the limits "
    "allow. 0 takes that back.",
)
@click.option("--allow", multiple=True, metavar="GLOB", help="Let agents change these paths too. Repeatable.")
@click.option(
    "--replace",
    multiple=True,
    metavar="OLD=NEW",
    help="Stop using the harness OLD in this run, and give its work to NEW. Repeatable.",
)
@drives
def grant(name: str, repairs: str | None, allow: tuple[str, ...], replace: tuple[str, ...], **how: Any) -> None:
    """Allow a run more tries, more paths or another harness, so that it need not ask.

    It raises no budget and adds no rounds. For those, use `resume`.
    """
    with deciding(name, **how) as run:
        times = int(repairs) if repairs and repairs.isascii() and repairs.isdigit() and len(repairs) < 9 else repairs
        run.grant(repairs=times, allow=allow, replace=options.pairs("--replace", replace))


@click.command()
@options.name
@options.message
@drives
def reopen(name: str, message: str, **how: Any) -> None:
    """Send a run that has ended back to its builder, with your reasons.

    This uses a round. If the work had landed, what follows lands as a further commit.
    """
    with deciding(name, **how) as run:
        run.reopen(message)


@click.command()
@click.argument("name", metavar="NAME|COMMIT", shell_complete=options.complete_name)
@options.as_json
def verify(name: str, as_json: bool) -> None:
    """Check a landed commit's evidence, and that its checks still pass.

    The landed commit is compared with its receipt, a git note of the checks, reviews and approval that it had. The
    run's checks then run on the latest commit of the branch that it landed on. If they fail, the run is reopened and
    paused, and `resume` gives the failure to its builder.

    For a COMMIT, or in a clone that does not have the run, only the receipt is checked. It exits 1 if anything fails.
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
