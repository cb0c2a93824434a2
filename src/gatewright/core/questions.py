"""This table says, for each kind of question, what it is called and what each answer means and does.

The rules that find a reason to ask are with their nodes, and call `moves.ask` with a code from here. The fold looks up
an answer's effect here, and the terminal and the web inbox show what the table says. A run's `Landing` and `Lead` bring
the rows for their own questions.
"""

import shlex
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Literal

from msgspec import to_builtins

from gatewright.core import concerns, evidence, limits, results, reviews, scope, visits
from gatewright.core.state import Decline, State, Visit
from gatewright.events import events as ev
from gatewright.events.jobs import Blocked
from gatewright.events.receipt import Consent
from gatewright.events.records import Feedback, Question
from gatewright.graph.document import Gate, StopNode

ANSWER = "answer {run} {option} --question {question}"
ANSWER_WITH_CHANGES = f'{ANSWER} -m "what to change"'


class UnknownQuestion(Exception):
    """A newer version has asked a kind of question, or offered an option, that this table lacks."""


@dataclass(frozen=True)
class Answer:
    question: Question
    visit: Visit
    event: ev.Answered


Effect = Callable[[State, Answer], None]
# A text is either fixed, or made from the state, the question and the option.
Text = str | Callable[[State, Question, str], str]


@dataclass(frozen=True)
class Option:
    meaning: Text
    effect: Effect = lambda state, answer: None  # the fold calls it
    # A screen offers to take an optional note, and insists on an expected one. Nothing passes without a required one.
    note: Literal["none", "optional", "expected", "required"] = "none"
    command: Text = ANSWER  # how to give this answer from a shell, after `gatewright`
    events: Callable[[Question, ev.Answered], list[ev.Event]] = lambda question, answer: []  # recorded with the answer
    cancels: bool = False  # it ends the run


@dataclass(frozen=True)
class QuestionKind:
    title: str
    options: Mapping[str, Option] = field(default_factory=dict)  # beside those of `COMMON`, or in their place
    # A gate is for work that has passed. A decision is any other ordinary question, and a problem has held the run up.
    category: Literal["gate", "decision", "problem"] = "problem"
    other_options: Option | None = None  # for words that the graph or the settings supply
    has_graphs_options: bool = False  # the graph names every option, so even "cancel" is only a word
    is_yes_or_no: bool = False  # `approve` and `reject` answer it, and `resume` never does
    offers_edit: bool = False  # the person may do the work by hand instead
    quotes_question: bool = False  # agents get the question together with the answer's note


def kind_of(state: State, question: Question) -> QuestionKind:
    if question.is_about_tasks and state.lead:
        table = state.lead.question_kinds
    elif question.is_from_agent:
        table = FROM_AGENTS
    else:
        table = KINDS if question.code in KINDS else state.landing.question_kinds
    if question.code not in table:
        raise UnknownQuestion(question.code)
    return table[question.code]


def option_of(state: State, question: Question, word: str) -> Option:
    kind = kind_of(state, question)
    common = {} if kind.has_graphs_options else COMMON
    option = kind.options.get(word) or common.get(word) or kind.other_options
    if option is None:
        raise UnknownQuestion(f"{question.code}, with the option {word}")
    if kind.has_graphs_options and word in question.refusals:
        return replace(option, note="expected")
    return option


def meaning(state: State, question: Question, word: str) -> str:
    text = option_of(state, question, word).meaning
    return text if isinstance(text, str) else text(state, question, word)


def command(state: State, question: Question, word: str) -> str:
    """Return the shell command for an answer. Most name their question, in case they are pasted hours later."""
    text = option_of(state, question, word).command
    template = text if isinstance(text, str) else text(state, question, word)
    return "gatewright " + template.format(run=state.spec.name, option=shlex.quote(word), question=question.id)


def approval(state: State, question: Question) -> str | None:
    """Return the option that `approve` stands for, if there is one."""
    options = question.options if kind_of(state, question).is_yes_or_no else ()
    return next((option for option in options if option not in question.refusals), None)


# What answers do


def _retry(state: State, answer: Answer) -> None:
    answer.visit.retry = True
    state.landing.rebases = 0


def _retry_afresh(state: State, answer: Answer) -> None:
    _retry(state, answer)
    answer.visit.afresh = True


def _grant_retry(state: State, answer: Answer) -> None:
    answer.visit.retry = True


def _rework(state: State, answer: Answer) -> None:
    visits.object_to(state, answer.visit, Feedback("The person sent the work back", answer.event.note))


