"""This module tells a run's events in plain words."""

import time
from collections.abc import Iterator, Sequence
from itertools import pairwise

from msgspec import to_builtins
from msgspec.structs import replace

from gatewright.core import briefing, evidence, limits, reviews
from gatewright.core.state import State, Step
from gatewright.engine.group import RunGroup
from gatewright.events import events as ev, jobs
from gatewright.events.program_records import Revision, Task
from gatewright.journal.history import History
from gatewright.journal.store import Entry
from gatewright.programs.state import ProgramState, program_in
from gatewright.text import gist, headline, some
from gatewright.views import types as views
from gatewright.views.types import LogEntry, Tone

Told = tuple[Tone, str]
MILESTONES: dict[str, Told] = {
    "waiting": ("note", "waits for you"),
    "paused": ("note", "paused"),
    "landed": ("good", "integrated"),
    "unchanged": ("good", "needed no change"),
    "halted": ("bad", "halted"),
    "cancelled": ("bad", "cancelled"),
}
SYNCING = "reading its source"
DOING = {
    jobs.Publish: "publishing the pull request",
    jobs.Follow: "looking at the pull request",
    jobs.Adopt: "adopting what others have pushed",
}


def describe_event(state: State, entry: Entry) -> str:
    """Return the log's line for an event, or the event's name if the log leaves it out."""
    line = narrate(state, entry)
    return line.text if line else str(entry.event.__struct_config__.tag)


def narrate(state: State, entry: Entry) -> LogEntry | None:
    """Return the log's entry for an event, or None if the event is only bookkeeping."""
    event = entry.event
    step = (
        state.ledger.steps[event.step] if isinstance(event, ev.StepStarted | ev.SettingUp | ev.StepFinished) else None
    )
    told = _step(state, step, event) if step else _other(state, event)
    return entry_of(entry, told, step) if told else None


def entry_of(entry: Entry, told: Told, step: Step | None = None) -> LogEntry:
    event = entry.event
    stored = to_builtins(event)
    return LogEntry(
        position=entry.position,
        at=entry.at,
        type=stored["type"],
        node=actor(step) if step else _node_of(event),
        step=step.id if step else None,
        tone=told[0],
        text=told[1],
        # These hold the harnesses' environments, which may be secret.
        event={key: value for key, value in stored.items() if key not in ("spec", "config")},
    )


def actor(step: Step) -> str:
    """Return who performs the step. A bar's command is run by the engine, not by the critic whose visit it serves."""
    if jobs.is_dispatch(step.job) or isinstance(step.job, jobs.Wait):
        return step.label
    return "engine"


def _node_of(event: ev.Event) -> str | None:
    if isinstance(event, ev.Asked):
        return event.question.node
    return event.node if isinstance(event, ev.Repeated) else None


def doing(state: State, step: Step) -> str:
    match step.job:
        case jobs.RunAgent(harness, resumes=resumes):
            work = "reviewing" if state.shape.agents[step.node].is_critic else "working"
            return f"{work} with {harness}{', where it left off' if resumes else ''}"
        case jobs.RunCheck(check, "clash"):
            return f"finding the commit with which {check.label} began to fail"
        case jobs.RunCheck(check, since=str()):
            return f"running {check.label} for a batch of tasks"
        case jobs.RunCheck(check, purpose):
            return f"running {check.label}{' on the base' if purpose == 'base' else ''}"
        case jobs.TakeEdits(check):
            return f"taking the edits of {check.label}"
        case jobs.Merge():
            return f"merging parallel work for {step.node}"
        case jobs.SyncProgram():
            return SYNCING
        case jobs.Seal():
            return "preparing the commit"
        case jobs.Land():
            return f"{'integrating' if state.spec.member else 'landing'} on {state.spec.destination}"
        case jobs.Publish() | jobs.Follow() | jobs.Adopt():
            return DOING[type(step.job)]
        case jobs.Wait(seconds, until):
            if until:
                return f"waiting until {time.strftime('%a %H:%M', time.localtime(until))}, when its usage limit resets"
            return f"turned away by its provider, and waiting {seconds:g} s"


