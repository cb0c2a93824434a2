"""A harness is the program behind an agent. This package has their interface, and an adapter for each built-in one."""
