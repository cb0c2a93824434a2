"""This module is the entry point of the `gatewright` program."""

import gc


def main() -> None:
    # Imports make many objects and no garbage. Looking for some there slows a short command.
    gc.set_threshold(50_000)
    from gatewright import cli

    try:
        cli.main()
    finally:
        gc.freeze()  # Looking for garbage at the exit would be a tenth of a short command.


if __name__ == "__main__":
    main()
