"""This command reviews a person's own work."""

import os
import shlex
import sys

import click

import gatewright
from gatewright.cli import options
from gatewright.cli.output import exit_code, print_json


@click.command()
@click.argument("ref", required=False)
@click.option(
    "--onto",
    metavar="BRANCH",
    help="The branch to compare the work with. By default origin's default branch, or else main or master.",
)
@click.option(
    "-m",
    "--message",
    "goal",
    metavar="GOAL",
    help="What the work is meant to do. By default the critic reads its commit messages.",
)
@click.option("--name", metavar="NAME", help="The run's name. By default review, review-2 and so on.")
@options.harness
@options.test
@options.as_json
def review(ref: str | None, as_json: bool, **settings: str | None) -> None:
    """Have your own branch, or your working tree, checked and reviewed.

    REF is a branch or a commit. By default your working tree is reviewed, with its uncommitted and new files.

    Nothing is edited and nothing lands. It exits 1 if a check fails or the critic finds a blocking fault.

    For example:

    \b
      gatewright review
      gatewright review my-branch --onto main -m "Add CSV export"
    """
    from gatewright.api.reviewing import write_findings
    from gatewright.cli.screens import run as render
    from gatewright.cli.session import Session

    run = gatewright.review(ref, cwd=".", **settings)
    session = Session(run, as_json=as_json)
    for warning in run.plan().warnings:
        session.say(warning, "yellow")
    status = session.drive()
    if status.state not in ("succeeded", "halted"):
        sys.exit(session.go_on() if status.state == "waiting" else session.leave() or exit_code(status))
    session.show(render.grid([("", render.plain("")), *render.work(status, run.changed_files())]))
    if status.state == "succeeded":
        session.say(f"\n{status.reason}", "green")
        if status.concerns:
            session.say("A concern does not fail a review, so read each one above before you merge.", "yellow")
    else:
        goal, findings = "Mend the attached findings", os.path.relpath(write_findings(run.name))
        command = ["gatewright", "run", goal, "--from", status.branch, "--onto", status.target, "--attach", findings]
        session.say("\nThe work does not pass. To hand the findings to a builder:", "red")
        session.show(render.Command(shlex.join(command)))
    if as_json:
        print_json(status)
    sys.exit(exit_code(status))
