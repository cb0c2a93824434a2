"""This package is the public API, on which the command line and the web inbox are built."""
