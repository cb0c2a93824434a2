"""The `gatewright` command itself: grouped help, and the one place where errors become exit codes."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

import click

from gatewright import GatewrightError, room
from gatewright.cli.output import BAD_INPUT, FAILED, INTERRUPTED, complain

HELP = """Run coding agents through loops of building, checking, reviewing and your approval.

\b
  gatewright demo                           see a whole run, with no key and no network
  gatewright run "fix the flaky checkout test"
"""
EPILOG = "Exit codes: 0 succeeded, 1 ended without success, 2 bad input, 3 waiting for you, 130 interrupted."


class Gatewright(click.Group):
    def __init__(self, sections: Mapping[str, Sequence[click.Command]]) -> None:
        commands = [command for section in sections.values() for command in section]
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__("gatewright", commands, help=HELP, epilog=EPILOG, context_settings=settings)
        click.version_option(package_name="gatewright", prog_name="gatewright")(self)
        self._sections = sections

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, commands in self._sections.items():
            with formatter.section(title):
                formatter.write_dl([(f"{c.name:10}", c.get_short_help_str(80)) for c in commands if not c.hidden])

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except GatewrightError as error:
            complain(error)
            sys.exit(BAD_INPUT)
        except BrokenPipeError:
            raise  # click ends quietly
        except OSError as error:
            if room.is_full(error):
                complain(GatewrightError(*room.describe(error, "give the command again.")))
            else:
                complain(GatewrightError(str(error), "Check the path and its permissions."))
            sys.exit(FAILED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)
