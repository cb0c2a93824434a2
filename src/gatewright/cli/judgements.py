"""What `judge` found, as lines of text."""

from collections.abc import Iterator, Sequence

from gatewright import Advice, Evaluation, Judgement
from gatewright.api.judging.views import Miss, Score


def answer(found: Judgement | Advice) -> Iterator[str]:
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
