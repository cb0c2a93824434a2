"""One run of three rounds, played again and again with a kill or a full disk at another point each time.

The tests fail in the first round, and the critic in the second, with a report. The third reaches the gate. Then the
target moves, the gate is approved, and the work lands on the branch that is checked out.
"""

import os
import shutil
import signal
from collections import Counter
from dataclasses import dataclass

import gatewright
from gatewright.events.events import Repeated, Replied, StepFinished, StepStarted
from gatewright.events.jobs import Checked, RunAgent
from tests.crashes.disks import small_disk
from tests.crashes.outcome import assert_landed_cleanly, assert_stopped_for_space, events_of
from tests.support.git import commit
from tests.support.project import Project

FILLERS = {"repo": "repo/.git/filler", "workspaces": "workspaces/filler"}
RUN, APPROVE, RESUME = ["run", "Make the value good", "--name", "fix"], ["approve", "fix"], ["resume", "fix"]
ONLY = os.environ.get("KILL_AT", "")  # keeps to the points with this in their names
PRICE = 0.25
STARTS = f'echo "$GATEWRIGHT_NODE $GATEWRIGHT_ROUND" >> "$STAGE/starts"; usage {PRICE}\n'
BUILDER = """
case $GATEWRIGHT_ROUND in
  0) echo worse > value.txt; rm -f old.txt ;;
  1) echo good > value.txt; mkdir -p new; echo added > new/file.txt ;;
  *) cp "$GATEWRIGHT_OUT/REVIEW.md" answered.txt ;;
esac
"""
# Points have the same names in every play only if the base's check always ends before the builder beside it.
AFTER_THE_BASES_CHECK = """
while grep -q run-started '{trace}' && ! grep -q 'after journal step-finished #1 by step 2$' '{trace}'
do sleep 0.01; done
"""
CRITIC = "if [ -e answered.txt ]; then verdict pass; else report REVIEW.md 'Answer this'; verdict fail; fi"


@dataclass(frozen=True)
class Kill:
    command: str
    point: str
    spares_engine: bool = False

    def __str__(self):
        return f"{self.command}: {self.point}{', sparing the engine' * self.spares_engine}"


