"""What is true of a simulated repository's tests, and what its owner has really been shown and has accepted."""

from collections import defaultdict

from gatewright.events.receipt import Concern


class Suites:
    def __init__(self, rng):
        self._is_red = defaultdict(lambda: rng.random() < 0.15)  # by check: a test fails whatever the change
        self._is_weakened = defaultdict(lambda: rng.random() < 0.15)  # by check and tree
        self.remembered = set()  # the checks whose old failure the engine has been told to excuse
        self.accepted = set()  # those for which the owner has said so
        self.of_landed_tasks = set()  # the subjects of concerns
        self.seen = set()

    def has_old_failure(self, check):
        return not check.is_hooks and self._is_red[check]

    def remember(self, state):
        """As `context_for` does."""
        self.remembered.update(state.ledger.steps[step].job.check for step in state.owner.accepted_failures)

    def concerns(self, check, tree):
        concern = Concern(code="tests-changed", message="Weakened", subjects=(f"{check.command} on {tree}",))
        return (concern,) if self._is_weakened[check, tree] else ()
