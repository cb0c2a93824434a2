"""Commands that start a run."""

import sys
from pathlib import Path
from typing import Any

import click

import gatewright
from gatewright.cli import options
from gatewright.cli.output import print_json


@click.command()
@click.argument("goal", required=False)
@click.option("--graph", type=click.Path(), metavar="FILE|PATTERN", help="By default: build, test, review, approve.")
@click.option("--set", "slots", multiple=True, metavar="KEY=VALUE", help="Fill a {{slot}} of the graph.")
@click.option("--name", metavar="NAME", help="By default, the goal's first words.")
@click.option("--harness", metavar="H", help="claude, codex, gemini, opencode, or a name from [harnesses].")
@click.option("--test", metavar="CMD", help="The command that must pass.")
@options.budget_usd
@options.limit
@click.option("--allow", multiple=True, metavar="GLOB", help="Let only these paths change.")
@click.option("--onto", metavar="BRANCH", help="Start from and land on this branch, not the current one.")
@click.option("--land/--no-land", default=None, help="Land on success even without a gate, or do not land.")
@click.option("--pr/--no-pr", default=None, help="Start from the upstream and land by pull request, or do not.")
@click.option("--issue", metavar="N|URL", help="Take the goal from a GitHub issue.")
@click.option("--plan", type=click.Path(), metavar="FILE", help="Run the tasks of a plan, as a program.")
@click.option("--beads", metavar="EPIC", help="Run the tasks of a Beads epic, as a program.")
@click.option("--brief", type=click.Path(), metavar="FILE", help="Have a brief specified, planned, built and verified.")
@click.option("--profile", type=click.Choice(["patch", "standard", "full"]), help="For --brief. By default, standard.")
@click.option("--parallel", type=click.IntRange(min=1), metavar="N", help="How many tasks are built at once.")
@click.option("--dry-run", is_flag=True, help="Show what would run and the most it could cost, and start nothing.")
@options.detach
@options.as_json
def run(
    goal: str | None,
    graph: str | None,
    slots: tuple[str, ...],
    name: str | None,
    harness: str | None,
    test: str | None,
    budget_usd: str | None,
    limit: tuple[str, ...],
    allow: tuple[str, ...],
    onto: str | None,
    land: bool | None,
    pr: bool | None,
    parallel: int | None,
    dry_run: bool,
    detach: bool,
    as_json: bool,
    **source: str | None,
) -> None:
    """Have a goal built, tested and reviewed, and land it when you approve.

    The work happens in private copies of the repository, starting from your last commit.
    """
    from gatewright.cli import plans, render
    from gatewright.cli.session import Session

    settings: dict[str, Any] = {
        "graph": graph,
        "slots": options.pairs("--set", slots),
        "name": name,
        "harness": harness,
        "test": test,
        "limits": options.limits(budget_usd, limit) | ({"parallel": str(parallel)} if parallel else {}),
        "allow": allow,
        "onto": onto,
        "land": land,
        "pr": pr,
        **source,
    }
    if dry_run:
        plan = gatewright.dry_run(goal, **settings)
        print_json(plan) if as_json else render.console().print(plans.in_full(plan))
        return
    session = Session(gatewright.start(goal, **settings), as_json=as_json)
    session.show_plan()
    sys.exit(session.go_on(detach=detach))


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@options.as_json
def demo(folder: Path | None, as_json: bool) -> None:
    """Watch a whole run in a new sample repository, with no key and no network."""
    from gatewright.cli.session import Session
    from gatewright.demo import sample

    root = sample.create(folder)
    session = Session(gatewright.start(sample.GOAL, cwd=root, name="demo", harness=sample.HARNESS), as_json=as_json)
    session.say(f"A demo in {root}", "bold")
    session.say(
        "A scripted agent plays the model, and its costs are made up. Git, the tests and the landing are real.\n"
    )
    session.show_plan()
    if not session.interactive and (status := session.drive()).questions and status.questions[0].code == "gate":
        session.show_question(session.run, status, status.questions[0])
        session.say("There is no terminal to ask at, so the demo approves.")
        session.run.approve()
    code = session.go_on()
    gatewright.clean(cwd=root)
    session.say(f"\nLook around: cd {root} && git log -p -1 && gatewright log demo")
    sys.exit(code)


@click.command(hidden=True)
@options.name
def drive(name: str) -> None:
    """What --detach runs: `resume` without its decision."""
    from gatewright.cli.session import Session

    sys.exit(Session(gatewright.get(name)).go_on())