def _recheck(state: State, answer: Answer) -> None:
    candidate = answer.visit.candidate
    for check in evidence.failed_required_checks(state, candidate):
        results.forget(state, candidate.tree, check)
    _go_on_as_it_is(state, answer.visit)


def _review_again(state: State, answer: Answer) -> None:
    known = state.evidence.of(answer.visit.candidate)
    known.reviews = {place: step for place, step in known.reviews.items() if step.verdict == "pass"}
    _go_on_as_it_is(state, answer.visit)


def _go_on_as_it_is(state: State, visit: Visit) -> None:
    """Have a writer hand the work on without running again, and any other node run again."""
    node = state.shape.agents.get(visit.node)
    has_only_repeated_itself = node is not None and visit.repeats["idle"] > 0 and not node.is_critic
    if state.shape.edits(visit.node) or has_only_repeated_itself:
        visit.settled = True
    else:
        visit.step = None


def _allow_changed_paths(state: State, answer: Answer) -> None:
    visits.allow_paths(state, [*map(scope.literal, answer.visit.candidate.out_of_scope)])


def _keep_answer(state: State, answer: Answer) -> None:
    """Leave the answer on the visit, where the rule that asked will find it."""
    answer.visit.answers[answer.question.subject] = answer.event


def _decide_at_gate(state: State, answer: Answer) -> None:
    """File an approval or a refusal under the commit that the person was asked about."""
    _keep_answer(state, answer)
    question, event, candidate = answer.question, answer.event, answer.visit.candidate
    node, known = state.shape.nodes[question.node], state.evidence.of(candidate)
    if event.option in question.refusals:
        known.approval, known.land_request, known.refused = None, None, True
        state.owner.declines[question.subject or node.id] = Decline(state.position, candidate, event.by, event.note)
    elif node.id in state.shape.landing_gates and not question.subject:
        assert isinstance(node, Gate)
        if event.option == state.shape.yes(node):
            known.approval = Consent(how="gate", by=event.by, gate=node.id, candidate=question.candidate)
            _accept_concerns(state, answer)


def _finish_persons_step(state: State, answer: Answer) -> None:
    _keep_answer(state, answer)
    node = answer.visit.node
    if state.shape.can_fix(node):
        state.evidence.of(answer.visit.candidate).writer = node
        state.work.dispatched.add(node)
        state.owner.has_unheard_note = False


def _accept_concerns(state: State, answer: Answer) -> None:
    state.owner.accepted.update(concerns.concerns_of(state, answer.visit.candidate))


def accept_old_failures(state: State, answer: Answer) -> None:
    """Note which failures are accepted, and have their checks run again, which will now let them pass."""
    candidate = answer.visit.candidate
    failed = evidence.failed_required_checks(state, candidate)
    state.owner.accepted_failures += [state.evidence.checks[candidate.tree, check].id for check in failed]
    results.forget_failures(state, answer.visit)


def _overrule(state: State, answer: Answer) -> None:
    # This note and that of `_uphold` only name a finding. Notes are not masked, and a finding may quote a hidden test.
    for review, finding, _ in reviews.for_the_person(state, answer.visit):
        state.owner.overruled.append(finding)
        state.owner.notes.append(f"I have overruled {reviews.name_of(review, finding)}, so it needs no change.")
    _keep_answer(state, answer)


def _uphold(state: State, answer: Answer) -> None:
    for review, finding, _ in reviews.for_the_person(state, answer.visit):
        state.owner.notes.append(f"I have upheld {reviews.name_of(review, finding)}, so it must be mended.")
    _keep_answer(state, answer)


def _authorise(state: State, answer: Answer) -> None:
    answer.visit.authorised = True


def _settle(state: State, answer: Answer) -> None:
    answer.visit.settled = True


def _go_on_looping(state: State, answer: Answer) -> None:
    assert answer.question.loop
    state.work.loops[answer.question.loop].passes.clear()
    _keep_answer(state, answer)


def _retry_environment(state: State, answer: Answer) -> None:
    visit = answer.visit
    results.forget_failures(state, visit)
    visit.retry = visit.step is not None and isinstance(visit.step.outcome, Blocked)


def _leave_obstacle_to_writer(state: State, answer: Answer) -> None:
    state.owner.left_to_writer.add(answer.question.subject)
    _rework(state, answer)


