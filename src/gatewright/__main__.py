"""The `gatewright` program."""

import atexit
import gc


def main() -> None:
    # Imports make many objects and no garbage. Looking for some there, and at exit, takes a tenth of a short command.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    from gatewright import cli

    cli.main()


if __name__ == "__main__":
    main()
