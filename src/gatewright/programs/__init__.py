"""A program runs tasks with dependencies. Each task is a run of its own, and lands through a queue."""