def _step(state: State, step: Step, event: ev.Event) -> Told | None:
    if isinstance(step.job, jobs.SyncProgram) and not isinstance(step.outcome, jobs.Blocked):
        return _synced(state, step) if isinstance(event, ev.StepFinished) else None
    if isinstance(event, ev.StepStarted):
        if limited := _stands_in_for(state, step):
            return "note", f"{doing(state, step)}, in place of {limited}"
        return "note" if isinstance(step.job, jobs.Wait) else "start", doing(state, step)
    if isinstance(event, ev.SettingUp):
        return "note", f"setting up a workspace: {state.spec.config.setup}"
    match step.job, step.outcome:
        case _, jobs.Merged(candidate) if candidate.conflicts:
            return "bad", f"parallel work conflicts in {_some(candidate.conflicts)}"
        case _, jobs.Merged():
            return "good", f"merged parallel work for {step.node}"
        case _, jobs.Worked() as worked:
            return _worked(state, step, worked)
        case jobs.RunCheck(check, "base"), jobs.Checked(passed) if check.is_hooks:
            return "note", f"the commit hooks {'pass' if passed else 'fail'} with nothing staged"
        case jobs.RunCheck(check, "base", may_recall), jobs.Checked(passed, fresh=fresh):
            source = ", as an earlier run found" if may_recall and not fresh else ""
            return (
                "note",
                f"{check.label} {'passes' if passed else 'already fails'} on the base{source}{_failing(step)}",
            )
        case jobs.TakeEdits(check), jobs.EditsTaken(candidate, paths) if candidate:
            undone = f". They undo the change to {_some(candidate.undone)}" if candidate.undone else ""
            return "note", f"{check.label} edited {_some(paths)}, and the change now has those edits{undone}"
        case jobs.RunCheck(), jobs.Checked() as result:
            tone: Tone = "note" if evidence.only_routes(state, step) else "good" if result.passed else "bad"
            concerns = (f"Concern: {each.message}: {_some(each.subjects)}" for each in result.concerns)
            proof = [result.proof] if result.tests and result.proof else []
            return tone, "\n".join([evidence.headline(state, step) + _failing(step), *proof, *concerns])
        case _, jobs.Clash(str()) as clash:
            return "note", evidence.describe_clash(clash)
        case _, jobs.Rebased(candidate) if candidate.conflicts and state.spec.member:
            return "bad", f"conflicts with other tasks in {_some(candidate.conflicts)}"
        case _, jobs.Rebased(candidate):
            how = f"conflicts with it in {_some(candidate.conflicts)}" if candidate.conflicts else "is rebased on it"
            return "bad" if candidate.conflicts else "note", f"{state.spec.destination} has moved, and the work {how}"
        case _, jobs.Seen() | jobs.Adopted() as found:
            return _pull_request_news(found)
        case _, jobs.HookRefused(hook):
            return "bad", f"the {hook} hook refused the commit"
        case _, jobs.Restacked(target, on):
            return "note", f"it is stacked on {on}, so it lands on {target} after that"
        case _, jobs.HooksFound():
            return "note", "the repository now has commit hooks"
        case _, jobs.Blocked(problem):
            return "bad", headline(problem)
        case _, jobs.Abandoned():
            return "note", f"stopped {doing(state, step)}"
    return None


def _stands_in_for(state: State, step: Step) -> str | None:
    """Return the harness whose usage limit has just passed this step to a fallback."""
    if not isinstance(step.job, jobs.RunAgent):
        return None
    earlier = (state.ledger.steps[n] for n in range(step.id - 1, 0, -1))
    last = next((each for each in earlier if actor(each) == step.label), None)
    if last and isinstance(last.job, jobs.RunAgent) and last.reply and last.reply.failure == "usage-limit":
        return last.job.harness if last.job.harness != step.job.harness else None
    return None


def _failing(check: Step) -> str:
    assert isinstance(check.outcome, jobs.Checked)
    tests = check.outcome.tests
    names = [name for name in tests.failing if name not in tests.known] if tests and not check.outcome.passed else []
    return f": {some(names, 3)}" if names else ""


def _synced(state: State, step: Step) -> Told | None:
    """Tell what is new since the program was last synced."""
    if not isinstance(found := step.outcome, jobs.ProgramSynced):
        return None
    earlier = (state.ledger.steps[n].outcome for n in range(step.id - 1, 0, -1))
    known = next((_problems(each) for each in earlier if isinstance(each, jobs.ProgramSynced)), [])
    problems = [problem for problem in _problems(found) if problem not in known]
    revision = found.revision or Revision()
    changes = {
        "took up from its source": [task.id for task in revision.tasks],
        "no longer in its source": revision.removed,
        "closed in the tracker": found.closed,
        "reopened in the tracker": found.reopened,
    }
    lines = [f"{what}: {_some(tasks)}" for what, tasks in changes.items() if tasks]
    lines += [f"goes on from {found.candidate.commit[:10]}"] if found.candidate else []
    return ("bad" if problems else "note", "\n".join([*lines, *problems])) if lines or problems else None


