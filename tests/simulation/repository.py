"""As much of git as the core can tell apart. A tree is a set of marks, and each edit adds one of its own."""

import copy

from gatewright.events.jobs import Candidate


class Repository:
    def __init__(self):
        self.marks = {}  # by tree
        self.trees = {}  # by commit
        self._tree_with = {}
        self.rebased = {}  # each commit that a clean rebase made: the one before, and whether files overlapped
        self.landings = []
        self.tip = self.commit(())

    def branch(self):
        """The same commits, with a tip of its own."""
        other = copy.copy(self)
        other.landings = []
        return other

    def commit(self, marks):
        marks = frozenset(marks)
        tree = self._tree_with.setdefault(marks, f"tree{len(self.marks)}")
        commit = f"{len(self.trees):04}-commit"
        self.marks[tree], self.trees[commit] = marks, tree
        return commit

    def marks_of(self, commit):
        return self.marks[self.trees[commit]]

    def change(self, candidate):
        return self.marks_of(candidate.commit) - self.marks_of(candidate.base)

    def candidate(self, marks, base, **flaws):
        commit = self.commit(marks)
        return Candidate(commit, self.trees[commit], base, self.trees[base], **flaws)

    def at_tip(self):
        return Candidate(self.tip, self.trees[self.tip], self.tip, self.trees[self.tip])

    def push(self):
        """Somebody else moves the target."""
        self.tip = self.commit({*self.marks_of(self.tip), f"upstream{len(self.trees)}"})

    def forms_of(self, commit, *, despite_overlap):
        """The commit, and those that it was cleanly rebased from."""
        yield commit
        while commit in self.rebased:
            commit, overlap = self.rebased[commit]
            if overlap and not despite_overlap:
                return
            yield commit
