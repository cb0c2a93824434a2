"""Builds the views of a run from its state."""

from collections.abc import Iterator
from contextlib import suppress

from msgspec import to_builtins
from msgspec.structs import replace

from gatewright.api import board, pull_requests, views
from gatewright.api.family_decisions import question_id
from gatewright.api.narration import actor, doing
from gatewright.api.questions import question_view
from gatewright.core import branches, concerns, evidence, limits
from gatewright.core.decide import decide
from gatewright.core.observation import observe
from gatewright.core.records import Question
from gatewright.core.state import State, Step, Tally
from gatewright.core.tables import conductor, manager
from gatewright.engine.family import Family
from gatewright.engine.site import Site
from gatewright.graph.shape import Check
from gatewright.journal.history import History


def status(site: Site, family: Family, history: History, name: str) -> views.Status:
    # Asked on both sides of the reading, so that a driver which starts or finishes meanwhile is not taken for dead.
    driven = site.is_driven(name)
    with family.head.reading() as head, history.reading() as state:
        driven = driven or site.is_driven(name)
        tasks = open_tasks(family, state)
        seen = observe(state, [*tasks.values()], head)
        now, rows, row = _state(state, driven), None, None
        if head.board:
            # A task that has ended is read with no look at the others, since a list of all runs has thousands.
            whole = now if state.ending else _program_state(family, head, driven)
            going: views.RunState = "running" if driven else whole if whole == "waiting" else "interrupted"
            member = state.spec.member
            rows = board.Rows(head, head.board, {member.task: state} if member else tasks, going)
            row = rows.row(head.board.card(member.task)) if member else None
            now = _task_state(now, row) if row else whole
        return views.Status(
            name=name,
            state=now,
            reason=state.ending.reason if state.ending else "",
            goal=state.spec.goal,
            target=state.spec.target,
            branch=f"gatewright/{name}",
            base=state.candidate.base,
            candidate=state.candidate.commit,
            landed=state.landed,
            lands_on_approval=any(_lands(state, question) for question in state.questions.values()),
            round=max((lap.round for lap in state.laps.values()), default=0),
            questions=tuple(questions(state, tasks)),
            active=tuple(
                activity
                for each in (history, *map(family.history, tasks))
                if each and driven
                for activity in _activities(site, each)
            ),
            checks=tuple(_check(state, check) for check in _checks(state)),
            reviews=tuple(map(_review, state.dossier(state.candidate).reviews.values())),
            reports={
                report: str(site.folder(name, step) / "reports" / report) for report, step in state.reports.items()
            },
            spent=total(state),
            limits=tuple(limit_views(state)),
            manager=manager(seen.facts).label,
            conductor=conductor(seen.facts).label,
            started_at=history.started_at,
            landings=tuple(landing.commit for landing in state.landings),
            verified=_verified(state),
            observation=seen,
            program=board.program(state, state.board) if state.board else None,
            upstream=state.spec.upstream.name if state.spec.upstream else None,
            pull_request=pull_requests.view(state),
            tasks=tuple(rows) if rows and state.board else (),
            task=row,
            concerns=tuple(concerns.of(state, state.candidate)),
            keep=state.spec.config.keep,
            stacked_on=state.spec.stacked_on,
        )


def open_tasks(family: Family, state: State) -> dict[str, State]:
    """None unless it is a program."""
    return {task: own for task in (state.board.open if state.board else ()) if (own := family.find(task))}


def questions(state: State, tasks: dict[str, State]) -> Iterator[views.Question]:
    for task, own in ((None, state), *tasks.items()):
        for question in own.questions.values():
            yield replace(question_view(own, question), id=question_id(task, question.id))


def state_alone(site: Site, history: History, driven: bool) -> views.RunState:
    """For a task, without a look at what its program may hold it up for."""
    with history.reading() as state:
        return _program_state(Family(site, history), state, driven) if state.board else _state(state, driven)


