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
@click.option(
    "--attach", multiple=True, type=click.Path(), metavar="FILE", help="Give every agent a copy of a file. Repeatable."
)
@click.option(
    "--from", "from_ref", metavar="REF", help="Have the builder go on from the changes in this branch or commit."
)
@click.option(
    "--model",
    metavar="M",
    help="The model of the agents that edit files. By default gatewright.toml and the graph choose.",
)
@click.option(
    "--effort",
    type=click.Choice(["low", "medium", "high", "max"]),
    help="How hard the agents that edit files think. By default gatewright.toml and the graph choose.",
)
@click.option(
    "--graph",
    type=click.Path(),
    metavar="FILE|PATTERN",
    help="The steps to follow: a graph file, or a name from `gatewright patterns`. By default they are build, test, "
    "review and approve.",
)
@click.option(
    "--set", "slots", multiple=True, metavar="KEY=VALUE", help="Give a value to {{KEY}} in the graph. Repeatable."
)
@click.option(
    "--name", metavar="NAME", help="The run's name, which other commands take. By default the goal's first words."
)
@options.harness
@options.test
@click.option(
    "--budget-usd",
    metavar="N",
    help="The dollars that the run may spend before it asks for more, or 'unlimited'. By default 20, and for a "
    "program 20 a task, unless gatewright.toml or the graph sets a budget.",
)
@click.option(
    "--limit",
    multiple=True,
    metavar="KEY=N",
    help="Set a limit, in place of that in gatewright.toml or the graph. Repeatable. The keys, with their defaults, "
    "are usd (20), minutes (240), rounds of each loop (the graph's), dispatches, which are starts of an agent "
    "or a check (40), attempts, which are starts of an agent (none), tokens (none), turns (none), parallel "
    "agents (8), dispatch_minutes for one step (30), silence_minutes for an agent that prints nothing (10), and "
    "snapshot_mb for the files that one step changes (50). A program has more, such as task_usd.",
)
@click.option(
    "--allow",
    multiple=True,
    metavar="GLOB",
    help="Let agents change only these paths. Repeatable. By default any that is not protected.",
)
@click.option("--onto", metavar="BRANCH", help="The branch to start from and land on. By default the current one.")
@click.option(
    "--land/--no-land",
    default=None,
    help="Land on success even if the graph has no gate, or leave the work on the run's branch. Neither skips a "
    "gate. By default the work lands when you approve it.",
)
@click.option(
    "--pr/--no-pr",
    default=None,
    help="Start from the branch's upstream and open a pull request, or land locally. By default locally, unless "
    "`land` in gatewright.toml is 'pr'.",
)
@click.option("--issue", metavar="N|URL", help="Take the goal from a GitHub issue, and tasks from its sub-issues.")
@click.option(
    "--plan",
    type=click.Path(),
    metavar="FILE",
    help="Run the tasks of a plan, a checklist or another task file, as a program.",
)
@click.option("--beads", metavar="EPIC", help="Run the tasks of an epic in the Beads issue tracker, as a program.")
@click.option(
    "--brief",
    type=click.Path(),
    metavar="FILE",
    help="Have agents specify, plan, build and verify what this file describes, as a program.",
)
@click.option(
    "--profile",
    type=click.Choice(["patch", "standard", "full"]),
    help="The stages of --brief: patch builds it as one task, standard specifies and plans it first, and full adds a "
    "release stage. By default standard.",
)
@click.option(
    "--parallel",
    type=click.IntRange(min=1),
    metavar="N",
    help="How many of a program's tasks are built at once. By default 4. In a single run it is the limit on agents "
    "at once.",
)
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

    GOAL says in your own words what you want done. With -, it is read from standard input. With no goal, your editor
    opens.

    The work starts from your last commit, and happens in workspaces, which are private copies of the repository. Work
    that fails a check or the review goes back to the builder for another round. At a limit, the run stops and asks you.
    With --plan, --beads or --brief the run is a program, which builds many tasks.

    For example:

    \b
      gatewright run "fix the flaky checkout test" --name fix
      gatewright run --goal-file goal.md --test "make test" --budget-usd 5
      gatewright run --plan TODO.md --dry-run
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
    """Watch a whole run in a new sample repository, with no key and no network.

    A script plays the agents. The repository is made in DIR, by default a temporary folder. With no terminal to ask at,
    the demo approves the work itself.
    """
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
    """Write gatewright.toml, with the commands that are detected in your project.

    It looks for a coding agent, and for the commands that install, test and check the project. The file is optional.
    """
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
    """Delete idle workspaces and the branches of landed runs, or the named runs.

    With no NAME, every run keeps its history. With NAME, that run's history, logs, reports and branch are deleted.
    """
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
    """Check git, the coding agents and the sandbox, and try your project's commands.

    It runs `setup`, `test` and the other checks in a fresh workspace, and says how to fix each problem that it finds.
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
    print_text(f"{result}  {harmless(subject):17} " + harmless(text).replace("\n", "\n" + " " * 27))
