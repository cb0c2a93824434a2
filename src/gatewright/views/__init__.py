"""Views describe runs for people and for `--json`. They read the journal, and never write to it."""
