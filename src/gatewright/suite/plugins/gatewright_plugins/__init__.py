"""These plugins run inside a check, in the project's own Python. They use the standard library of 3.7, and no more."""
