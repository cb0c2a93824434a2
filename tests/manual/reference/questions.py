"""These sections list every question and its answers, from the `QuestionKind` tables.

The tables do not say when a question is asked, nor which of the common answers its rule offers. So that is written
here, and a question that lacks it stops the generator.
"""

from gatewright.core.questions import COMMON, FROM_AGENTS, KINDS
from gatewright.forges.pull_request import PullRequestLanding
from gatewright.programs.lead import ProgramLead
from tests.manual.reference.markdown import sentence, table

OF_A_RUN = {
    "gate": ("The work has reached a gate, or an edge that needs approval. See reviews.md#the-gate.", ""),
    "step": ("A step of the graph is yours to do. See graphs.md#people.", ""),
    "irreversible": ("A step that cannot be undone has no yes for this attempt. See graphs.md#irreversible-steps.", ""),
    "disputed": ("A writer has twice disputed a finding. See reviews.md#how-a-review-converges.", ""),
    "human": ("A loop's `human` stop is due. See graphs.md#loops-and-stops.", ""),
    "max-iterations": ("A loop has used its rounds. See runs.md#limits-and-budgets.", ""),
    "budget": ("A budget has no room. See runs.md#limits-and-budgets.", ""),
    "diminishing-returns": ("A loop's rounds no longer improve the work. See graphs.md#loops-and-stops.", ""),
    "evidence-invalid": ("A critic keeps saying that it cannot use its evidence. See graphs.md#loops-and-stops.", ""),
    "no-progress": ("A builder keeps handing in work that had come back.", "retry recheck review"),
    "malformed": ("An agent's verdict or report is still missing or unusable.", "retry rework"),
    "failed": ("A step keeps failing or cannot start. See harnesses.md#failures.", "retry rework afresh"),
    "scope": ("A change stays out of scope. See git.md#scope.", "allow retry"),
    "conflict": ("A merge conflict is not resolved. You can also resolve it with `edit`.", "retry rework"),
    "landing-blocked": ("Something is in the way of landing. See git.md#landing.", "retry rework"),
    "banned": ("A step needs a harness that is banned. See harnesses.md#banning-a-harness.", ""),
    "environment": ("A check or `setup` cannot work, on the base either. See checks.md#when-a-check-cannot-work.", ""),
    "network": ("A step failed after the sandbox refused it a host. See sandbox.md#the-network.", ""),
    "known-failures": ("All that fails is tests that failed before the change. See tests.md#old-failures.", ""),
    "concern": ("Work would land with a concern that nobody has seen. See checks.md#concerns.", "rework"),
    "pull-request": ("The run's pull request is open, or needs a decision. See github.md#following-it.", ""),
}
OF_AN_AGENT = {
    "question": ("An agent has asked you something. See supervision.md#when-an-agent-asks.", "rework"),
    "scope": ("An agent has asked to change paths that are barred to it. See supervision.md#when-an-agent-asks.", ""),
}
OF_A_PROGRAM = {
    "base-red": ("`test` or a named check fails before the first task, and no results by test say why.", ""),
    "known-failures": ("Some tests fail before the first task. See tests.md#old-failures.", ""),
    "environment": ("A check or `setup` cannot work, before the first task.", ""),
    "network": ("A check failed before the first task, after the sandbox refused it a host.", ""),
    "certification": ("The repository, the branch or Gatewright has changed. See programs.md#certification.", ""),
    "plan": ("A change to the tasks is refused, or their tracker fails. See programs.md#a-source-that-changes.", ""),
    "failed": ("The tasks that are left have ended, are held, or need such a task. See programs.md#scheduling.", ""),
}
# A run words these answers from its own state, such as the new total or the hosts.
WORDED_BY_THE_RUN = {
    ("budget", "raise"): "raise the budget, to double it or more",
    ("network", "allow"): "let this repository's runs reach those hosts, and try again",
}
OTHER_ANSWERS = {
    "gate": ("The gate's options, by default `approve` and `reject`", "Take the edges for that answer"),
    "step": ("`done`, or the step's verdicts", "Go on with that result"),
    "banned": ("The name of another harness", "Use it in place of the banned one"),
}
NOTES = {"none": "", "optional": "Optional", "expected": "Expected", "required": "Required"}


def blocks():
    groups = [
        ("", KINDS | PullRequestLanding.question_kinds, OF_A_RUN),
        (", from an agent", FROM_AGENTS, OF_AN_AGENT),
        (", of a program", ProgramLead.question_kinds, OF_A_PROGRAM),
    ]
    sections = []
    for suffix, kinds, occasions in groups:
        assert not (odd := kinds.keys() ^ occasions.keys()), f"Add or remove {odd} in {__file__}."
        sections += [_section(code, suffix, kind, *occasions[code]) for code, kind in kinds.items()]
    return {"questions": "\n\n".join(sections)}


def _section(code, suffix, kind, occasion, common):
    options = {**kind.options, **{word: COMMON[word] for word in common.split()}}
    rows = [
        (f"`{word}`", sentence(_meaning(code, word, option)), NOTES[option.note])
        for word, option in options.items()
        if word != "cancel" or isinstance(option.meaning, str)  # the page explains the usual `cancel` once
    ]
    if kind.other_options:
        rows.append((*OTHER_ANSWERS[code], NOTES[kind.other_options.note]))
    text = f"**{kind.title}**: {sentence(occasion)}"
    return "\n\n".join([f"### `{code}`{suffix}", text, table(["Answer", "Effect", "Note with `-m`"], rows)])


def _meaning(code, word, option):
    return option.meaning if isinstance(option.meaning, str) else WORDED_BY_THE_RUN[code, word]
