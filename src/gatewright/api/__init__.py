"""What the package exports, and the command line is built on. The engine is imported only when it is needed."""

from gatewright.api.doctoring import doctor as doctor
from gatewright.api.drawing import Drawing as Drawing, draw as draw
from gatewright.api.exporting import Exported as Exported, export as export
from gatewright.api.graphs import (
    Pattern as Pattern,
    Validation as Validation,
    graph_schema as graph_schema,
    insert_graph as insert_graph,
    list_patterns as list_patterns,
    show_pattern as show_pattern,
    validate as validate,
)
from gatewright.api.judging import (
    Advice as Advice,
    Evaluation as Evaluation,
    Judgement as Judgement,
    NoAnswer as NoAnswer,
    evaluate_judge as evaluate_judge,
    judge as judge,
)
from gatewright.api.project import (
    clean as clean,
    dry_run as dry_run,
    get as get,
    inbox as inbox,
    init as init,
    runs as runs,
    start as start,
)
from gatewright.api.receipts import check_receipt as check_receipt
from gatewright.api.run import Run as Run
from gatewright.api.views import (
    Change as Change,
    Checkup as Checkup,
    Cost as Cost,
    Explanation as Explanation,
    LogEntry as LogEntry,
    Plan as Plan,
    Question as Question,
    ReceiptCheck as ReceiptCheck,
    Replay as Replay,
    Status as Status,
)
from gatewright.engine.doctor.diagnosis import Diagnosis as Diagnosis
