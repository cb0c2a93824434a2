"""Asks a person about the hosts that the sandbox refused to a step that then failed."""

from collections.abc import Sequence

from gatewright.core import moves
from gatewright.core.events import Event
from gatewright.core.jobs import Checked
from gatewright.core.records import Feedback
from gatewright.core.reply import Reply
from gatewright.core.state import State, Visit


def refused_to_check(state: State, result: Checked) -> tuple[str, ...]:
    """Return the refused hosts, apart from those for which a person has already sent the work back."""
    refusals = (each for each in result.obstacles if each.kind == "network")
    return tuple(each.subject for each in refusals if each.key not in state.left_to_writer)


def may_have_stopped(reply: Reply) -> bool:
    """Return whether a refusal could be why a dispatch failed. One that has had answers did reach its provider."""
    if reply.ending in ("offline", "unavailable"):
        return bool(reply.refused_hosts) and not (reply.ending == "offline" and reply.usage.turns)
    return bool(reply.refused_hosts) and reply.ending == "crashed"


def describe(what: str, hosts: Sequence[str], output: str) -> str:
    headline = f"{what} failed after the sandbox refused it a connection to {', '.join(hosts)}."
    advice = "Allow only hosts that you would trust with this repository's code. Its later runs may reach them too."
    return "\n".join([moves.explain(headline, [Feedback("Its output", output)]), advice])


def ask(state: State, visit: Visit, what: str, hosts: tuple[str, ...], output: str, *more: str) -> Event:
    message = describe(what, hosts, output)
    return moves.ask(state, visit, "network", message, ["allow", "retry", *more], subject=" ".join(hosts), hosts=hosts)


def about_step(state: State, visit: Visit, what: str, hosts: tuple[str, ...], output: str) -> Event:
    """Ask, or once a person has answered, start the visit's step again."""
    return moves.repeat(visit, "blocked", 0, output) or ask(state, visit, what, hosts, output)
