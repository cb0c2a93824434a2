"""Where the tasks of a program come from: plan files and Beads."""
