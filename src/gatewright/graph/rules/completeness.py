"""Rules for a document that is meant to be complete in itself, with nothing left to supply."""

from collections.abc import Iterator

from gatewright.graph.issues import Issue, issue
from gatewright.graph.rules.index import Index
from gatewright.graph.slots import slots_in
from gatewright.graph.wording import listed, shown

TARGETS = ("claude-code", "codex")


def no_target(index: Index) -> Iterator[Issue]:
    target = index.graph.target
    if target is None or target.harness not in TARGETS:
        yield issue(
            "E_NO_TARGET",
            f"the format has no target named {shown(target.harness)}"
            if target
            else "the graph names no target harness",
            [index.graph.id],
            f"Set target.harness to {listed(map(shown, TARGETS), 'or')}.",
        )


def no_goal(index: Index) -> Iterator[Issue]:
    if not index.graph.goal.strip():
        yield issue("E_NO_GOAL", "the graph has no goal", [index.graph.id], 'Say what is to be done in "goal".')


def is_template(index: Index) -> Iterator[Issue]:
    if index.graph.template:
        yield issue(
            "E_IS_TEMPLATE",
            "the document is a template, not a finished graph",
            [index.graph.id],
            'Fill its slots and remove the "template" block.',
        )


def unfilled_slot(index: Index) -> Iterator[Issue]:
    if index.graph.template:
        return
    parts = [part for key in ("nodes", "edges", "loops", "policies", "groups") for part in index.document.get(key, ())]
    used_by = [(part["id"], set(slots_in({"part": part}))) for part in parts]
    for key in slots_in(index.document):
        yield issue(
            "E_UNFILLED_SLOT",
            f"the slot {{{{{key}}}}} has no value",
            [name for name, keys in used_by if key in keys] or [index.graph.id],
            f"Replace it in the document, or run with --set {key}=VALUE.",
        )


def person_step_not_compiled(index: Index) -> Iterator[Issue]:
    people = [agent.id for agent in index.agents if agent.by == "person"]
    if people and not index.graph.template:
        yield issue(
            "E_PERSON_STEP_NOT_COMPILED",
            f"a person does {listed(people)}, so the format counts this document as a plan",
            people,
            'Remove "by": "person" to hand a step to an agent. A run accepts it, and waits for the person.',
        )
