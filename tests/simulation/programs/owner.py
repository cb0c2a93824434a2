"""The person behind a program. At first they decide anything. Then the troubles end, and they see it through."""

from collections import Counter

from gatewright.core import commands
from gatewright.events.config import Limits
from gatewright.programs.state import program_in
from tests.simulation import owner
from tests.simulation.promises import LIVE, require

MOST_CALM_ANSWERS = 300
ODD_ANSWERS = 6  # to a task with a generated graph, which may have no way to succeed
CALM = {"plan": "ignore", "base-red": "continue"}


class Owner:
    def __init__(self, program):
        self.program, self.rng = program, program.rng
        self.whims = self.rng.choice([0, 5, 15])  # answers, before the troubles end
        self.gives_up = self.rng.random() < 0.15
        self.answers = Counter()  # since then

    def habits(self):
        """What they may do out of the blue."""
        program, rng = self.program, self.rng

        def to_a_task(make):
            def meddle():
                task = rng.choice([*program_in(program.state).queue, *program.runs])
                program.decide(task, make(program.runs[task]))

            return meddle

        def to_the_program(make):
            return lambda: program.decide(None, make(program.runs[None]))

        def set_limits(_):
            limits = Limits(**{rng.choice(["parallel", "threads", "worktrees", "task_usd"]): rng.randint(1, 4)})
            return lambda state: commands.resume(state, owner.WHO, limits=limits, rounds=0, note="")

        def cancel_or_reopen(run):
            if run.state.ending:
                return lambda state: commands.reopen(state, owner.WHO, "No", run.repo.at_tip())
            return commands.cancel

        def steer(_):
            return lambda state: commands.steer(state, "Another way")

        for_tasks = (owner.meddle, owner.edit, owner.resume, cancel_or_reopen, steer)
        return [*map(to_a_task, for_tasks), *map(to_the_program, (owner.meddle, set_limits))]

    def attend(self):
        """The program is at rest. Returns whether they have done something about it."""
        program, rng = self.program, self.rng
        self.whims -= 1
        if program.state.ending:
            return self.whims > 0 and rng.random() < 0.6 and program.decide(None, owner.look_back(program.runs[None]))
        if self.whims < 0:
            program.trouble = 0
            if self.gives_up:
                return require(program.decide(None, commands.cancel), LIVE, "it cannot be cancelled")
        waiting = [run for run in program.runs.values() if run.state.owner.paused or run.state.owner.questions]
        shown = [run for run in waiting if not run.task or run.task in program_in(program.state).open]
        require(shown, LIVE, "it waits, and asks for nothing")
        run = rng.choice(shown)
        return require(program.decide(run.task, self._way_out(run)), LIVE, "the way out that is offered is refused")

    def _way_out(self, run):
        program = self.program
        if run.state.owner.paused:
            return owner.resume(run)
        question = self.rng.choice(list(run.state.owner.questions.values()))
        if question.code == "plan":
            program.source.is_readable = True
        if question.code == "certification" and not program.is_ancestor(question.candidate, program.branch.tip):
            program.branch.tip = question.candidate  # as the question says to
        if self.whims >= 0:
            return owner.answer(run, question)
        self.answers[run.task, "stalled" if "skip" in question.options else question.code] += 1
        require(self.answers.total() < MOST_CALM_ANSWERS, LIVE, f"answering leads nowhere: {self.answers}")
        times = sum(count for (task, _), count in self.answers.items() if task == run.task)
        if run.task and program_in(program.state).task_state(run.task).task.graph and times > ODD_ANSWERS:
            return commands.cancel
        option = CALM.get(question.code, question.options[0])
        if "skip" in question.options and self.answers[None, "stalled"] > 1:
            option, program_state = "skip", program_in(program.state)
            sound = [
                task
                for task in program_state.unfinished
                if program_state.tasks[task].status and not program_state.tasks[task].task.graph
            ]
            require(not sound, LIVE, f"trying {sound} again leads nowhere")
        return lambda state: commands.answer(
            state, option, owner.WHO, note="A note", question_id=question.id, commit=None
        )
