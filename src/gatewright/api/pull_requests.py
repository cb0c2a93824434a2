"""Puts a run's pull request into words."""

from gatewright.api import views
from gatewright.core import jobs
from gatewright.core.records import Question
from gatewright.core.state import State

DOING = {
    jobs.Publish: "publishing the pull request",
    jobs.Follow: "looking at the pull request",
    jobs.Adopt: "adopting what others have pushed",
}
MEANINGS = {
    "retry": "look at it again",
    "adopt": "take their commits into the work, which then replaces them",
    "another": "open another pull request",
    "done": "end the run with what was merged",
    "cancel": "end the run, and leave the pull request as it is",
}


def view(state: State) -> views.PullRequest | None:
    if not (state.trail and (seen := state.trail.seen)):
        return None
    return views.PullRequest(number=seen.number, url=seen.url, state=seen.state, head=seen.head)


def meaning(question: Question, option: str) -> str | None:
    return MEANINGS.get(option) if question.code == "pull-request" else None


def told(outcome: jobs.Seen | jobs.Adopted) -> tuple[views.Tone, str]:
    if isinstance(outcome, jobs.Adopted):
        return "note", f"adopted what others had pushed, up to {outcome.head[:10]}"
    if not (seen := outcome.sighting):
        return "note", "there is no pull request yet"
    if outcome.pushed:
        return "good", f"published {seen.head[:10]} as {seen.url}"
    faults = [*dict.fromkeys(each.title for each in seen.objections), *["It conflicts with its base"] * seen.conflicts]
    return "bad" if faults else "note", "\n".join([f"pull request #{seen.number} is {seen.state}", *faults])
