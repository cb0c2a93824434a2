"""Runs checks and commit hooks, each with the result that a fresh clone would give."""
