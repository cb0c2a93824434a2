"""Adds up the model responses of one dispatch, and prices those that the harness does not."""

import math
import re
from collections.abc import Iterable
from contextlib import suppress

from msgspec.structs import replace

from gatewright.core.reply import KINDS, Share, Usage

CLAUDE_MODEL = re.compile(r"claude-(?P<family>[a-z]+)-(?P<major>\d+)(?:-(?P<minor>\d\d?))?")


class Meter:
    def __init__(self, provider: str | None, own_cap: float | None = None) -> None:
        """`provider` is genai-prices' name for it. `own_cap` is the dollars at which the harness stops by itself."""
        # Slow to import, so it is done before the agent starts, when no stop can be kept waiting.
        import genai_prices

        self._prices = genai_prices
        self._provider = provider
        self._own_cap = math.inf if own_cap is None else own_cap
        self._responses: dict[str, Share] = {}
        self._ours: set[str] = set()  # the responses that the harness gave no price for
        self._guessed: set[str] = set()  # those of them that are priced like another model

    @property
    def turns(self) -> int:
        return len(self._responses)

    def note(self, response: str, share: Share) -> Usage:
        """The total so far. A response may be noted several times, and its highest figures count."""
        seen = self._responses.setdefault(response, Share(share.model))
        highest = replace(seen, **{kind: max(getattr(seen, kind), getattr(share, kind)) for kind in KINDS})
        if share.usd is not None:
            self._responses[response] = replace(highest, usd=share.usd)
            self._ours.discard(response)
            self._guessed.discard(response)
        elif highest != seen:
            self._responses[response] = replace(highest, usd=self._price(response, highest))
            self._ours.add(response)
        return self.total()

    def total(self) -> Usage:
        shares = self._responses.values()
        sure = sum(share.usd or 0 for name, share in self._responses.items() if name not in self._guessed)
        # A guess may be several times too high, so it never has an agent stopped that knows its own true price.
        usd = max(sure, min(sum(share.usd or 0 for share in shares), self._own_cap))
        # A sum that lacks the main model would pass for the cost, and be far too low.
        priced = bool(shares) and next(iter(shares)).usd is not None
        return Usage(
            usd=round(usd, 12) if priced else None,
            tokens=sum(share.tokens for share in shares),
            turns=self.turns,
            estimated=priced and bool(self._ours),
            shares=by_model(shares),
        )

    def _price(self, response: str, share: Share) -> float | None:
        """A model that the bundled list lacks is priced like its newest relative, or else like the main one."""
        usage = self._prices.Usage(
            input_tokens=share.input + share.cache_read + share.cache_write,
            cache_read_tokens=share.cache_read,
            cache_write_tokens=share.cache_write,
            output_tokens=share.output,
        )
        main = next(iter(self._responses.values())).model
        for name in (share.model, _newest_relative(share.model), main, _newest_relative(main)):
            with suppress(LookupError, ValueError):
                usd = float(self._prices.calc_price(usage, name, provider_id=self._provider).total_price)
                if name != share.model:
                    self._guessed.add(response)
                return usd
        return None


def by_model(shares: Iterable[Share]) -> tuple[Share, ...]:
    totals: dict[str, Share] = {}
    for share in shares:
        total = totals.get(share.model, Share(share.model, usd=0.0))
        usd = None if share.usd is None or total.usd is None else round(total.usd + share.usd, 12)
        totals[share.model] = replace(total, usd=usd, **{k: getattr(total, k) + getattr(share, k) for k in KINDS})
    return tuple(totals.values())


def _newest_relative(model: str) -> str:
    """Only Claude's names say which models are of one family, and so of much the same price."""
    from genai_prices.data_snapshot import get_snapshot

    words = re.findall("[a-z]+", model.lower())
    listed = [
        each.id for provider in get_snapshot().providers if provider.id == "anthropic" for each in provider.models
    ]
    relatives = [match for name in listed if (match := CLAUDE_MODEL.fullmatch(name)) and match["family"] in words]
    return max(relatives, key=lambda name: (int(name["major"]), int(name["minor"] or 0)))[0] if relatives else model