def _retry_network(state: State, answer: Answer) -> None:
    results.forget_failures(state, answer.visit)
    answer.visit.retry = answer.visit.step is not None


def _allow_hosts(state: State, answer: Answer) -> None:
    state.owner.allowed_hosts += answer.question.hosts
    _retry_network(state, answer)


def _refuse_hosts(state: State, answer: Answer) -> None:
    hosts = answer.question.hosts
    state.owner.left_to_writer.update(f"network:{host}" for host in hosts)
    visits.object_to(state, answer.visit, Feedback(f"The person will not allow {', '.join(hosts)}", answer.event.note))


def _tell_agent(state: State, answer: Answer) -> None:
    _keep_answer(state, answer)
    answer.visit.retry = answer.event.option != "proceed"


def _allow_asked_paths(state: State, answer: Answer) -> None:
    _tell_agent(state, answer)
    visits.allow_paths(state, [*map(scope.literal, answer.question.paths)])


def _deny_asked_paths(state: State, answer: Answer) -> None:
    _tell_agent(state, answer)
    state.owner.denied.update(answer.question.paths)


def _add_round(question: Question, answer: ev.Answered) -> list[ev.Event]:
    assert question.loop
    return [ev.RoundsAdded((question.loop,), 1)]


def _raise_limit(question: Question, answer: ev.Answered) -> list[ev.Event]:
    assert question.raise_to
    return [ev.LimitsSet(question.raise_to)]


def _replace_harness(question: Question, answer: ev.Answered) -> list[ev.Event]:
    return [ev.Granted(answer.by, replacements={question.subject: answer.option})]


# What answers mean, and their commands


def _cancel_meaning(state: State, question: Question, word: str) -> str:
    if state.spec.member:
        return "end this task, and let the others go on"
    return "end the run, and keep its work on its branch"


def _gate_meaning(state: State, question: Question, word: str) -> str:
    """Say only what the graph's own word for the option might not lead a person to expect."""
    shape, is_refusal = state.shape, word in question.refusals
    gate = shape.nodes[question.node]
    if isinstance(gate, Gate) and not question.subject:
        onward = [edge.to for edge in shape.selected(gate.id, shape.options(gate)[word])]
    else:
        onward = [] if is_refusal else [shape.edges[question.subject].to]
    if final := [node for node in onward if shape.is_irreversible(node)]:
        return f"starts {', '.join(final)}, which cannot be undone"
    if is_refusal and all(isinstance(shape.nodes[node], StopNode) for node in onward):
        return "ends the run"
    return ""


def _gate_command(state: State, question: Question, word: str) -> str:
    if word == approval(state, question):
        return "approve {run} --question {question}"
    if (word,) == question.refusals[:1]:
        return 'reject {run} --question {question} -m "your reasons"'
    return ANSWER


def _raised(question: Question) -> tuple[str, float]:
    ((measure, total),) = to_builtins(question.raise_to).items()
    return measure, total


def _raise_meaning(state: State, question: Question, word: str) -> str:
    measure, total = _raised(question)
    gloss = " (starts of an agent or a check)" if measure == "dispatches" else ""
    return f"raise the budget to {limits.amount(measure, total)}{gloss}"


def _raise_command(state: State, question: Question, word: str) -> str:
    measure, total = _raised(question)
    flag = "--budget-usd " if measure == "usd" else f"--limit {measure}="
    return f"resume {{run}} {flag}{total:.10g}"


def _hosts_meaning(state: State, question: Question, word: str) -> str:
    return f"let this repository's runs reach {', '.join(question.hosts)}, and try again"


# The table

RETRY = Option("try again", _retry, "optional", "resume {run}")
REWORK = Option("send the work back to its builder", _rework, "optional", ANSWER_WITH_CHANGES)
REPLAN = Option("have a new plan made", _grant_retry, "optional", ANSWER_WITH_CHANGES, cancels=True)
CANCEL = Option(_cancel_meaning, command="cancel {run}", cancels=True)
ALLOW_PATHS = Option("let this run change those paths", _allow_changed_paths)
ALLOW_HOSTS = Option(_hosts_meaning, _allow_hosts)
ACCEPT_FAILURES = Option("let these tests fail in this repository, until they pass", accept_old_failures)
GO_ON_LOOPING = Option("let the loop go on", _go_on_looping, "optional")