class Sweep:
    """Plays the run once unkilled, to find its points and what it should come to."""

    def __init__(self, folder, launcher):
        self._folder, self._launcher = folder, launcher
        self._live = folder / "live"
        self.project = project = Project(self._live, {"old.txt": "old\n"})
        project.script("builder", STARTS + AFTER_THE_BASES_CHECK.format(trace=folder / "trace") + BUILDER)
        project.script("critic", STARTS + CRITIC)
        self.kills = []
        self._discover(RUN, 3)
        self._move_target()
        self._discover(APPROVE, 0)
        self.kills += [Kill(k.command, k.point, True) for k in self.kills if k.point.endswith("by mover")]
        self.tree = project.tip("main^{tree}")
        self.starts, self._checks = self._starts(), self._check_results()
        assert_landed_cleanly(project)

    def _discover(self, args, code):
        shutil.copytree(self._live, self._folder / args[0], symlinks=True)
        self._expect(args, code)
        self.kills += [Kill(args[0], point) for point in self._trace()]

    def chosen(self):
        kills = [kill for kill in sorted(self.kills, key=str) if ONLY in str(kill)]
        assert kills, f"no point has {ONLY!r} in its name"
        return kills

    def play(self, kill):
        # Always at the same path, which the journal and the workspaces hold.
        shutil.rmtree(self._live)
        shutil.copytree(self._folder / kill.command, self._live, symlinks=True)
        args = RUN if kill.command == "run" else APPROVE
        variables = {"CRASH_AT": kill.point, "CRASH_SPARES_ENGINE": "yes" * kill.spares_engine}
        self._expect(args, 0 if kill.spares_engine else -signal.SIGKILL, **variables)
        assert kill.point in self._trace()
        # A command that was killed before its first commit has not happened, and is given again.
        happened = any(point.startswith("after journal") for point in self._trace())
        if kill.command == "run":
            self._expect(RESUME, 3 if happened else 2)
            if not happened:
                self._expect(RUN, 3)
            self._move_target()
        elif not kill.spares_engine:
            self._expect(RESUME, 0 if happened else 3)
        if kill.command == "run" or not happened:
            self._expect(APPROVE, 0)
        self._assert_same_end()

    def play_full(self, at, disk):
        """The repository and the workspaces are on a disk each, and one of them fills up."""
        shutil.rmtree(self._live)
        with small_disk(self._live / "repo"), small_disk(self._live / "workspaces"):
            shutil.copytree(self._folder / at.command, self._live, symlinks=True, dirs_exist_ok=True)
            args, usual = (RUN, 3) if at.command == "run" else (APPROVE, 0)
            filler = self._live / FILLERS[disk]
            code, output = self._launch(args, CRASH_AT=at.point, CRASH_FILLS=str(filler))
            happened = any(point.startswith("after journal") for point in self._trace())
            if code != usual:  # it may have needed no more room
                assert_stopped_for_space(code, output, self._live / disk)
                assert ("gatewright resume fix" if happened else "the command again") in output
                assert self.project.git("--no-optional-locks", "status", "--porcelain") == ""
                assert not (self.project.root / ".git/index.lock").exists()
            filler.unlink()
            self._expect(RESUME if happened else args, usual)
            if at.command == "run":
                self._move_target()
                self._expect(APPROVE, 0)
            self._assert_same_end()

    def _assert_same_end(self):
        assert self.project.tip("main^{tree}") == self.tree
        assert self.project.tip("gatewright/fix^{tree}") == self.tree
        assert_landed_cleanly(self.project)
        assert self._check_results() == self._checks
        assert not any(isinstance(event, Repeated) for event in events_of(self.project))
        self._assert_paid_once()

    def _assert_paid_once(self):
        events, starts, cost = (
            events_of(self.project),
            self._starts(),
            gatewright.get("fix", cwd=self.project.root).cost(),
        )
        assert starts.keys() == self.starts.keys()
        assert starts.total() <= self.starts.total() + 1
        charges = {charge.step: charge for charge in cost.charges}
        replied = {e.step for e in events if isinstance(e, Replied) and e.reply.ending == "finished"}
        finished, charged = Counter(), Counter()
        for event in events:
            if isinstance(event, StepStarted) and isinstance(event.job, RunAgent):
                charge = charges[event.step]
                turn = f"{charge.node} {charge.round}"
                assert not finished[turn], f"{turn} was dispatched again after it had finished"
                finished[turn] += event.step in replied
                charged[turn] += charge.spent.dispatches == 1 and charge.spent.usd >= PRICE
        assert finished == self.starts
        assert starts <= charged
        assert cost.spent.usd == sum(charge.spent.usd for charge in cost.charges)

    def _starts(self):
        return Counter((self.project.stage / "starts").read_text().splitlines())

    def _check_results(self):
        outcomes = [event.outcome for event in events_of(self.project) if isinstance(event, StepFinished)]
        return [outcome.passed for outcome in outcomes if isinstance(outcome, Checked)]

    def _move_target(self):
        commit(self.project.root, {"other.txt": "from somebody else\n"})

    def _trace(self):
        return (self._folder / "trace").read_text().splitlines()

    def _expect(self, args, code, **variables):
        found, output = self._launch(args, **variables)
        assert found == code and "Traceback" not in output, f"{args[0]}: {found}\n{output}"

    def _launch(self, args, **variables):
        trace, output = self._folder / "trace", self._folder / "output"
        trace.write_text("")
        output.write_text("")
        env = {**os.environ, "CRASH_TRACE": str(trace), "TMPDIR": str(self._folder), **variables}
        return self._launcher.run(args, self.project.root, output, env), output.read_text()


def assert_survived(play, kills):
    failures = []
    for kill in kills:
        try:
            play(kill)
        except AssertionError as error:
            error.add_note(f"KILL_AT='{kill}' make test-crashes")
            failures.append(error)
    if failures:
        raise ExceptionGroup(f"{len(failures)} of {len(kills)} points went wrong", failures)
