"""One dispatch of an agent, in terms that suit every harness."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gatewright.graph.document import Effort, Tier


@dataclass(frozen=True, kw_only=True)
class Request:
    prompt: str
    out: Path  # $GATEWRIGHT_OUT: always readable, and writable with `write-outputs` or `edit-files`
    capabilities: frozenset[str]
    isolated: bool  # a critic, which must not take instructions from the repository under review
    verdicts: tuple[str, ...]
    verdict_required: bool
    tier: Tier | None
    pins: Mapping[str, str]
    model: str | None
    effort: Effort | None
    skills: tuple[str, ...]
    budget_usd: float | None
    silence: float  # seconds

    def choose_model(self, harness: str, tiers: Mapping[Tier, str]) -> str | None:
        return self.model or self.pins.get(harness) or (tiers.get(self.tier) if self.tier else None)
