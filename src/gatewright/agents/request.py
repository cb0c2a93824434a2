"""One dispatch of an agent, in terms that suit every harness."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from gatewright.core.program.teams import Allowance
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
    remembered: bool = False  # a `shared` edge may continue this conversation
    ephemeral: bool = False  # nothing ever will, so it need not be saved
    continues: str | None = None  # an earlier reply's `conversation`, which must stay as it was
    wants_sandbox: bool = False  # the user has not turned the sandbox off, so use the harness's own where ours is not
    helpers: Allowance | None = None  # None outside a task, where nothing limits them
