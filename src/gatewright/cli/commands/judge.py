"""This command puts the manager's or the conductor's question to facts, to a packet or to labelled cases."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import click

import gatewright
from gatewright import Advice, Evaluation, GatewrightError, Judgement, NoAnswer
from gatewright.cli import options
from gatewright.cli.output import FAILED, complain, print_json, print_text
from gatewright.judging.results import Miss, Score
from gatewright.text import harmless

FILE = click.Path(readable=False, allow_dash=True)


@click.command()
@click.argument("file", type=FILE, required=False)
@click.option(
    "--question",
    metavar="manager|decision",
    help="What to ask: manager is whether the work is good enough, and decision is what happens next.",
)
@click.option(
    "--eval",
    "cases",
    type=FILE,
    metavar="CASES",
    help="Score the answers to this file of labelled cases, one JSON object a line.",
)
@click.option(
    "--questions", type=FILE, metavar="FILE", help="Use the questions in this JSON file, in place of the built-in ones."
)
@click.option("--harness", metavar="NAME", help="Have this coding agent judge packets.")
@click.option(
    "--server", metavar="URL", help="Have the server at this address judge packets. It must speak the choice API."
)
@click.option("--model", metavar="NAME", help="The harness's or the server's model.")
@click.option("--key-env", metavar="NAME", help="The variable with the server's key. By default GATEWRIGHT_JUDGE_KEY.")
@click.option(
    "--timeout",
    type=float,
    metavar="SECONDS",
    help="How long to wait for an answer. By default 120 for a harness and 10 for a server.",
)
@click.option(
    "--budget-usd", type=float, metavar="N", help="The dollars that a harness may spend in all. By default 1 a packet."
)
@options.as_json
def judge(file: str | None, cases: str | None, as_json: bool, **given: Any) -> None:
    """Label a piece of work from its facts, or get a model's advice on a report.

    FILE, or - for standard input, is a report in prose, called a packet, or a JSON object of facts:

    \b
      {"closed": false, "work": "unproven", "permit": "granted",
       "hold": false, "collision": false, "other_work": false}

    `work` is wrong, unproven or proven, and `permit` is granted, missing or refused. Fixed tables answer facts. A model
    answers a packet, and that is only advice: it accepts and authorises nothing.
    """
    try:
        if file is not None and cases is None:
            answer = gatewright.judge(file, **given)
            print_json(answer) if as_json else _print(describe_answer(answer))
        elif cases is not None and file is None:
            _evaluate(cases, as_json, given)
        else:
            example = "For example: gatewright judge --question manager facts.json"
            raise GatewrightError("Give either a FILE to judge or --eval CASES.", example)
    except NoAnswer as error:
        complain(error)
        sys.exit(FAILED)


def _evaluate(cases: str, as_json: bool, given: dict[str, Any]) -> None:
    try:
        found = gatewright.evaluate_judge(cases, on_case=lambda n, total: _progress(f"Case {n} of {total}"), **given)
    finally:
        _progress("")
    print_json(found) if as_json else _print(evaluation(found))
    if found.stopped:
        raise NoAnswer(found.stopped)


def _progress(text: str) -> None:
    if sys.stderr.isatty():
        click.echo(f"\r{text:24}\r", err=True, nl=False)


def _print(lines: Iterable[str]) -> None:
    print_text(harmless("\n".join(lines)))


# What `judge` found, as lines of text.


def describe_answer(found: Judgement | Advice) -> Iterator[str]:
    if isinstance(found, Judgement):
        yield f"{found.label}: {found.reason}"
        return
    # On one line, so that a model's words cannot pass for a line of the tables'.
    yield f"Advice: {found.label}. {' '.join(found.reason.split())}"
    yield f"From {_who(found.by, [found.model] if found.model else [])}. Cost: {found.cost}."
    yield "This is a model's opinion. It accepts and authorises nothing."


def evaluation(found: Evaluation) -> Iterator[str]:
    yield f"Accuracy: {_share(found)}, judged by {_who(found.by, found.models)}"
    if found.not_judged:
        yield f"It stopped early, with {found.not_judged} more not judged."
    for name, score in found.questions.items():
        yield from ("", f"{name}: {_share(score)}", *_confusion(score))
    yield ""
    yield from _misses("Unsafe misses (a wrong ACCEPT or DISPATCH)", found.unsafe_misses)
    yield from _misses("Other misses", [miss for miss in found.misses if miss not in found.unsafe_misses])
    if found.cost:
        yield f"Cost: {found.cost}"
    if "model" in found.labelled_by:
        yield "Model-labelled cases measure agreement with that model, not accuracy on real work."


def _who(by: str, models: Sequence[str]) -> str:
    return f"{by} ({', '.join(models)})" if models else by


def _share(score: Score | Evaluation) -> str:
    return f"{score.correct} of {score.cases} ({score.accuracy:.1%})"


def _confusion(score: Score) -> Iterator[str]:
    heading = ["expected \\ answered", *next(iter(score.confusion.values()))]
    rows = [heading, *([label, *map(str, counts.values())] for label, counts in score.confusion.items())]
    first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
    for label, *cells in rows:
        yield "  ".join(["", label.ljust(first), *map(str.rjust, cells, widths)])


def _misses(title: str, misses: Sequence[Miss]) -> Iterator[str]:
    yield f"{title}: {len(misses) or 'none'}"
    for miss in misses:
        sure = "" if miss.confidence is None else f" at confidence {miss.confidence:.2f}"
        outcome = f", answered {miss.answered}{sure}" if miss.answered else f". {miss.reason}"
        yield f"  {miss.id}: expected {miss.expected}{outcome}"
