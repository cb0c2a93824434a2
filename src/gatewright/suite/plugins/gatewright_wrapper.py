"""A shim runs this script in place of `go` or `cargo`, with Gatewright's own Python."""

import os
import sys
from importlib import import_module
from pathlib import Path

if __name__ == "__main__":
    sys.path.append(str(Path(__file__).parent))
    program, *arguments = sys.argv[1:]
    code = import_module(f"gatewright_plugins.for_{program}").run(arguments)
    if code is None:  # it runs no tests after all
        os.execvp(program, [program, *arguments])
    sys.exit(code)
