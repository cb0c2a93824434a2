"""One file for each built-in harness."""
