"""This module delivers one notification, as a process of its own.

What it prints is kept with the run, so it prints no URL.
"""

import os
import signal
import subprocess
import sys
import threading
import time

import msgspec

TIME_LIMIT = 60


class Notice(msgspec.Struct, frozen=True, kw_only=True):
    event: str
    run: str
    title: str
    message: str
    link: str


class Delivery(msgspec.Struct, frozen=True):
    notice: Notice
    urls: tuple[str, ...]
    command: str | None


def main() -> None:
    delivery = msgspec.json.decode(sys.stdin.buffer.read(), type=Delivery)
    # Side by side, so that one which hangs costs the others nothing.
    threads = [threading.Thread(target=_post, args=(delivery.notice, *each)) for each in enumerate(delivery.urls, 1)]
    threads += [threading.Thread(target=_run, args=(delivery.notice, delivery.command))] if delivery.command else []
    deadline = time.monotonic() + TIME_LIMIT
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join(max(0, deadline - time.monotonic()))
    if any(thread.is_alive() for thread in threads):
        _complain(delivery.notice, f"not all was delivered within {TIME_LIMIT} seconds")
        os.killpg(0, signal.SIGKILL)


def _post(notice: Notice, number: int, url: str) -> None:
    try:
        import apprise
    except ImportError:
        return _complain(notice, "Apprise is not installed")
    service = apprise.Apprise()
    # As text, so that a service which takes HTML has an agent's words escaped.
    body = f"{notice.message}\n{notice.link}"
    if not (service.add(url) and service.notify(body, notice.title, body_format=apprise.NotifyFormat.TEXT)):
        _complain(notice, f"URL {number} was not understood, or did not take it")
    return None


def _run(notice: Notice, command: str) -> None:
    told = {f"GATEWRIGHT_{key.upper()}": value for key, value in msgspec.structs.asdict(notice).items()}
    done = subprocess.run(["/bin/sh", "-c", command], input=msgspec.json.encode(notice), env=os.environ | told)
    if done.returncode:
        _complain(notice, f"the command exited with code {done.returncode}")


def _complain(notice: Notice, problem: str) -> None:
    print(f"{time.strftime('%F %T')} {notice.title}: {problem}.", file=sys.stderr, flush=True)


if __name__ == "__main__":
    main()
