"""This package saves installing the same packages again. docs/reference/packages.md says when.

`reuse` lets a check use those of an earlier check, and `layers` lets agents share one copy.
"""