def _problems(found: jobs.ProgramSynced) -> list[str]:
    return [*(found.revision.refusals if found.revision else ()), *found.troubles]


def _worked(state: State, step: Step, worked: jobs.Worked) -> Told:
    reply, node = worked.reply, state.shape.agents[step.node]
    tone: Tone = "good" if reply.verdict == "pass" or not (reply.verdict or node.is_critic) else "bad"
    if reply.failure == "usage-limit":  # which is no fault of the work
        tone, text = "note", reply.problem
    elif reply.ending != "finished":
        kept = ", and its edits are kept" if worked.candidate and worked.candidate != step.candidate else ""
        tone, text = (
            ("note", f"interrupted{kept}. {reply.problem}") if reply.ending == "interrupted" else ("bad", reply.problem)
        )
    elif worked.candidate and worked.candidate.tree == step.candidate.tree:
        tone, text = "note", f"made no new change. {reply.summary}"
    elif node.is_critic or reply.verdict:
        text = f"{reply.verdict or 'no verdict'}{': ' if reply.summary else ''}{reply.summary}"
    else:
        text = reply.summary or "finished"
    price = f"{'~' if step.estimated else ''}{limits.amount('usd', step.spent['usd'])}"
    lines = [f"{headline(text)} ({step.spent['minutes'] * 60:.0f} s, {price})"]
    lines += [headline(reviews.in_words(finding)) for finding in reply.findings[:10] if tone == "bad"]
    lines += [f"Disputes {each.id}: {headline(each.message)}" for each in reply.responses[:10] if each.is_disputed]
    if reply.refused_hosts:
        lines.append(f"The sandbox refused it connections to {_some(reply.refused_hosts)}.")
    if reply.refused_calls:
        lines.append(f"Its harness refused these tool calls: {_some(reply.refused_calls)}.")
    if worked.discarded:
        lines.append(f"Changes in its workspace to {_some(worked.discarded)} were discarded.")
    for item in worked.set_aside:
        lines.append(f"Its work in {briefing.place_of(item)} is not in the change. It is kept as {item.commit[:10]}.")
    if worked.candidate and (ignored := worked.candidate.ignored):
        lines.append(f"Git ignores its new files {_some(ignored.paths)}. They are kept as {ignored.commit[:10]}.")
    return tone, "\n".join(lines)


def _other(state: State, event: ev.Event) -> Told | None:
    match event:
        case ev.RunStarted(spec, candidate):
            work = f", with the work of {spec.from_ref}" if spec.from_ref else ""
            return "start", f"started from {spec.destination} at {candidate.base[:10]}{work}: {headline(spec.goal)}"
        case ev.Routed():
            return _routed(event)
        case ev.Repeated(_, cause, problem):
            return "note", "trying again" + (f". {headline(problem)}" if cause in ("malformed", "left-out") else "")
        case ev.Asked(question):
            return "start", f"asked {question.id}: {(gist if state.spec.member else headline)(question.message)}"
        case ev.Answered(_, _, option, by, note):
            return "note", f"{_person(by)} answered {option}{': ' if note else ''}{note}"
        case ev.LimitsSet(new):
            return "note", "limits set: " + ", ".join(
                f"{key}={value if isinstance(value, str) else f'{value:.10g}'}"
                for key, value in to_builtins(new).items()
            )
        case ev.DailyShareSet(usd):
            return "note", f"the daily budget allows {'any total' if usd is None else limits.amount('usd', usd)}"
        case ev.RoundsAdded(_, rounds):
            return "note", f"{limits.amount('rounds', rounds)} added"
        case ev.Noted(note, steers):
            return "note", f"{'steered' if steers else 'note'}: {note}"
        case ev.Edited(rewinds_to=str(commit)):
            return "note", f"rewound to {commit[:10]}"
        case ev.Amended(goal):
            return "note", f"the goal is now: {headline(goal)}"
        case ev.Reworded(message):
            return "note", f"the commit message is now: {headline(message)}"
        case ev.Edited(candidate):
            return "note", f"edited by hand, to {candidate.commit[:10]}"
        case ev.Reconfigured(config, voids_checks=True):
            test = f" The test command is `{config.test}`." if config.test else ""
            return "note", f"reconfigured, so the checks will run again.{test}"
        case ev.Paused() | ev.Resumed() | ev.LandRequested() | ev.Reconfigured():
            return "note", str(event.__struct_config__.tag).replace("-", " ")
        case ev.Hurried():
            return "note", "told to try again now"
        case ev.Granted():
            return "note", f"{_person(event.by)} granted: {', '.join(_grants(event))}"
        case ev.VerifyRequested(tip):
            return "start", f"verifying {state.spec.destination} at {tip.commit[:10]}"
        case ev.Delivered(_, commit):
            return "good", f"its pull request was merged as {commit[:10]}"
        case ev.Reopened():
            return "bad", f"reopened, since {state.spec.destination} no longer passes"
        case ev.ReopenRequested(by, note):
            return "note", f"{_person(by)} reopened it: {note}"
        case ev.RepairAdded(task):
            return "round", f"the work has come back, as the task {task.id}"
        case ev.TasksLeftOut(tasks, by, candidate):
            return "note", f"{_person(by)} approved it without {_some(tasks)}, as {candidate.commit[:10]}"
        case ev.TasksTakenUp(tasks, by):
            return "note", f"{_person(by)} took up {_some(tasks)}"
        case ev.Recertified():
            return "note", "goes on under the version of Gatewright that is now installed"
        case ev.Queued():
            return "note", "joined the landing queue"
        case ev.Retasked(goal):
            return "note", f"rewritten in its source: {headline(goal)}"
        case ev.Revived():
            return "note", "taken up again"
        case ev.Stopping(ending):
            return "note", "cancelling" if ending.outcome == "cancelled" else "halting"
        case ev.Ended(outcome, reason):
            return "good" if outcome == "succeeded" else "bad", f"{outcome}. {headline(reason)}"
    return None


