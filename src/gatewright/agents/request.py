"""One dispatch of an agent, in terms that suit every harness."""

import uuid
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gatewright.graph.document import Effort, Tier


@dataclass(frozen=True, kw_only=True)
class Casting:
    """Who the agent is to be. It is known before a run starts."""

    capabilities: frozenset[str]
    isolated: bool  # a critic, which must not take instructions from the repository under review
    tier: Tier | None
    pins: Mapping[str, str]
    model: str | None
    effort: Effort | None
    skills: tuple[str, ...]
    reads_out: bool = True  # False if the prompt holds all that it may see

    def choose_model(self, harness: str, tiers: Mapping[Tier, str]) -> str | None:
        return self.model or self.pins.get(harness) or (tiers.get(self.tier) if self.tier else None)


@dataclass(frozen=True, kw_only=True)
class Request(Casting):
    prompt: str
    out: Path  # $GATEWRIGHT_OUT: readable with `reads_out`, and writable with `write-outputs` or `edit-files`
    verdicts: tuple[str, ...]
    verdict_required: bool
    budget_usd: float | None
    silence: float  # seconds
    lists_items: bool = False
    gives_score: bool = False
    remembered: bool = False  # a later dispatch may continue this conversation
    continues: str | None = None  # an earlier reply's `conversation`, which must stay as it was

    def name_conversation(self) -> str | None:
        """A new name even for one that is continued, since two branches may continue it at once."""
        return str(uuid.uuid4()) if self.remembered else None
