"""This plugin hands our variables on to the commands that tox runs, whatever its `pass_env` and `set_env` say."""

from __future__ import annotations

import os
import subprocess
from typing import Any

from .report import PLUGINS, VARIABLE


def attach(tox: Any) -> None:
    start: Any = subprocess.Popen.__init__

    def start_with_plugins(process: Any, *arguments: Any, **options: Any) -> None:
        env = options.get("env")
        if env is not None and VARIABLE in os.environ:
            path = os.pathsep.join(filter(None, [PLUGINS, env.get("PYTHONPATH")]))
            options["env"] = {**env, VARIABLE: os.environ[VARIABLE], "PYTHONPATH": path}
        start(process, *arguments, **options)

    subprocess.Popen.__init__ = start_with_plugins  # type: ignore[assignment, method-assign]
