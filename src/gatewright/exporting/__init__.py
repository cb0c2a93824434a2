"""`gatewright export` writes a run in the graph format's own run folder and bundle."""
