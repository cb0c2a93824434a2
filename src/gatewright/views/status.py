"""This module builds the views of a run from its state."""

from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec import to_builtins
from msgspec.structs import replace

from gatewright.assembly.states import group_of
from gatewright.core import account, branches, evidence, limits
from gatewright.core.commands import earlier_candidates, edit_at, reopen
from gatewright.core.concerns import ABOUT_TESTS, concerns_of
from gatewright.core.decide import decide
from gatewright.core.questions import command, kind_of, meaning, option_of
from gatewright.core.state import Spending, State, Step
from gatewright.core.tables import conductor, manager
from gatewright.engine.group import RunGroup
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.program_records import BudgetUse
from gatewright.events.receipt import TRAILER
from gatewright.events.records import Question
from gatewright.forges.pull_request import pull_request_of
from gatewright.graph.shape import HOOKS, Check
from gatewright.journal.history import History
from gatewright.programs import budgets, parts, scheduler, waits
from gatewright.programs.commands import question_id, require_running_tasks
from gatewright.programs.state import ProgramState, TaskState, program_in, the_program
from gatewright.programs.task_status import summary_before_start, summary_of_run
from gatewright.programs.waits import program_phase
from gatewright.run_name import RunName
from gatewright.views import board, types as views
from gatewright.views.log import actor, doing, title
from gatewright.views.observation import observe

STATES: dict[str, views.TaskStateName] = {
    "waiting": "waiting",
    "paused": "paused",
    "landed": "succeeded",
    "unchanged": "succeeded",
    "halted": "halted",
    "cancelled": "cancelled",
}


def status(
    store: RunStore, group: RunGroup, history: History, name: str, on_target: Mapping[str, str] | None = None
) -> views.Status:
    """Return how the run stands. Without `board.commits_on_target`, a landed task's row has no commit."""
    # Asked on both sides of the reading, so that a driver which starts or finishes meanwhile is not taken for dead.
    driven = store.is_driven(name)
    with group.head.reading() as head, history.reading() as state:
        driven = driven or store.is_driven(name)
        tasks = open_tasks(group, state)
        seen = observe(state, [*tasks.values()], head)
        now, rows, row = _state(state, driven), None, None
        if program := program_in(head):
            # A task that has ended is read with no look at the others, since a list of all runs has thousands.
            whole = now if state.ending else _program_state(group, head, driven)
            going: views.RunState = "running" if driven else whole if whole == "waiting" else "interrupted"
            member = state.spec.member
            runs = {member.task: state} if member else tasks | _failed_tasks(group, program)
            rows = Rows(head, program, runs, going, on_target or {})
            row = rows.row(program.task_state(member.task)) if member else None
            now = _task_state(now, row) if row else whole
        return views.Status(
            name=name,
            state=now,
            reason=_reason(state, head, row),
            goal=state.spec.goal,
            target=state.spec.target,
            branch=f"gatewright/{name}",
            base=state.candidate.base,
            candidate=state.candidate.commit,
            landed=state.landing.landed,
            lands_on_approval=any(_lands(state, question) for question in state.owner.questions.values()),
            round=max((counters.round for counters in state.work.loops.values()), default=0),
            questions=tuple(questions(state, tasks)),
            active=tuple(
                activity
                for each in (history, *map(group.history, tasks))
                if each and driven
                for activity in _activities(store, each)
            ),
            checks=tuple(_check_results(state)),
            reviews=tuple(map(_review, state.evidence.of(state.candidate).reviews.values())),
            reports={
                report: str(store.folder(name, step) / "reports" / report)
                for report, step in state.evidence.reports.items()
            },
            outdated_reports=tuple(
                report for report, step in state.evidence.reports.items() if _is_of_an_old_review(state, step)
            ),
            spent=total(state),
            limits=tuple(limit_views(state)),
            manager=manager(seen.facts).label,
            conductor=conductor(seen.facts).label,
            started_at=history.started_at,
            landings=tuple(landing.commit for landing in state.landing.history),
            verified=_verified(state),
            observation=seen,
            program=program_view(state, the_program(state)) if state.lead else None,
            upstream=state.spec.upstream.name if state.spec.upstream else None,
            pull_request=pull_request_view(state),
            tasks=tuple(rows) if rows and state.lead else (),
            task=row,
            concerns=tuple(concerns_of(state, state.candidate)),
            keep=state.spec.config.keep,
            stacked_on=state.spec.stacked_on,
            is_review=state.spec.is_review,
            account=account.account(state),
            commit_message=_commit_message(state),
            refused_calls=account.refused_calls(state),
            earlier=tuple(
                views.EarlierCandidate(commit=each.candidate.commit, round=each.round, node=each.author)
                for each in (() if state.lead or state.landing.landed else earlier_candidates(state))
            ),
        )


