"""Decides which checks to run on a candidate, and what follows from their results."""
