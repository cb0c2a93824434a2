"""These functions act on a repository as a whole. `cwd` is any folder inside it."""

import warnings
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, TypedDict, Unpack

from gatewright.api.run import Run
from gatewright.assembly.states import open_store
from gatewright.checkup.diagnosis import Checkup, Diagnosis
from gatewright.core.commands import has_closed_unlanded_tasks
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.graph.document import Effort
from gatewright.inputs.text_files import read_goal, slot_texts
from gatewright.isolation.person import require_outside_sandbox, require_person
from gatewright.journal.database import Unreadable
from gatewright.programs.state import the_program
from gatewright.run_name import RunName
from gatewright.text import storable
from gatewright.views import types as views
from gatewright.views.run_index import RunIndex

if TYPE_CHECKING:
    from gatewright.engine.start import StartOptions


class Options(TypedDict, total=False):
    """These are the options of `gatewright run`."""

    cwd: str | Path
    goal_file: str | Path | None
    attach: Sequence[str | Path]
    from_ref: str | None
    model: str | None
    effort: Effort | None
    graph: str | Path | None
    slots: Mapping[str, str] | None
    name: str | None
    harness: str | None
    test: str | None
    limits: Mapping[str, float | str] | None
    allow: Sequence[str]
    onto: str | None
    land: bool | None
    pr: bool | None
    issue: int | str | None
    plan: str | Path | None
    beads: str | None
    brief: str | Path | None
    profile: str | None


def start(goal: str | None = None, **options: Unpack[Options]) -> Run:
    """Record a new run. Nothing is dispatched until it is driven."""
    from gatewright.assembly.engine import FullStarter

    store, chosen = _read(goal, options)
    require_person(store.repo)
    return Run(store, FullStarter(store).start(chosen))


def dry_run(goal: str | None = None, **options: Unpack[Options]) -> views.Plan:
    """Return what `start` would do with the same arguments. It refuses what that would, and creates nothing."""
    from gatewright.assembly.engine import FullStarter
    from gatewright.views.dry_run import plan

    store, chosen = _read(goal, options)
    return plan(store.repo, FullStarter(store).rehearse(chosen))


def _read(goal: str | None, options: Options) -> tuple[RunStore, "StartOptions"]:
    from gatewright.engine.start import StartOptions
    from gatewright.inputs.config_file import check_limits

    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"unexpected keyword argument {min(unknown)!r}")
    cwd, test, allow = Path(options.get("cwd", ".")), options.get("test"), options.get("allow", ())
    store, attach = open_store(cwd), options.get("attach", ())
    if (goal_file := options.get("goal_file")) is not None:
        if goal is not None:
            raise GatewrightError("There is a goal and a --goal-file.", "Give one of them, or --attach the file.")
        goal = read_goal(goal_file, cwd)
    return store, StartOptions(
        cwd=cwd,
        goal=goal and storable(goal),
        attach=tuple(cwd / file for file in ([attach] if isinstance(attach, str | Path) else attach)),
        from_ref=(ref := options.get("from_ref")) and storable(ref),
        model=(model := options.get("model")) and storable(model),
        effort=options.get("effort"),
        graph=options.get("graph"),
        slots=slot_texts(options.get("slots") or {}),
        name=options.get("name"),
        harness=options.get("harness"),
        test=test and storable(test),
        limits=check_limits(options.get("limits") or {}),
        allow=tuple(map(storable, [allow] if isinstance(allow, str) else allow)),
        onto=options.get("onto"),
        land=options.get("land"),
        pr=options.get("pr"),
        issue=None if (issue := options.get("issue")) is None else storable(str(issue)),
        plan=options.get("plan"),
        beads=options.get("beads"),
        brief=options.get("brief"),
        profile=options.get("profile"),
    )


def get(name: str, *, cwd: str | Path = ".") -> Run:
    require_outside_sandbox(Path(cwd))
    store, name = open_store(Path(cwd)), storable(name)
    program, task = RunName.parse(name)
    if task and not store.journal.spelling(name) and store.journal.spelling(program):
        for each in Run(store, program).status().tasks:
            if each.id == task and not each.run:
                message = f"Task {task} of {program} has not started{f': it {each.doing}' if each.doing else ''}."
                raise GatewrightError(message, f"See the whole: gatewright status {program}")
    return Run(store, name)


def _warn(error: GatewrightError) -> None:
    warnings.warn(str(error), stacklevel=3)


