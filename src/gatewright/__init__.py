"""Gatewright runs coding agents through loops of building, checking, reviewing and approval that code enforces.

The names in `__all__` are the public API. Every other module may change from one release to the next.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gatewright.errors import GatewrightError

if TYPE_CHECKING:
    from gatewright.api import (
        Advice,
        Change,
        Checkup,
        Cost,
        Diagnosis,
        Drawing,
        Evaluation,
        Explanation,
        Exported,
        Judgement,
        LogEntry,
        NoAnswer,
        Pattern,
        Plan,
        Question,
        ReceiptCheck,
        Replay,
        Run,
        Status,
        Validation,
        check_receipt,
        clean,
        doctor,
        draw,
        dry_run,
        evaluate_judge,
        export,
        get,
        graph_schema,
        inbox,
        init,
        insert_graph,
        judge,
        list_patterns,
        runs,
        show_pattern,
        start,
        validate,
    )
else:

    def __getattr__(name: str) -> object:
        # On demand, because each landing starts a process that imports this package and needs none of them.
        if name in __all__:
            return getattr(import_module("gatewright.api"), name)
        raise AttributeError(f"module 'gatewright' has no attribute {name!r}")


__all__ = [
    "Advice",
    "Change",
    "Checkup",
    "Cost",
    "Diagnosis",
    "Drawing",
    "Evaluation",
    "Explanation",
    "Exported",
    "GatewrightError",
    "Judgement",
    "LogEntry",
    "NoAnswer",
    "Pattern",
    "Plan",
    "Question",
    "ReceiptCheck",
    "Replay",
    "Run",
    "Status",
    "Validation",
    "check_receipt",
    "clean",
    "doctor",
    "draw",
    "dry_run",
    "evaluate_judge",
    "export",
    "get",
    "graph_schema",
    "inbox",
    "init",
    "insert_graph",
    "judge",
    "list_patterns",
    "runs",
    "show_pattern",
    "start",
    "validate",
]
