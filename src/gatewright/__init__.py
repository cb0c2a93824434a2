"""Gatewright runs coding agents through loops of building, checking, reviewing and approval that code enforces.

The names in `__all__` are the public API. Every other module may change from one release to the next.
"""

from importlib import import_module
from typing import TYPE_CHECKING

from gatewright.errors import GatewrightError

if TYPE_CHECKING:
    from gatewright.api.doctoring import doctor
    from gatewright.api.drawing import Drawing, draw
    from gatewright.api.exporting import Exported, export
    from gatewright.api.graphs import (
        Pattern,
        Validation,
        graph_schema,
        insert_graph,
        list_patterns,
        show_pattern,
        validate,
    )
    from gatewright.api.judging import Advice, Evaluation, Judgement, NoAnswer, evaluate_judge, judge
    from gatewright.api.project import clean, dry_run, get, inbox, init, runs, start
    from gatewright.api.receipts import check_receipt
    from gatewright.api.run import Run
    from gatewright.api.views import (
        Change,
        Checkup,
        Cost,
        Explanation,
        LogEntry,
        Plan,
        Question,
        ReceiptCheck,
        Replay,
        Status,
    )
    from gatewright.engine.doctor.diagnosis import Diagnosis
else:
    _MODULES = {
        "api.doctoring": "doctor",
        "api.drawing": "Drawing draw",
        "api.exporting": "Exported export",
        "api.graphs": "Pattern Validation graph_schema insert_graph list_patterns show_pattern validate",
        "api.judging": "Advice Evaluation Judgement NoAnswer evaluate_judge judge",
        "api.project": "clean dry_run get inbox init runs start",
        "api.receipts": "check_receipt",
        "api.run": "Run",
        "api.views": "Change Checkup Cost Explanation LogEntry Plan Question ReceiptCheck Replay Status",
        "engine.doctor.diagnosis": "Diagnosis",
    }

    def __getattr__(name: str) -> object:
        # On demand, since most of a short command's time goes on imports.
        for module, names in _MODULES.items():
            if name in names.split():
                return getattr(import_module(f"gatewright.{module}"), name)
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
