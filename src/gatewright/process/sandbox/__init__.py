"""The sandbox: bubblewrap, around a supervisor and all that it starts.

A step starts from an empty file system, and each module here lists one kind of thing that is put into it:

    system.py         /usr, /etc and the like
    toolchains.py     what PATH and the usual version managers lead to
    named_paths.py    the scripts that a run's commands name, and the files that its variables name
    tool_settings.py  the package managers' settings, rewritten without their logins
    harness_files.py  a harness's login and instructions
    caches.py         where package managers keep downloads, in a HOME that is not the user's

Each gives rules. `mounts.py` turns those into options, and `bubblewrap.py` into a command. `watching.py` guards what
no mount can. `engine/confinement` chooses what a step gets, and docs/sandbox.md tells users.
"""