def _is_of_an_old_review(state: State, author: int) -> bool:
    """Return whether a report's author is a critic that has given another verdict since, and written no new one."""
    step = state.ledger.steps.get(author)
    if step is None or step.node not in state.shape.required_reviews():
        return False
    return any(each.id > author and each.place == step.place and each.verdict for each in state.ledger.steps.values())


def _commit_message(state: State) -> str:
    if state.lead or state.spec.is_review or state.candidate.is_empty:
        return ""
    hooks = state.evidence.checked(HOOKS, state.candidate.tree)
    message = (hooks and hooks.message) or account.proposed_message(state) or account.message_from(state.spec.goal)
    return "\n".join(line for line in message.splitlines() if not line.startswith(f"{TRAILER}:")).strip()


def open_tasks(group: RunGroup, state: State) -> dict[str, State]:
    """Return the states of a program's open tasks. Any other run has none."""
    program = program_in(state)
    return {task: own for task in (program.open if program else ()) if (own := group.find(task))}


def _failed_tasks(group: RunGroup, program: ProgramState) -> dict[str, State]:
    return {task: own for task, each in program.tasks.items() if each.has_failed and (own := group.find(task))}


def _reason(state: State, head: State, row: views.Task | None) -> str:
    """Return why the run has ended. A task's own ending cannot know what its program has done with it since."""
    if not (state.ending and row and state.landing.landed):
        return state.ending.reason if state.ending else ""
    name, target = head.spec.name, head.spec.destination
    if row.on_target:
        return f"Landed on {target} with {name}{f', as {row.commit[:10]}' if row.commit else ''}."
    if row.left_out:
        return f"It was left out of {name}, and its work is kept as {state.landing.landed[:10]}."
    return f"It is on gatewright/{name} as {state.landing.landed[:10]}, and is not on {target} yet."


def started_tasks(group: RunGroup, state: State) -> Iterator[tuple[History, State]]:
    """Yield the history and state of each task that has a run, one at a time, since there may be thousands."""
    program = program_in(state)
    for task, each in (program.tasks | program.dropped).items() if program else ():
        if each.status and (own := group.find(task)) and (history := group.history(task)):
            yield history, own
            group.forget(task)


def questions(state: State, tasks: dict[str, State]) -> Iterator[views.Question]:
    for task, own in ((None, state), *tasks.items()):
        for question in own.owner.questions.values():
            yield replace(question_view(own, question), id=question_id(task, question.id))


def state_alone(store: RunStore, history: History, driven: bool) -> views.RunState:
    """Return a run's state. For a task, this ignores what its program may hold it up for."""
    with history.reading() as state:
        return _program_state(group_of(store, history), state, driven) if state.lead else _state(state, driven)


def _state(state: State, driven: bool) -> views.RunState:
    if state.ending:
        return state.ending.outcome
    if state.owner.paused and not (state.stopping or (driven and state.is_busy)):
        return "paused"
    if state.owner.questions and not state.is_busy and (driven or decide(state) is None):
        return "waiting"
    return "running" if driven else "interrupted"


def _program_state(group: RunGroup, state: State, driven: bool) -> views.RunState:
    program = the_program(state)
    if state.ending:
        return state.ending.outcome
    if state.owner.paused and not (state.stopping or (driven and state.is_busy)):
        return "paused"
    if state.is_busy or group.next_move():
        return "running" if driven else "interrupted"
    is_asking = state.owner.questions or any(program.status(task).stage == "waiting" for task in program.open)
    return "waiting" if is_asking else "paused"


def _task_state(own: views.RunState, row: views.Task) -> views.RunState:
    """Return a task's state. A task that could go on by itself may be held up by its program."""
    return row.state if own in ("running", "interrupted") and row.state in ("paused", "waiting") else own


def _lands(state: State, question: Question) -> bool:
    visit = state.work.visits[question.node, question.copy]
    at_gate = question.node in state.shape.landing_gates and question.code == "gate" and not question.subject
    is_whole = bool(state.landing.is_wanted) or branches.holds_all_the_work(state, visit)
    return at_gate and is_whole and state.landing.is_wanted is not False and not visit.candidate.is_empty


def _verified(state: State) -> views.Verified | None:
    if not (tip := state.landing.verified):
        return None
    results = [state.evidence.checked(check, tip.tree) for check in state.shape.required_checks()]
    passed = all(result.passed for result in results if result) and (all(results) or None)
    return views.Verified(commit=tip.commit, passed=passed)


