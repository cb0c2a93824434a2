"""Runs `gatewright` commands as forks of one warm interpreter, since importing would take most of a sweep's time."""

import importlib
import json
import os
import pkgutil
import subprocess
import sys
import traceback

import gatewright
from tests.crashes import moments, points


class Launcher:
    def __init__(self):
        command = [sys.executable, "-m", __name__]
        self._server = subprocess.Popen(command, cwd=points.ROOT, stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def run(self, args, cwd, output, env):
        """Returns the exit code, which is negative for a signal."""
        self._server.stdin.write(json.dumps([args, str(cwd), str(output), env]).encode() + b"\n")
        self._server.stdin.flush()
        return int(self._server.stdout.readline())

    def close(self):
        self._server.kill()
        self._server.communicate()


def serve():
    for module in pkgutil.walk_packages(gatewright.__path__, "gatewright."):
        if not module.name.endswith("__main__"):
            importlib.import_module(module.name)
    for request in sys.stdin:
        if not (child := os.fork()):
            os._exit(_become(*json.loads(request)))
        print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)


def _become(args, cwd, output, env):
    try:
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(output, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 1)
        os.dup2(1, 2)
        os.chdir(cwd)
        os.environ.clear()
        os.environ.update(env)
        if moment := env.get("CRASH_MOMENT"):
            moments.die_at(moment)
        else:
            points.wrap_engine()
        gatewright.cli.main(args)
    except SystemExit as leaving:
        return leaving.code
    except BaseException:
        traceback.print_exc()
    return 99


if __name__ == "__main__":
    serve()
