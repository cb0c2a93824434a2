"""Commands that explain a run, give it standing authority, and hold it to account after it has landed."""

import sys
from typing import Any

import click

import gatewright
from gatewright import Run, Status
from gatewright.cli import options
from gatewright.cli.deciding import deciding, drives
from gatewright.cli.output import FAILED, INTERRUPTED, complain, print_json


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
    from gatewright.cli import accounts, render

    render.console().print(accounts.explanation(explanation))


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
    from gatewright.cli import accounts, render

    run = next((run for run in gatewright.runs(on_unreadable=complain) if run.name.lower() == name.lower()), None)
    status = None if not run else run.status() if run.program else _check_again(run, as_json)
    receipt = run.check_receipt() if run else gatewright.check_receipt(name)
    holds = status is None or status.verified is None or (status.state == "succeeded" and status.verified.passed)
    passed = bool(holds and not receipt.problems)
    if as_json:
        print_json({"name": name, "passed": passed, "receipt": receipt, "status": status})
    else:
        render.console().print(accounts.verification(receipt, status))
    sys.exit(INTERRUPTED if status and status.state == "interrupted" else 0 if passed else FAILED)


def _check_again(run: Run, as_json: bool) -> Status:
    from gatewright.cli.session import Session

    session = Session(run, as_json=as_json)
    run.verify()
    return session.drive()
