"""A `Decider` records a person's decisions about one run, each in a single transaction.

In a program, a decision may be for any of several runs, and the program has to hear of what its tasks are told.
"""

from collections.abc import Callable

from gatewright.core.state import State
from gatewright.engine.group import RunGroup, TaskId
from gatewright.errors import GatewrightError
from gatewright.events.events import Command, Event, Refused, Reported
from gatewright.isolation.person import require_person
from gatewright.programs import commands, relay
from gatewright.programs.commands import Decisions, Runs
from gatewright.programs.state import the_program
from gatewright.views.status import open_tasks

ForOneRun = Callable[[State], list[Event]]
ForSeveralRuns = Callable[[State, Runs], Decisions]  # from the head's state, and those of the runs that it may be for


class Decider:
    def __init__(self, group: RunGroup, task: TaskId) -> None:
        self._group = group
        self._task = task

    def record(self, decide: ForOneRun) -> None:
        self.record_for_several(self.for_this_run(decide))

    def for_this_run(self, decide: ForOneRun) -> ForSeveralRuns:
        return lambda _, runs: [(self._task, decide(runs[self._task]))]

    def record_for_several(self, decide: ForSeveralRuns) -> None:
        group = self._group
        require_person(group.store.repo)
        with group.writing() as head:
            runs = {self._task: group.state(self._task)}
            runs.update(open_tasks(group, runs[self._task]).items())
            for task, events in list(decide(head, runs)):
                for event in events:
                    group.append(task, event)
                if task and events:
                    # It reports even if it stands as it did, so that the program's log has the decision at once.
                    own = group.state(task)
                    unchanged = Reported(task, own.position, the_program(head).status(task))
                    group.append(None, relay.news_of(head, task, own) or unchanged)

    def record_command(self, command: Command, decide: ForSeveralRuns) -> None:
        """Record a decision. If a program refuses it, record the refusal for its decision log, and then raise."""
        refusals: list[GatewrightError] = []

        def decide_or_refuse(head: State, runs: Runs) -> Decisions:
            try:
                return list(decide(head, runs))
            except GatewrightError as error:
                refusals.append(error)
                return [(None, [Refused(command, error.message)])] if runs[self._task].lead else []

        self.record_for_several(decide_or_refuse)
        if refusals:
            raise refusals[0]

    def record_answer(self, question: str | None, decide: Callable[[State, str | None], list[Event]]) -> None:
        """Record an answer with the run that has the question. `decide` gets that run's own id for it."""

        def decide_for_asker(_: State, runs: Runs) -> Decisions:
            task, own_id = commands.addressee(runs, question)
            return [(task, decide(runs[task], own_id))]

        self.record_for_several(decide_for_asker)

    def record_revival(self, decide: ForOneRun) -> None:
        """Record a decision that has an ended run go on. That is refused for a task that its program would not run."""

        def decide_if_it_can_run(head: State, runs: Runs) -> Decisions:
            events = decide(runs[self._task])
            if events:
                commands.require_running_tasks(head, self._task)
            return [(self._task, events)]

        self.record_for_several(decide_if_it_can_run)
