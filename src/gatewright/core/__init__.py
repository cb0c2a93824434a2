"""Events in, state and next actions out. Pure: no clock, disk, git or process."""