# These options mean the same wherever they are offered.
COMMON = {
    "retry": RETRY,
    "afresh": Option("start it without the earlier conversation", _retry_afresh),
    "recheck": Option("run the failed checks again on the work as it stands", _recheck),
    "review": Option("have the work reviewed again as it stands", _review_again, "optional"),
    "allow": ALLOW_PATHS,
    "rework": REWORK,
    "replan": REPLAN,
    "cancel": CANCEL,
}

KINDS = {
    # The graph asks.
    "gate": QuestionKind(
        "Your decision",
        category="gate",
        other_options=Option(_gate_meaning, _decide_at_gate, command=_gate_command),
        has_graphs_options=True,
        is_yes_or_no=True,
    ),
    "step": QuestionKind(
        "Your step",
        category="decision",
        other_options=Option("", _finish_persons_step, "optional"),
        has_graphs_options=True,
        is_yes_or_no=True,
        offers_edit=True,
    ),
    "irreversible": QuestionKind(
        "Cannot be undone",
        {
            "run": Option("run the step", _authorise),
            "done": Option("it has been done: go on without running it", _settle),
        },
        is_yes_or_no=True,
    ),
    "disputed": QuestionKind(
        "Builder and critic disagree",
        {
            "overrule": Option("the builder is right: these findings block nothing", _overrule, "optional"),
            "uphold": Option("the critic is right: have the findings fixed", _uphold, "optional"),
        },
        category="decision",
    ),
    # A limit, or one of a loop's stops, is due.
    "human": QuestionKind(
        "Go on?",
        {
            "continue": replace(GO_ON_LOOPING, effect=_keep_answer),
            "stop": Option("leave the loop", _keep_answer, "optional"),
            "cancel": replace(CANCEL, effect=_keep_answer),
        },
        category="decision",
        is_yes_or_no=True,
    ),
    "max-iterations": QuestionKind(
        "Out of rounds",
        {
            "continue": Option(
                "allow one more round", note="optional", command="resume {run} --rounds 1", events=_add_round
            )
        },
    ),
    "budget": QuestionKind(
        "Out of budget", {"raise": Option(_raise_meaning, command=_raise_command, events=_raise_limit)}
    ),
    "diminishing-returns": QuestionKind("No longer improving", {"continue": GO_ON_LOOPING}),
    "evidence-invalid": QuestionKind("Unreadable evidence", {"continue": GO_ON_LOOPING}),
    # A step has gone wrong.
    "no-progress": QuestionKind("No progress"),
    "malformed": QuestionKind("No usable result"),
    "failed": QuestionKind("A step failed"),
    "scope": QuestionKind("Out of scope"),
    "conflict": QuestionKind("Conflict", offers_edit=True),
    "landing-blocked": QuestionKind("Cannot land"),
    "banned": QuestionKind(
        "Banned harness",
        other_options=Option(lambda state, question, word: f"use {word} in its place", events=_replace_harness),
    ),
    # Something outside the code is in the way.
    "environment": QuestionKind(
        "A check cannot work here",
        {
            "retry": replace(RETRY, meaning="try again, once you have fixed the cause", effect=_retry_environment),
            "rework": replace(REWORK, effect=_leave_obstacle_to_writer),
        },
    ),
    "network": QuestionKind(
        "A host was refused",
        {
            "allow": ALLOW_HOSTS,
            "retry": replace(RETRY, effect=_retry_network),
            "rework": replace(REWORK, effect=_refuse_hosts),
        },
    ),
    # All that fails had failed before the change.
    "known-failures": QuestionKind(
        "Old failures",
        {
            "accept": ACCEPT_FAILURES,
            "retry": replace(RETRY, meaning="have the builder fix them", effect=lambda state, answer: None),
        },
    ),
    # The work passes, and nobody has seen its concerns.
    "concern": QuestionKind(
        "Look before it lands", {"accept": Option("go on with the work as it is", _accept_concerns)}
    ),
}

# An agent asks these in its result.
FROM_AGENTS = {
    "question": QuestionKind(
        "An agent asks",
        {
            "reply": Option("answer it", _tell_agent, "required", f'{ANSWER} -m "your answer"'),
            "proceed": Option("go on with what it has handed in", _tell_agent),
            "cancel": replace(CANCEL, effect=_tell_agent),
        },
        category="decision",
        quotes_question=True,
    ),
    "scope": QuestionKind(
        "Out of scope",
        {
            "allow": replace(ALLOW_PATHS, effect=_allow_asked_paths),
            "deny": Option("have it do without them", _deny_asked_paths, "optional"),
            "cancel": replace(CANCEL, effect=_tell_agent),
        },
    ),
}
