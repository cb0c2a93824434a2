"""This package tries the set-up as a run would use it, without calling a model."""
