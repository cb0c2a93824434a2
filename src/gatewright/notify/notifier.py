"""This module tells a person that a run needs them, or has ended. Nothing that goes wrong here reaches the run."""

import os
import re
import subprocess
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import Path
from urllib.parse import quote

import msgspec

from gatewright.core.limits import amount
from gatewright.core.state import State
from gatewright.engine.driver import Listener
from gatewright.engine.store import RunStore
from gatewright.errors import GatewrightError
from gatewright.events.config import Notify
from gatewright.events.events import Asked, Ended, Event
from gatewright.events.records import Question, Spec
from gatewright.inputs.config_file import read_config
from gatewright.notify.sender import Delivery, Notice
from gatewright.text import neutralised, shorten

LONGEST = 1_000  # characters of a message, which has to fit a phone's screen
PATIENCE = 3.0  # an engine that is about to exit waits this long, since a container may end with it
URLS = "GATEWRIGHT_NOTIFY"
COMMAND = "GATEWRIGHT_NOTIFY_COMMAND"  # in place of the file's, even if it is empty


class Notifier(Listener):
    def __init__(self, store: RunStore) -> None:
        self._store = store
        self._senders: list[threading.Thread] = []

    def announce(self, state: State, event: Event) -> None:
        name = state.spec.name
        match event:
            case Asked(question) if _is_news(state, question):
                self._send(state.spec, "question", f"{name} needs you", question.message)
            case Ended(outcome, reason) if not state.spec.member:  # a task's end is its program's affair
                spent = f"Spent: {'~' * state.is_estimated}{amount('usd', state.ledger.spent['usd'])}"
                title = f"{name} {'was' if outcome == 'cancelled' else 'has'} {outcome}"
                self._send(state.spec, outcome, title, reason, spent)

    def announce_failure(self, spec: Spec, error: Exception) -> None:
        self._send(spec, "interrupted", f"{spec.name} has stopped, and needs you", str(error))

    def wait(self) -> None:
        deadline = time.monotonic() + PATIENCE
        for sender in self._senders:
            sender.join(max(0, deadline - time.monotonic()))

    def _send(self, spec: Spec, kind: str, title: str, *lines: str) -> None:
        name, checkout = spec.name, Path(spec.checkout)
        with suppress(GatewrightError, OSError):
            # As the file is now. A run stores none of it, since such URLs are secrets.
            settings = read_config(checkout).notify
            command = os.environ.get(COMMAND, settings.command)
            if not ((urls := _urls(settings)) or command):
                return
            message = shorten(neutralised("\n".join(lines)), LONGEST)
            link = f"{settings.link.rstrip('/')}/runs/{quote(name)}"
            notice = Notice(event=kind, run=name, title=f"{checkout.name}: {title}", message=message, link=link)
            self._dispatch(Delivery(notice, urls, command), checkout, self._store.folder(name) / "notify.log")

    def _dispatch(self, delivery: Delivery, checkout: Path, log: Path) -> None:
        """Send a notification in a process of its own, which can neither hold the engine up nor be cut short by its
        exit.
        """
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("ab") as output:
            process = subprocess.Popen(
                [sys.executable, "-P", "-m", "gatewright.notify.sender"],
                cwd=checkout,
                stdin=subprocess.PIPE,
                stdout=output,
                stderr=output,
                start_new_session=True,
            )
        sender = threading.Thread(target=process.communicate, args=(msgspec.json.encode(delivery),), daemon=True)
        self._senders = [*filter(threading.Thread.is_alive, self._senders), sender]
        sender.start()


def _is_news(state: State, question: Question) -> bool:
    return question.id in state.owner.questions and not state.owner.asked[question.id].is_repeat


def warnings(settings: Notify) -> Iterator[str]:
    """Yield what is wrong with the settings, so that a person learns it before the run and not in the morning."""
    for name in re.findall(r"\$\{(\w+)\}", " ".join(settings.urls)):
        if name not in os.environ:
            yield f"${{{name}}} is not set, and one of the `urls` under [notify] needs it."
    if not (urls := _urls(settings)):
        return
    if not find_spec("apprise"):
        yield "Notifications by URL need Apprise, so none will be sent. Install Gatewright with its extra `notify`."
        return
    import apprise

    for number, url in enumerate(urls, 1):
        if not apprise.Apprise().add(url):
            yield f"Apprise does not understand notification URL {number}, so nothing will be sent to it."


def _urls(settings: Notify) -> tuple[str, ...]:
    return (*map(os.path.expandvars, settings.urls), *os.environ.get(URLS, "").split())
