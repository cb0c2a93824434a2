"""This package lets a check use the packages that were installed for an earlier one. docs/performance.md says when."""
