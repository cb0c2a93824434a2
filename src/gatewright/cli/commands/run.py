"""These commands set a repository up, check its set-up, and start runs."""

import os
import sys
from collections import Counter
from pathlib import Path
from typing import Any

import click

import gatewright
from gatewright import Diagnosis
from gatewright.cli import options
from gatewright.cli.goal_editor import written_goal
from gatewright.cli.output import FAILED, print_json, print_text
from gatewright.errors import NoGoal
from gatewright.text import harmless

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.argument("goal", metavar="[GOAL|-]", required=False)
@click.option("--goal-file", type=click.Path(), metavar="FILE", help="Read the goal from a file.")
@click.option("--attach", multiple=True, type=click.Path(), metavar="FILE", help="Give every agent a copy of a file.")
@click.option("--from", "from_ref", metavar="REF", help="Start with the work of this branch or commit.")
@click.option("--model", metavar="M", help="The model of the agents that edit files.")
@click.option("--effort", type=click.Choice(["low", "medium", "high", "max"]), help="The effort of those agents.")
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
@click.option("--plan", type=click.Path(), metavar="FILE", help="Run a plan, checklist or task file, as a program.")
@click.option("--beads", metavar="EPIC", help="Run the tasks of a Beads epic, as a program.")
@click.option("--brief", type=click.Path(), metavar="FILE", help="Have a brief specified, planned, built and verified.")
@click.option("--profile", type=click.Choice(["patch", "standard", "full"]), help="For --brief. By default, standard.")
@click.option("--parallel", type=click.IntRange(min=1), metavar="N", help="How many tasks are built at once.")
@click.option("--dry-run", is_flag=True, help="Show what would run and the most it could cost, and start nothing.")
@options.detach
@options.as_json
def run(
    goal: str | None,
    goal_file: str | None,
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
    **as_given: object,
) -> None:
    """Have a goal built, tested and reviewed, and land it when you approve.

    The work happens in private copies of the repository, starting from your last commit.
    With -, the goal is read from standard input. With no goal, your editor opens.
    """
    from gatewright.cli.screens import run as render
    from gatewright.cli.screens.plan import in_full
    from gatewright.cli.session import Session, at_terminal

    if goal == "-" and goal_file is None:
        goal, goal_file = None, "-"
    if goal_file == "-" and os.isatty(0):
        click.echo("Type the goal, and end it with Ctrl-D on a line of its own.", err=True)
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
        **as_given,
    }
    begin = gatewright.dry_run if dry_run else gatewright.start
    try:
        begun = begin(goal, goal_file=goal_file, **settings)
    except NoGoal:  # only now is it known that the graph, a plan or an issue does not give one
        if goal is not None or as_json or not at_terminal():
            raise
        with written_goal(keep=dry_run) as file:
            begun = begin(goal_file=file, **settings)
    if not isinstance(begun, gatewright.Run):
        print_json(begun) if as_json else render.console().print(in_full(begun))
        return
    session = Session(begun, as_json=as_json)
    session.show_plan()
    sys.exit(session.go_on(detach=detach))


@click.command()
@click.argument("folder", metavar="[DIR]", required=False, type=click.Path(file_okay=False, path_type=Path))
@options.as_json
def demo(folder: Path | None, as_json: bool) -> None:
    """Watch a whole run in a new sample repository, with no key and no network."""
    from gatewright.cli.session import Session
    from gatewright.demo import GOAL, HARNESS, create

    root = create(folder)
    session = Session(gatewright.start(GOAL, cwd=root, name="demo", harness=HARNESS), as_json=as_json)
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


# Commands about the repository and the shell, rather than one run.


@click.command()
@click.option("--force", is_flag=True, help="Replace an existing gatewright.toml.")
@options.as_json
def init(force: bool, as_json: bool) -> None:
    """Write gatewright.toml, with the test, set-up and check commands that are detected."""
    written = gatewright.init(force=force)
    if as_json:
        print_json(written)
        return
    click.echo(f"Wrote {written.path}")
    click.echo(f"  harness  {written.harness or 'none found: install a coding agent, or define one in the file'}")
    click.echo(f"  setup    {written.setup or 'none'}")
    click.echo(f"  test     {written.test or 'none found: set it in the file'}")
    for name, command in written.checks.items():
        click.echo(f"  check    {name}: {command}")
    for name, command in written.suggested.items():
        click.echo(f"  check    {name}: {command} (commented out: `setup` may not install its tools)")
    click.echo('Next: gatewright run "what you want done"')


@click.command()
@click.argument("names", nargs=-1, metavar="[NAME]...", shell_complete=options.complete_name)
@click.option("--force", is_flag=True, help="Delete the named runs even if their work has not landed.")
@options.as_json
def clean(names: tuple[str, ...], force: bool, as_json: bool) -> None:
    """Delete idle workspaces and landed branches, or the named runs."""
    if force and not names:
        raise click.UsageError("--force needs the names of the runs to delete.")
    cleaned = gatewright.clean(*names, force=force)
    if as_json:
        print_json(cleaned)
        return
    lines = [f"Deleted run {run}." for run in cleaned.runs] + [f"Deleted branch {name}." for name in cleaned.branches]
    if cleaned.workspaces:
        lines.append(f"Deleted {cleaned.workspaces} idle workspace{'s' * (cleaned.workspaces != 1)}.")
    click.echo("\n".join(lines) or "There is nothing to clean.")


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and run names.

    \b
      bash, zsh:  eval "$(gatewright completion bash)"
      fish:       gatewright completion fish | source
    """
    from click.shell_completion import shell_complete

    shell_complete(ctx.find_root().command, {}, "gatewright", "_GATEWRIGHT_COMPLETE", f"{shell}_source")


# `gatewright doctor`.


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Check git, the harnesses and the sandbox, and try `setup` and `test`.

    It calls no model. It exits 1 if anything failed.
    """
    if as_json:
        print_json(checkup := gatewright.doctor())
    else:
        checkup = gatewright.doctor(watch=_show, on_command=lambda command: _row(" " * 7, "", f"Running `{command}`"))
        counts = Counter(diagnosis.result for diagnosis in checkup.diagnoses)
        warnings = f"{counts['warning']} warning{'s' * (counts['warning'] != 1)}"
        print_text(f"\n{counts['ok']} ok, {warnings}, {counts['failed']} failed.")
    sys.exit(0 if checkup.ok else FAILED)


def _show(diagnosis: Diagnosis) -> None:
    output = [f"| {line}" for line in diagnosis.output.splitlines()]
    text = "\n".join(filter(None, [diagnosis.message, *output, diagnosis.remedy]))
    _row(click.style(f"{diagnosis.result:7}", fg=COLOURS[diagnosis.result]), diagnosis.subject, text)


def _row(result: str, subject: str, text: str) -> None:
    print_text(f"{result}  {harmless(subject):16}  " + harmless(text).replace("\n", "\n" + " " * 27))
