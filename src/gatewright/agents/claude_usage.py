"""What Claude Code has spent: our own count while it works, and its figures once it gives them."""

import math
import re
from contextlib import suppress
from dataclasses import dataclass, field

from gatewright.agents.result import Json, count, figure
from gatewright.core.reply import Usage

KINDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
TOTALS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")
MODEL_NAME = re.compile(r"claude-(?P<family>[a-z]+)-(?P<major>\d+)(?:-(?P<minor>\d\d?))?")


@dataclass
class _Response:
    model: str
    tokens: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    usd: float | None = None
    guessed: bool = False  # priced like another model


class Meter:
    def __init__(self, budget_usd: float | None, resumed: bool) -> None:
        # Slow to import, so it is done before the agent starts, when no stop can be kept waiting.
        import genai_prices
        from genai_prices.data_snapshot import get_snapshot

        self._prices = genai_prices
        models = [model.id for each in get_snapshot().providers if each.id == "anthropic" for model in each.models]
        self._listed = [match for model in models if (match := MODEL_NAME.fullmatch(model))]
        self._budget_usd = math.inf if budget_usd is None else budget_usd
        self._responses: dict[str, _Response] = {}
        self._resumed = resumed
        self._since_resuming: list[Json] = []

    def note(self, message_id: str, model: str, usage: Json) -> Usage:
        """A response is reported several times, and some of the reports repeat its opening figures."""
        response = self._responses.setdefault(message_id, _Response(model))
        tokens = {kind: max(seen, count(usage.get(kind))) for kind, seen in response.tokens.items()}
        if tokens != response.tokens:
            response.tokens = tokens
            self._price(response)
        return self._estimate()

    def settle(self, result: Json) -> Usage:
        """The result's `usage` leaves out sub-agents, and `num_turns` is not a count of requests."""
        live = self._estimate()
        usd, models = self._reported(result)
        tokens = sum(count(model.get(kind)) for model in models for kind in TOTALS)
        if usd is None or (live.tokens and not tokens):
            return live
        return Usage(round(usd, 12), tokens, live.turns)

    def _reported(self, result: Json) -> tuple[float | None, list[Json]]:
        """The totals of a resumed conversation include what earlier dispatches were charged."""
        if not self._resumed:
            return figure(result.get("total_cost_usd")), list(result.get("modelUsage", {}).values())
        self._since_resuming += (result.get("model_usage_since_last_result") or {}).values()
        costs = [figure(model.get("costUSD")) for model in self._since_resuming]
        return None if None in costs else sum(filter(None, costs), 0.0), self._since_resuming

    def _estimate(self) -> Usage:
        responses = self._responses.values()
        listed = sum(response.usd or 0 for response in responses if not response.guessed)
        # A guess may be several times too high, so it never passes the budget, which would have the agent stopped.
        # The CLI knows the true price, and stops there by itself.
        usd = max(listed, min(sum(response.usd or 0 for response in responses), self._budget_usd))
        # A sum that lacks the main model would pass for the cost, and be far too low.
        priced = bool(responses) and next(iter(responses)).usd is not None
        return Usage(
            usd=round(usd, 12) if priced else None,
            tokens=sum(sum(response.tokens.values()) for response in responses),
            turns=len(responses),
            estimated=priced,
        )

    def _price(self, response: _Response) -> None:
        """A model that the bundled price list lacks is priced like its newest relative, or else like the main one."""
        fresh, read, written, output = (response.tokens[kind] for kind in KINDS)
        usage = self._prices.Usage(
            input_tokens=fresh + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=output,
        )
        main = next(iter(self._responses.values())).model
        for name in (response.model, self._newest_relative(response.model), main, self._newest_relative(main)):
            with suppress(LookupError, ValueError):
                response.usd = float(self._prices.calc_price(usage, name, provider_id="anthropic").total_price)
                response.guessed = name != response.model
                return

    def _newest_relative(self, model: str) -> str:
        words = re.findall("[a-z]+", model.lower())
        relatives = [match for match in self._listed if match["family"] in words]
        return max(relatives, key=_version)[0] if relatives else model


def _version(name: re.Match[str]) -> tuple[int, int]:
    return int(name["major"]), int(name["minor"] or 0)