def _grants(event: ev.Granted) -> list[str]:
    repairs = [] if event.repairs is None else [f"{event.repairs} repairs"]
    replaced = [f"{new} in place of {old}" for old, new in event.replacements.items()]
    return [*repairs, *(f"changes to {pattern}" for pattern in event.allow), *replaced]


def _person(identity: str) -> str:
    return identity.partition(" <")[0]


def _routed(event: ev.Routed) -> Told | None:
    to = ", ".join(dict.fromkeys(arrival.node for arrival in event.arrivals))
    first = next((item for arrival in event.arrivals for item in arrival.feedback), None)
    match event.why:
        case "edge" if event.rounds:
            return "round", f"back to {to}"
        case "sent-back" if first:
            detail = "" if first.step else ": " + _some(first.text.partition("\n\n")[0].splitlines())
            return "round", f"back to {to}. {first.title}{detail}"
        case "stop" if first:
            return "note", f"{first.title}, so the work goes to {to}"
        case "items":
            items = [f"{arrival.copy}. {headline(arrival.items[0])}" for arrival in event.arrivals]
            return "note", "\n".join([f"{event.source} runs once for each item", *items])
        case "review-again":
            return "note", f"{to} has not reviewed this candidate"
        case "new-tasks":
            return "round", f"back to {to}, since there is more to do"
        case "steered":
            return "note", f"back to {to} with the note"
    return None


def title(task: Task) -> str:
    return headline(task.title or task.goal)


def _some(paths: Sequence[str]) -> str:
    return some(paths, 5)


# A run's log
#
# A program's log holds those of its tasks, each part where the task reported it.


