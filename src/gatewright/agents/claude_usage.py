"""What Claude Code has spent: our own count while it works, and its figures once it gives them."""

from dataclasses import dataclass, field

from gatewright.agents.result import Json, count, figure
from gatewright.core.reply import Usage

KINDS = ("input_tokens", "cache_read_input_tokens", "cache_creation_input_tokens", "output_tokens")
TOTALS = ("inputTokens", "cacheReadInputTokens", "cacheCreationInputTokens", "outputTokens")


@dataclass
class _Response:
    model: str
    tokens: dict[str, int] = field(default_factory=lambda: dict.fromkeys(KINDS, 0))
    usd: float | None = None


class Meter:
    def __init__(self) -> None:
        # Slow to import, so it is done before the agent starts, when no stop can be kept waiting.
        import genai_prices

        self._prices = genai_prices
        self._responses: dict[str, _Response] = {}

    def note(self, message_id: str, model: str, usage: Json) -> Usage:
        """A response is reported several times, and some of the reports repeat its opening figures."""
        response = self._responses.setdefault(message_id, _Response(model))
        tokens = {kind: max(seen, count(usage.get(kind))) for kind, seen in response.tokens.items()}
        if tokens != response.tokens:
            response.tokens = tokens
            response.usd = self._price(response.model, tokens)
        return self._estimate()

    def settle(self, result: Json) -> Usage:
        """The result's `usage` leaves out sub-agents, and `num_turns` is not a count of requests."""
        live = self._estimate()
        tokens = sum(count(model.get(kind)) for model in result.get("modelUsage", {}).values() for kind in TOTALS)
        usd = figure(result.get("total_cost_usd"))
        if usd is None or (live.tokens and not tokens):
            return live
        return Usage(round(usd, 12), tokens, live.turns)

    def _estimate(self) -> Usage:
        responses = self._responses.values()
        prices = [response.usd for response in responses if response.usd is not None]
        # A sum that lacks the main model would pass for the cost, and be far too low.
        priced = bool(prices) and next(iter(responses)).usd is not None
        return Usage(
            usd=round(sum(prices), 12) if priced else None,
            tokens=sum(sum(response.tokens.values()) for response in responses),
            turns=len(responses),
            estimated=priced,
        )

    def _price(self, model: str, tokens: dict[str, int]) -> float | None:
        """A model that the bundled price list lacks is priced like the main one."""
        fresh, read, written, output = (tokens[kind] for kind in KINDS)
        usage = self._prices.Usage(
            input_tokens=fresh + read + written,
            cache_read_tokens=read,
            cache_write_tokens=written,
            output_tokens=output,
        )
        for name in (model, next(iter(self._responses.values())).model):
            try:
                return float(self._prices.calc_price(usage, name, provider_id="anthropic").total_price)
            except (LookupError, ValueError):
                continue
        return None
