"""The command line. It parses, calls the public API and prints."""

from gatewright.cli.group import Gatewright

# Each command, with the module that has it.
main = Gatewright(
    {
        "Everyday": "running.run statuses.status looking.inbox deciding.approve deciding.reject looking.diff",
        "Elsewhere": "serving.ui working.worker",
        "Guide a run": "deciding.answer deciding.resume deciding.steer deciding.edit supervising.grant "
        "deciding.pause deciding.cancel deciding.land",
        "Look back": "supervising.why looking.log looking.cost decisions.decisions exporting.export",
        "After landing": "supervising.verify supervising.reopen",
        "Graphs": "graphs.validate drawing.draw graphs.patterns",
        "Judge": "judging.judge",
        "Set up": "running.demo project.init doctoring.doctor project.clean project.completion running.drive",
    }
)
