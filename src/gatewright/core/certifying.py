"""Draws up the receipt for a commit that is about to land."""

from collections import defaultdict
from collections.abc import Iterator

from msgspec.structs import replace

from gatewright.core import concerns, evidence
from gatewright.core.jobs import Candidate, Checked, RunAgent, RunCheck
from gatewright.core.receipt import PassedCheck, PassedReview, Receipt, Worker
from gatewright.core.state import State, Step


def certify(state: State, candidate: Candidate, commit: str) -> Receipt:
    dossier, graph, consent = state.dossier(candidate), state.shape.graph, state.consent(candidate)
    assert consent
    checks = [state.checks[candidate.tree, check] for check in evidence.required_checks(state, candidate)]
    return Receipt(
        receipt=1,
        run=state.spec.name,
        graph=f"{graph.id}@{graph.version}",
        target=state.spec.target,
        commit=commit,
        tree=candidate.tree,
        parent=candidate.base,
        candidates=(candidate.commit, *dossier.rebased_from),
        checks=tuple(_check(state, step) for step in checks),
        reviews=tuple(
            _review(step) for step in dossier.reviews.values() if step.reply and step.reply.verdict == "pass"
        ),
        approved=consent,
        agents=tuple(_agents(state)),
        usd=state.spent["usd"],
        estimated=state.is_estimated,
        tokens=int(state.spent["tokens"]),
        dispatches=int(state.spent["dispatches"]),
        keep=state.spec.config.keep,
        concerns=tuple(concerns.of(state, candidate)),
    )


def for_part(program: Receipt, own: Receipt | None, run: str, commit: str, tree: str, parent: str) -> Receipt:
    """For one of the commits that a program lands. `own` is what its task landed with on the program's branch."""
    if run == program.run:
        return replace(program, parent=parent, program=program)
    if own and own.commit == commit:
        return replace(own, program=program)
    # It was replayed, or its receipt is lost, so nothing is known to have passed on its tree.
    unknown = replace(program, run=run, agents=(), usd=0, estimated=True, tokens=0, dispatches=0)
    return replace(
        own or unknown,
        target=program.target,
        commit=commit,
        tree=tree,
        parent=parent,
        candidates=(),
        checks=(),
        reviews=(),
        approved=program.approved,
        program=program,
        original=own and replace(own, program=None),
    )


def _check(state: State, step: Step) -> PassedCheck:
    assert isinstance(step.job, RunCheck) and isinstance(step.outcome, Checked)
    check, tree = step.job.check, step.job.tree(step.candidate)
    return PassedCheck(command=check.command, tree=tree, flaky=step.outcome.flaky, name=evidence.name_of(state, check))


def _review(step: Step) -> PassedReview:
    assert isinstance(step.job, RunAgent)
    return PassedReview(node=step.label, candidate=step.candidate.commit, harness=step.job.harness, model=step.model)


def _agents(state: State) -> Iterator[Worker]:
    alike = defaultdict(list)
    for step in state.steps.values():
        if isinstance(step.job, RunAgent) and step.spent["dispatches"]:
            alike[state.shape.agents[step.node].role_name, step.job.harness, step.model].append(step.spent["usd"])
    for (role, harness, model), costs in alike.items():
        yield Worker(role=role, harness=harness, model=model, dispatches=len(costs), usd=round(sum(costs), 6))