def runs(
    *, cwd: str | Path = ".", on_unreadable: Callable[[GatewrightError], None] = _warn, tasks: bool = True
) -> list[Run]:
    """Return the runs, oldest first. One that is damaged, or from a newer version, is reported and left out."""
    store = open_store(Path(cwd))
    found: dict[str, Run] = {}
    for name in store.journal.names():
        program, task = RunName.parse(name)
        try:
            if not task or (tasks and program in found):
                found[name] = Run(store, name, found.get(program))
        except Unreadable as error:
            on_unreadable(error)
    return [*found.values()]


def inbox(*, cwd: str | Path = ".", on_unreadable: Callable[[GatewrightError], None] = _warn) -> list[views.Question]:
    store = open_store(Path(cwd))
    questions: list[views.Question] = []
    for name in RunIndex(store).open_runs(on_unreadable):
        try:
            questions += Run(store, name).status().questions
        except Unreadable as error:
            on_unreadable(error)
    return questions


def bill(
    *,
    since: date | str | None = None,
    until: date | str | None = None,
    cwd: str | Path = ".",
    on_unreadable: Callable[[GatewrightError], None] = _warn,
) -> views.Bill:
    """Return what all runs have spent, cleaned ones included, or only the dispatches that began on those days."""
    from gatewright.views.bill import bill
    from gatewright.views.period import Period

    return bill(open_store(Path(cwd)), Period.read(since, until), on_unreadable)


def init(*, cwd: str | Path = ".", force: bool = False) -> views.Initialised:
    """Write gatewright.toml from what is detected."""
    from gatewright.engine.preflight import unread_settings
    from gatewright.harnesses.registry import detect_harness
    from gatewright.inputs.config_template import propose_checks, render_config
    from gatewright.inputs.detect import detect_commands

    root = open_store(Path(cwd)).repo.root
    path = root / "gatewright.toml"
    if path.exists() and not force:
        raise GatewrightError(f"{path} exists already.", "Edit it, or replace it with: gatewright init --force")
    if not force:
        unread_settings(root, Path(cwd))
    detected, harness = detect_commands(root, Path(cwd)), detect_harness(root)
    checks = propose_checks(root, Path(cwd))
    path.write_text(render_config(detected, harness, checks), encoding="utf-8")
    return views.Initialised(
        path=str(path),
        harness=harness,
        test=detected.test,
        setup=detected.setup,
        checks={check.name: check.command for check in checks if check.works},
        suggested={check.name: check.command for check in checks if not check.works},
    )


def clean(*names: str, cwd: str | Path = ".", force: bool = False) -> views.Cleaned:
    """Delete idle workspaces and the branches of landed runs, or else the named runs with all their records."""
    from gatewright.api import cleaning

    store = open_store(Path(cwd))
    require_person(store.repo)
    if not names:
        workspaces = cleaning.remove_idle_workspaces(store)  # first: on a full disk the journal may not open until then
        return views.Cleaned(workspaces=workspaces, branches=tuple(cleaning.drop_landed_branches(store)), runs=())
    named = cleaning.removable(store, [store.spelling(storable(name)) for name in names], force=force)
    for name in named:
        _reopen_tasks(store, name)
    cleaning.discard_transfers(store, named)
    before = set(store.repo.branches())
    for name in named:
        cleaning.remove_run(store, name)
    return views.Cleaned(workspaces=0, branches=tuple(sorted(before - set(store.repo.branches()))), runs=named)


def _reopen_tasks(store: RunStore, name: str) -> None:
    """Reopen the tasks that a program has closed for work that is about to be deleted."""
    with suppress(Unreadable):
        history = store.history(name)
        with history.reading() as state:
            if not has_closed_unlanded_tasks(state):
                return
        reason = Run(store, name).cancel().reason
        with history.reading() as state:
            if the_program(state).troubles:
                remedy = f"Reopen them with bd, and then: gatewright clean {name} --force"
                raise GatewrightError(
                    f"Run {name} is cancelled, but some of its tasks are still closed. {reason}", remedy
                )


# Checking the set-up before a run depends on it


def doctor(
    *,
    cwd: str | Path = ".",
    watch: Callable[[Diagnosis], None] = lambda _: None,
    on_command: Callable[[str], None] = lambda _: None,
) -> Checkup:
    """Check the set-up as a run would use it, without calling a model.

    `watch` gets each diagnosis as it is made, and `on_command` gets `setup` and `test` before they run.
    """
    from gatewright.assembly.engine import FullStarter
    from gatewright.checkup.doctor import Doctor

    examiner = Doctor(watch, on_command, FullStarter)
    examiner.examine(Path(cwd).absolute())
    return Checkup(ok=examiner.ok, diagnoses=tuple(examiner.diagnoses))
