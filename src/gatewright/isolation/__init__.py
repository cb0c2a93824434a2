"""Chooses what each step is given. `agents/sandbox` and `agents/network` hold it to that.

availability.py  whether there is a sandbox at all
steps.py         one step's sandbox, put together from the next three
files.py         the paths that it may read and write
network.py       the hosts that it may reach
home.py          its HOME, and the caches in that
trust.py         what mise and direnv trust in it
"""