class RunLog:
    def __init__(self, group: RunGroup, history: History) -> None:
        self._group, self._history = group, history
        self._read = 0
        self._silent: tuple[int, int] | None = None  # it had nothing to tell, and a session asks ten times a second
        self._reached: dict[str, int] = {}  # by each task's latest report
        self._starts: dict[int, int] = {}  # for the report at each position, where the one before it had got to

    def since(self, after: int) -> list[LogEntry]:
        with self._history.reading() as state:
            span = after, state.position
        told = [] if span == self._silent else self._tell(after)
        self._silent = None if told else span
        return told

    def own(self) -> list[LogEntry]:
        """Return the run's own entries, so that a step's number is one of its own, and its tasks' milestones."""
        entries = self._history.entries()
        with self._history.reading() as state:
            own = [told for entry in entries if (told := narrate(state, entry))]
        return sorted([*own, *_milestones(entries)], key=lambda told: told.position)

    def _tell(self, after: int) -> list[LogEntry]:
        entries = self._history.entries(after)
        with self._history.reading() as state:
            if not (program := program_in(state)):
                return [told for entry in entries if (told := narrate(state, entry))]
            self._index(self._history.entries(self._read) if self._read < after else entries)
            reports = [entry for entry in entries if isinstance(entry.event, ev.Reported)]
            parts = self._of_tasks(program, reports)
            parts |= {entry.position: [told] for entry in entries if (told := narrate(state, entry))}
            return [told for position in sorted(parts) for told in parts[position]]

    def _index(self, entries: Sequence[Entry]) -> None:
        for entry in entries:
            if entry.position > self._read and isinstance(event := entry.event, ev.Reported):
                self._starts[entry.position] = self._reached.get(event.task, 0)
                self._reached[event.task] = event.position
            self._read = max(self._read, entry.position)

    def _of_tasks(self, program: ProgramState, reports: Sequence[Entry]) -> dict[int, list[LogEntry]]:
        """Return the tasks' entries. It goes task by task, so that only one of their runs is held at a time."""
        spans: dict[str, dict[int, range]] = {}
        for entry in reports:
            assert isinstance(entry.event, ev.Reported)
            span = range(self._starts[entry.position] + 1, entry.event.position + 1)
            spans.setdefault(entry.event.task, {})[entry.position] = span
        parts: dict[int, list[LogEntry]] = {}
        for task, of_task in spans.items():
            if not (history := self._group.history(task)):
                continue
            entries = history.entries(min(span.start for span in of_task.values()) - 1)
            with history.reading() as own:
                told = {each.position: each for each in _of_task(own, entries, title(program.task_state(task).task))}
                if own.ending:
                    self._group.forget(task)
            for position, span in of_task.items():
                parts[position] = [replace(told[at], position=position, task=task) for at in span if at in told]
        return parts


def _milestones(entries: Sequence[Entry]) -> Iterator[LogEntry]:
    """Yield each task's changes of stage from its program's events. A live page cannot fold thousands of tasks."""
    stages: dict[str, str] = {}
    for entry in entries:
        event = entry.event
        if not isinstance(event, ev.Reported) or event.status.stage == stages.get(event.task):
            continue
        working: Told = "start", "goes on" if event.task in stages else "started"
        stages[event.task] = stage = event.status.stage
        if told := working if stage == "working" else MILESTONES.get(stage):
            yield replace(entry_of(entry, told), task=event.task)


def _of_task(state: State, entries: Sequence[Entry], about: str) -> Iterator[LogEntry]:
    # The program's own log has what it passed down.
    relayed = {entry.position for entry, then in pairwise(entries) if isinstance(then.event, ev.Told)}
    for entry in entries:
        match event := entry.event:
            case ev.RunStarted():
                yield entry_of(entry, ("note", f"started: {about}"))
            case ev.StepFinished(step, jobs.Landed()) if isinstance(job := state.ledger.steps[step].job, jobs.Land):
                batch = job.receipt.batch
                together = f", in a batch of {len(batch.runs)} that passed at {batch.commit[:10]}" if batch else ""
                yield entry_of(entry, ("good", f"integrated as {job.commit[:10]}{together}"))
            case _ if entry.position in relayed and not isinstance(event, ev.Revived | ev.Retasked):
                pass
            case _ if not _is_routine(state, event) and (told := narrate(state, entry)):
                yield told


def _is_routine(state: State, event: ev.Event) -> bool:
    """Return whether the queue does this over and over, as the tasks ahead land or drop out."""
    match event:
        case ev.StepStarted(job=jobs.Seal() | jobs.Land()):
            return True
        case ev.StepFinished(_, jobs.Rebased(candidate)):
            return not candidate.conflicts
        case ev.StepFinished(_, jobs.Abandoned()) | ev.Stopping():
            return True
    return isinstance(event, ev.Ended) and bool(state.landing.history)


def _pull_request_news(outcome: jobs.Seen | jobs.Adopted) -> tuple[views.Tone, str]:
    if isinstance(outcome, jobs.Adopted):
        return "note", f"adopted what others had pushed, up to {outcome.head[:10]}"
    if not (seen := outcome.snapshot):
        return "note", "there is no pull request yet"
    if outcome.pushed:
        return "good", f"published {seen.head[:10]} as {seen.url}"
    faults = list(dict.fromkeys(each.title for each in seen.objections))
    if seen.conflicts:
        faults.append("It conflicts with its base")
    return "bad" if faults else "note", "\n".join([f"pull request #{seen.number} is {seen.state}", *faults])
