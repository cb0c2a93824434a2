"""This package plugs the features into the kernel, which imports none of them.

`states.py` has what it takes to read a run, and `engine.py` what it takes to start and drive one. They are apart so
that a command which only reads does not wait for the engine to be imported.
"""