def _state(state: State, driven: bool) -> views.RunState:
    if state.ending:
        return state.ending.outcome
    if state.paused and not (state.stopping or (driven and state.is_busy)):
        return "paused"
    if state.questions and not state.is_busy and (driven or decide(state) is None):
        return "waiting"
    return "running" if driven else "interrupted"


def _program_state(family: Family, state: State, driven: bool) -> views.RunState:
    assert state.board
    if state.ending:
        return state.ending.outcome
    if state.paused and not (state.stopping or (driven and state.is_busy)):
        return "paused"
    if state.is_busy or family.next_move():
        return "running" if driven else "interrupted"
    is_asking = state.questions or any(state.board.standing(task).stage == "waiting" for task in state.board.open)
    return "waiting" if is_asking else "paused"


def _task_state(own: views.RunState, row: views.Task) -> views.RunState:
    """A task that could go on by itself may be held up by its program."""
    return row.state if own in ("running", "interrupted") and row.state in ("paused", "waiting") else own


def _lands(state: State, question: Question) -> bool:
    visit = state.visits[question.node, question.copy]
    at_gate = question.node in state.shape.landing_gates and question.code == "gate" and not question.subject
    is_whole = bool(state.land) or branches.holds_all_the_work(state, visit)
    return at_gate and is_whole and state.land is not False and not visit.candidate.is_empty


def _verified(state: State) -> views.Verified | None:
    if not (tip := state.verified):
        return None
    results = [state.checked(check, tip.tree) for check in state.shape.required_checks()]
    passed = all(result.passed for result in results if result) and (all(results) or None)
    return views.Verified(commit=tip.commit, passed=passed)


def _activities(site: Site, history: History) -> list[views.Activity]:
    with history.reading() as state:
        return [_activity(site, history, state, step) for step in state.running.values()]


def _activity(site: Site, history: History, state: State, step: Step) -> views.Activity:
    action = ""
    with suppress(FileNotFoundError):
        action = (site.folder(state.spec.name, step.id) / "action").read_text(encoding="utf-8", errors="replace")
    return views.Activity(
        step=step.id,
        node=actor(step),
        doing=doing(state, step),
        action=action,
        started_at=history.step_started_at[step.id],
        task=state.spec.member.task if state.spec.member else None,
    )


def _checks(state: State) -> list[Check]:
    """Return the required checks with the tests first, which is not the order in which they run."""
    return list(dict.fromkeys([*state.shape.required_checks(), *evidence.required_checks(state, state.candidate)]))


def _check(state: State, check: Check) -> views.CheckResult:
    step, result = state.checks.get((state.candidate.tree, check)), state.checked(check, state.candidate.tree)
    return views.CheckResult(
        command=check.command,
        commit=step.candidate.commit if step else None,
        passed=result.passed if result else None,
        flaky=bool(result and result.flaky),
        fails_on_base=evidence.fails_on_base(state, state.candidate, check),
        step=step.id if step else None,
        name=evidence.name_of(state, check),
    )


def _review(step: Step) -> views.Review:
    assert step.reply
    reply = step.reply
    return views.Review(
        node=step.node,
        commit=step.candidate.commit,
        verdict=reply.verdict,
        summary=reply.summary,
        findings=tuple(map(to_builtins, reply.findings)),
    )


def limit_views(state: State) -> list[views.Limit]:
    in_loops = [bound for loop in state.shape.graph.loops for bound in limits.loop_bounds(state, loop)]
    return [
        views.Limit(
            measure=b.measure, limit=b.limit, spent=b.spent, loop=b.loop, text=limits.amount(b.measure, b.limit)
        )
        for b in (*in_loops, *limits.run_bounds(state))
    ]


def total(state: State) -> views.Spent:
    return spent_view(state.spent, state.is_estimated)


def spent_view(tally: Tally, estimated: bool) -> views.Spent:
    return views.Spent(
        usd=round(float(tally["usd"]), 6),
        tokens=int(tally["tokens"]),
        dispatches=int(tally["dispatches"]),
        turns=int(tally["turns"]),
        minutes=round(float(tally["minutes"]), 4),
        estimated=estimated,
    )
