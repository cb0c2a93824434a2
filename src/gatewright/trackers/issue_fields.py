"""What an issue asks for: its goal, and the settings in its metadata."""

from collections.abc import Iterator
from typing import Any

from gatewright.trackers.issues import Issue
from gatewright.trackers.settings import Settings
from gatewright.trackers.spelling import respelt

# Quality gates mix commands with prose, so they are told to the agents and never run.
PHASE_HEADINGS = {
    "outcome": "Outcome",
    "scope_boundary": "Scope",
    "settled_decisions": "Settled decisions",
    "acceptance_evidence": "Evidence of acceptance",
    "quality_gates": "Quality gates",
}


def goal_of(issue: Issue) -> str:
    """Nothing in it changes as the work goes on, since a landed task must keep its definition."""
    headed = (f"{heading}:\n{text.strip()}" for heading, text in _sections(issue) if text.strip())
    return "\n\n".join(filter(None, (issue.title.strip(), issue.description.strip(), *headed))) or issue.id


def _sections(issue: Issue) -> Iterator[tuple[str, str]]:
    yield "Design", issue.design
    yield "Acceptance criteria", issue.acceptance_criteria
    yield "Specification", issue.spec_id
    phase = _table(_table(issue.metadata).get("dirtyloop_phase"))
    for key, heading in PHASE_HEADINGS.items():
        if isinstance(value := phase.get(key), str):
            yield heading, value
        elif isinstance(value, list):
            yield heading, "\n".join(f"- {item}" for item in value if isinstance(item, str))


def written_settings(issue: Issue) -> Any:
    """`metadata.gatewright`, over the keys that other tools use for the same things. It has yet to be checked."""
    metadata = _table(issue.metadata)
    team = metadata.get("teamPolicy")
    if isinstance(team, dict):
        team = {"mode" if key == "kind" else key: value for key, value in team.items()}
    checks = metadata.get("admissionChecks")
    if isinstance(checks, list):
        checks = [check for check in checks if isinstance(check, str)]
    others = {
        "paths": metadata.get("declaredPaths") or None,
        "checks": checks if checks and isinstance(checks, str | list) else None,
        "team": team,
    }
    own = respelt(metadata.get("gatewright") or {}, Settings)
    return respelt(others, Settings) | own if isinstance(own, dict) else own


def _table(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}
