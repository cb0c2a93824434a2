"""`gatewright doctor`."""

import sys
from collections import Counter

import click

import gatewright
from gatewright import Diagnosis
from gatewright.cli import options
from gatewright.cli.output import FAILED, harmless, print_json, print_text

COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@options.as_json
def doctor(as_json: bool) -> None:
    """Check git, the harnesses and the sandbox, and try `setup` and `test`.

    It calls no model. It exits 1 if anything failed.
    """
    if as_json:
        print_json(checkup := gatewright.doctor())
    else:
        checkup = gatewright.doctor(watch=_show, on_command=lambda command: _row(" " * 7, "", f"Running `{command}`"))
        counts = Counter(diagnosis.result for diagnosis in checkup.diagnoses)
        warnings = f"{counts['warning']} warning{'s' * (counts['warning'] != 1)}"
        print_text(f"\n{counts['ok']} ok, {warnings}, {counts['failed']} failed.")
    sys.exit(0 if checkup.ok else FAILED)


def _show(diagnosis: Diagnosis) -> None:
    output = [f"| {line}" for line in diagnosis.output.splitlines()]
    text = "\n".join(filter(None, [diagnosis.message, *output, diagnosis.remedy]))
    _row(click.style(f"{diagnosis.result:7}", fg=COLOURS[diagnosis.result]), diagnosis.subject, text)


def _row(result: str, subject: str, text: str) -> None:
    print_text(f"{result}  {harmless(subject):16}  " + harmless(text).replace("\n", "\n" + " " * 27))
