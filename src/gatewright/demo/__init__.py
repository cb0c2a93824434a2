"""`gatewright demo`: a sample repository, and a scripted agent that stands in for a model."""
