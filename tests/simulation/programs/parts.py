"""The person's decisions about a part of a program, made as in `api/parts.py`, with marks in place of git."""

import random

from gatewright.core import commands
from gatewright.errors import GatewrightError
from gatewright.events import events as ev
from gatewright.programs import parts, relay
from gatewright.programs.state import program_in
from tests.simulation.owner import WHO


class Parts:
    def __init__(self, program, seed):
        self.program = program
        self.rng = random.Random(f"parts {seed}")  # its own, so that the other programs stay as their seeds had them
        self.turns = 4 if seed % 4 == 2 else 0

    def attend(self):
        """The program is at rest. Returns whether they have left tasks out or taken some up."""
        tasks = program_in(self.program.state).tasks
        if not (self.turns and tasks and self.rng.random() < 0.6):
            return False
        skipped = [task for task, each in tasks.items() if each.skipped]
        try:
            if skipped and self.rng.random() < 0.7:
                self._take_up(self.rng.choice(skipped))
            elif not self._leave_out(self.rng.choice([*tasks])):
                return False
        except GatewrightError:
            return False
        self.turns -= 1
        return True

    def _marks(self, tasks):
        return {mark for task in tasks for mark in self.program.promises.landed.get(task, ())}

    def _leave_out(self, task):
        program, state, repo = self.program, self.program.state, self.program.repo
        if not (tasks := parts.to_leave_out(state, [task, *parts.holding_up(program_in(state))])):
            return False
        work = state.candidate
        if marks := self._marks(tasks):
            work = repo.candidate(repo.marks_of(work.commit) - marks, work.base, conflicts=work.conflicts)
        gate = next((each.node for each in state.owner.questions.values() if each.code == "gate"), None)
        program.record(None, ev.TasksLeftOut(tasks, WHO, work, gate))
        return True

    def _take_up(self, task):
        program, state, repo = self.program, self.program.state, self.program.repo
        tasks, tip = parts.to_take_up(state, [task]), repo.at_tip()
        reopening = commands.reopen(state, WHO, "Take them up", tip) if state.ending else []
        work = tip if state.landing.landed else state.candidate
        if marks := self._marks(tasks):
            conflicts = ("both",) if self.rng.random() < 0.2 else work.conflicts
            work = repo.candidate(repo.marks_of(work.commit) | marks, work.base, conflicts=conflicts)
        for event in (*reopening, ev.TasksTakenUp(tasks, WHO, work)):
            program.record(None, event)
        for each in tasks:
            if program_in(state).tasks[each].has_failed:
                program.decide(each, lambda own: relay.revival(state, own))
