"""Gatewright runs coding agents through loops of building, checking, reviewing and approval that code enforces.

The names in `__all__` are the public API. Every other module may change from one release to the next.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gatewright.errors import GatewrightError

if TYPE_CHECKING:
    from gatewright.api.graphs import (
        Drawing,
        Pattern,
        Validation,
        draw,
        graph_schema,
        insert_graph,
        list_patterns,
        show_pattern,
        validate,
    )
    from gatewright.api.project import bill, clean, doctor, dry_run, get, inbox, init, runs, start
    from gatewright.api.reviewing import review
    from gatewright.api.run import Run
    from gatewright.checkup.diagnosis import Checkup, Diagnosis
    from gatewright.exporting.folder import Exported, export
    from gatewright.judging import Advice, Evaluation, Judgement, NoAnswer, evaluate_judge, judge
    from gatewright.views.receipts import check_receipt
    from gatewright.views.run_index import RunIndex
    from gatewright.views.summaries import Summary
    from gatewright.views.types import (
        Bill,
        Change,
        Cost,
        Explanation,
        LogEntry,
        Plan,
        Question,
        ReceiptCheck,
        Replay,
        Status,
    )
else:
    _MODULES = {
        "api.graphs": "Drawing Pattern Validation draw graph_schema insert_graph list_patterns show_pattern validate",
        "api.project": "bill clean doctor dry_run get inbox init runs start",
        "api.reviewing": "review",
        "api.run": "Run",
        "checkup.diagnosis": "Checkup Diagnosis",
        "exporting.folder": "Exported export",
        "judging": "Advice Evaluation Judgement NoAnswer evaluate_judge judge",
        "views.receipts": "check_receipt",
        "views.run_index": "RunIndex",
        "views.summaries": "Summary",
        "views.types": "Bill Change Cost Explanation LogEntry Plan Question ReceiptCheck Replay Status",
    }

    def __getattr__(name: str) -> object:
        # On demand, since most of a short command's time goes on imports.
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"gatewright.{module}"), name)
        raise AttributeError(f"module 'gatewright' has no attribute {name!r}")


__all__ = [
    "Advice",
    "Bill",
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
    "RunIndex",
    "Status",
    "Summary",
    "Validation",
    "bill",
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
    "review",
    "runs",
    "show_pattern",
    "start",
    "validate",
]
