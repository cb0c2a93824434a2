"""What the package exports, and the command line is built on. The engine is imported only when it is needed."""

from gatewright.api.project import (
    clean as clean,
    get as get,
    inbox as inbox,
    init as init,
    runs as runs,
    start as start,
)
from gatewright.api.run import Run as Run
from gatewright.api.views import (
    Change as Change,
    Cost as Cost,
    LogEntry as LogEntry,
    Plan as Plan,
    Question as Question,
    Status as Status,
)
