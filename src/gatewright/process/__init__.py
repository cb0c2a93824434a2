"""This package runs every agent, check and hook: under a supervisor, in a sandbox, with secrets masked."""
