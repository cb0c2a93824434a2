"""Opens a run's candidate in the person's own shell or command."""

import os
import signal
import subprocess
import sys
from collections.abc import Sequence

import click

from gatewright import GatewrightError, Run


def edit_with(run: Run, command: Sequence[str] = ()) -> None:
    path = run.edit()
    if not command:
        click.echo(f"Opening a shell in {path}\nLeave it with `exit` when you are done.", err=True)
    later = f"Your changes stay in {path}. Finish with `gatewright edit {run.name} --done`, or `--discard`."
    previous = signal.signal(signal.SIGINT, lambda *_: None)  # Ctrl-C belongs to the editor
    try:
        output = None if sys.stdout.isatty() else sys.stderr  # standard output may be carrying JSON
        code = subprocess.call(command or [os.environ.get("SHELL", "/bin/sh")], cwd=path, stdout=output)
    except OSError as error:
        raise GatewrightError(f"{error.filename} could not start: {error.strerror}.", later) from error
    finally:
        signal.signal(signal.SIGINT, previous)
    # A shell exits with its last command's status, which says nothing about the edit.
    if code < 0 or (command and code != 0):
        raise GatewrightError(f"The editor exited with status {code}.", later)
    if not run.finish_edit():
        click.echo("Nothing was changed.", err=True)