def _activities(store: RunStore, history: History) -> list[views.Activity]:
    with history.reading() as state:
        return [_activity(store, history, state, step) for step in state.ledger.running.values()]


def _activity(store: RunStore, history: History, state: State, step: Step) -> views.Activity:
    action = ""
    with suppress(FileNotFoundError):
        action = (store.folder(state.spec.name, step.id) / "action").read_text(encoding="utf-8", errors="replace")
    return views.Activity(
        step=step.id,
        node=actor(step),
        doing=doing(state, step),
        action=action,
        started_at=history.step_started_at[step.id],
        task=state.spec.member.task if state.spec.member else None,
    )


def _check_results(state: State) -> Iterator[views.CheckResult]:
    """Yield how each required check stands. A program or a task need not have run one itself for it to have passed."""
    in_queue = _passed_in_queue(state)
    for check in _checks(state):
        result = _check(state, check)
        is_vouched_for = result.passed is None and (check in state.shape.configured_checks or check.is_hooks)
        yield replace(result, passed=True, commit=in_queue) if in_queue and is_vouched_for else result


def _passed_in_queue(state: State) -> str | None:
    """Return the last commit of a task's batch, or a program's candidate if it is one that the queue has landed."""
    if batch := state.evidence.of(state.candidate).batch:
        return batch.commit
    program, commit = program_in(state), state.candidate.commit
    has_same_checks = not state.evidence.voided_at
    return commit if program and has_same_checks and program.series[-1:] == [commit] else None


def _checks(state: State) -> list[Check]:
    """Return the required checks with the tests first, which is not the order in which they run."""
    return list(dict.fromkeys([*state.shape.required_checks(), *evidence.required_checks(state, state.candidate)]))


