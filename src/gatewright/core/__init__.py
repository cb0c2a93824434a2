"""The core turns events into state, and state into the next event. It has no clock, disk or process.

docs/architecture.md gives the order in which to read it.
"""
