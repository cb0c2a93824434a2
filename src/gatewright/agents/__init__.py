"""Harnesses, and the processes that agents and checks run in."""