def _check(state: State, check: Check) -> views.CheckResult:
    step, result = (
        state.evidence.checks.get((state.candidate.tree, check)),
        state.evidence.checked(check, state.candidate.tree),
    )
    # A check that passes for what was done to its tests has no claim to have been mended.
    is_weakened = result is not None and any(concern.code in ABOUT_TESTS for concern in result.concerns)
    return views.CheckResult(
        command=check.command,
        commit=step.candidate.commit if step else None,
        passed=result.passed if result else None,
        flaky=bool(result and result.flaky),
        fails_on_base=evidence.fails_on_base(state, state.candidate, check) and not is_weakened,
        step=step.id if step else None,
        name=evidence.name_of(state, check),
        tests=result.tests if result else None,
        proof=result.proof if result else "",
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
    return spent_view(state.ledger.spent, state.is_estimated)


def spent_view(tally: Spending, estimated: bool) -> views.Spent:
    return views.Spent(
        usd=round(float(tally["usd"]), 6),
        tokens=int(tally["tokens"]),
        dispatches=int(tally["dispatches"]),
        turns=int(tally["turns"]),
        minutes=round(float(tally["minutes"]), 4),
        estimated=estimated,
    )


# Building the views of a program and its tasks from its state, and from the runs of the tasks that are open


def program_view(state: State, program: ProgramState) -> views.Program:
    assert state.spec.source
    bounds = {key: BudgetUse(each.limit, round(each.spent, 6)) for key, each in budgets.bounds(state, program).items()}
    unlimited: dict[str, BudgetUse] = {
        key: BudgetUse(None, round(spent, 6)) for key, spent in state.ledger.spent.items()
    }
    left_out = tuple(task for task, each in program.tasks.items() if each.skipped and not each.is_done)
    return views.Program(
        state=program_phase(state, program),
        title=program.title,
        source=state.spec.source.kind,
        certification_failures=program.failures,
        budgets={**unlimited, **bounds},
        problems=(*program.refusals, *program.troubles),
        can_leave_out=bool(program.series) and not parts.why_none_can_be_left_out(state, program),
        held_up_by=tuple(parts.holding_up(program)),
        can_take_up=() if parts.why_none_can_be_taken_up(state, program) else left_out,
    )


class Rows:
    """`going` is the state of a task that has work to do, which is its program's. `commits` are on the target."""

    def __init__(
        self,
        state: State,
        program: ProgramState,
        runs: Mapping[str, State],
        going: views.RunState,
        commits: Mapping[str, str],
    ) -> None:
        self._commits = commits
        self._state, self._program, self._runs, self._going = state, program, runs, going
        self._places = {task: place for place, task in enumerate(program.queue, 1)}
        self._paths: dict[str, tuple[str, ...]] = {}

    def __iter__(self) -> Iterator[views.Task]:
        return map(self.row, self._program.tasks.values())

    def row(self, task_state: TaskState) -> views.Task:
        state, program, name = self._state, self._program, task_state.task.id
        task_status, own, hold = (
            program.status(name),
            self._runs.get(name),
            waits.waiting_of(state, program, task_state),
        )
        summed = summary_of_run(own) if own else task_status.summary or summary_before_start(state, task_state.task)
        cause, run = hold.cause if hold else None, str(RunName(state.spec.name, name))
        reason = board.why_it_stopped(own) if own and not task_state.has_passed else ""
        return views.Task(
            id=name,
            title=title(task_state.task),
            run=run if task_state.status else None,
            state=self._task_state(task_state),
            doing=self._doing(task_state, own, hold, reason),
            waits_for=cause,
            landed=None if task_state.skipped else task_status.landed,
            is_queued=name in program.queue,
            place=self._places.get(name),
            needs=task_state.task.needs,
            blocker_path=self._blocker_path(name) if cause == "needs" else (),
            overlaps=tuple(scheduler.rivals(program, task_state) if cause == "overlap" else ()),
            usd=round(float(task_status.usage.usd), 6),
            estimated=bool(task_status.usage.estimated),
            ci_state=summed.ci,
            budgets=summed.budgets,
            on_target=task_state.on_target,
            left_out=task_state.skipped and not task_state.is_done,
            commit=self._commits.get(run) if task_state.on_target else task_status.landed,
            reason=reason,
            can_reopen=own is not None and self._can_reopen(name, own),
        )

    def _can_reopen(self, task: str, own: State) -> bool:
        try:
            reopen(own, "", "", own.candidate)
            require_running_tasks(self._state, task)
        except GatewrightError:
            return False
        return True

    def _blocker_path(self, task: str) -> tuple[str, ...]:
        """Return what `ProgramState.blocker_path` does, without walking a long chain again for each of its links."""
        chain = [task]
        while chain[-1] not in self._paths and (blockers := self._program.blocked_by(self._program.tasks[chain[-1]])):
            chain.append(blockers[0])
        path = self._paths.get(chain[-1], (chain[-1],))
        for link in reversed(chain[:-1]):
            self._paths[link] = path = (link, *path)
        return path

    def _task_state(self, task_state: TaskState) -> views.TaskStateName:
        if task_state.skipped and task_state.has_passed:
            return "cancelled"
        if task_state.status:
            has_handed_in_same_work = self._state.owner.paused and not (
                self._going == "running" and task_state.status.usage.steps
            )
            return STATES.get(task_state.status.stage) or ("paused" if has_handed_in_same_work else self._going)
        if task_state.is_done:
            return "succeeded"
        if task_state.skipped or self._state.ending:
            return "cancelled"
        return "blocked" if task_state.task.wanted == "held" or self._program.blocked_by(task_state) else "ready"

    def _doing(self, task_state: TaskState, own: State | None, hold: waits.Waiting | None, reason: str) -> str:
        if own and own.ledger.running and self._going == "running":
            return ", and ".join(f"{actor(step)} is {doing(own, step)}" for step in own.ledger.running.values())
        if own and own.owner.questions:
            return f"asks: {reason}"
        if task_state.is_done and not self._program.status(task_state.task.id).landed:
            return "needed no change" if task_state.status else "was done already"
        if task_state.skipped:
            return "passed, and was left out" if task_state.has_passed else "was skipped"
        return hold.words if hold else ""


# Its pull request and its questions


def pull_request_view(state: State) -> views.PullRequest | None:
    landing = pull_request_of(state)
    seen = landing.seen if landing else None
    return views.PullRequest(number=seen.number, url=seen.url, state=seen.state, head=seen.head) if seen else None


def question_view(state: State, question: Question) -> views.Question:
    kind = kind_of(state, question)
    ways = [command(state, question, option) for option in question.options]
    if kind.offers_edit:
        ways.append(f"gatewright edit {state.spec.name}")
    notes = {option: option_of(state, question, option).note for option in question.options}
    return views.Question(
        run=state.spec.name,
        id=question.id,
        code=question.code,
        node=question.node,
        message=question.message,
        candidate=question.candidate,
        options={option: meaning(state, question, option) for option in question.options},
        refusals=question.refusals,
        commands=tuple(ways),
        task=state.spec.member.task if state.spec.member else None,
        can_edit=_can_edit(state),
        title=kind.title,
        category=kind.category,
        notes={option: note for option, note in notes.items() if note != "none"},
    )


def _can_edit(state: State) -> bool:
    try:
        edit_at(state, opened_at=state.candidate.commit)
    except GatewrightError:
        return False
    return True
