"""Programs: the tasks of one run, each a run of its own, and the queue that lands them on its branch."""
