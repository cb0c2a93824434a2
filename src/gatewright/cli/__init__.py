"""This package is the command line. Here are its grouped help, and the one place where errors become exit codes."""

import sys
from collections.abc import Mapping
from importlib import import_module
from typing import Any

import click

from gatewright import GatewrightError, disk_full
from gatewright.cli.output import BAD_INPUT, FAILED, INTERRUPTED, complain

HELP = """Run coding agents through loops of building, checking, reviewing and your approval.

A run is the work on one goal. An agent, the builder, edits a private copy of your repository. Your tests check the
change, and another agent, the critic, reviews it. The run then waits at a gate for your approval, and lands the change
as one commit on your branch. A program is a run with many tasks.

For example:

\b
  gatewright demo          # see a whole run, with no key and no network
  gatewright run "fix the flaky checkout test"
"""
EPILOG = "Exit codes: 0 succeeded, 1 ended without success, 2 bad input, 3 waiting for you, 130 interrupted."


class Gatewright(click.Group):
    """This group imports a command's module only when that command is given."""

    def __init__(self, sections: Mapping[str, str]) -> None:
        settings = {"help_option_names": ["-h", "--help"], "max_content_width": 100}
        super().__init__("gatewright", help=HELP, epilog=EPILOG, context_settings=settings)
        click.version_option(package_name="gatewright", prog_name="gatewright")(self)
        self._sections = {title: [word.split(".") for word in words.split()] for title, words in sections.items()}
        self._modules = {name: module for section in self._sections.values() for module, name in section}

    def list_commands(self, ctx: click.Context) -> list[str]:
        return sorted(self._modules)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        # For an unknown one, all of them, so that click can suggest the nearest.
        for name in [cmd_name] if cmd_name in self._modules else self._modules:
            self.add_command(getattr(import_module(f"gatewright.cli.commands.{self._modules[name]}"), name))
        return self.commands.get(cmd_name)

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in self._sections.items():
            commands = filter(None, (self.get_command(ctx, name) for _, name in section))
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
            if disk_full.is_full(error):
                complain(GatewrightError(*disk_full.describe(error, "give the command again.")))
            else:
                complain(GatewrightError(str(error), "Check the path and its permissions."))
            sys.exit(FAILED)
        except KeyboardInterrupt:
            sys.exit(INTERRUPTED)


# Each command, with the module that has it.
main = Gatewright(
    {
        "Everyday": "run.run review.review status.status look.inbox decide.approve decide.reject look.diff",
        "Services": "serve.ui serve.mcp serve.worker watch.watch",
        "Guide a run": "decide.answer decide.resume decide.steer decide.amend decide.rewind decide.edit "
        "decide.grant decide.pause decide.cancel decide.land",
        "Look back": "decide.why look.log look.cost look.decisions look.export",
        "After landing": "decide.verify decide.reopen",
        "Graphs": "graphs.validate graphs.draw graphs.patterns",
        "Judge": "judge.judge",
        "Set up": "run.demo run.init run.doctor run.clean run.completion run.drive",
    }
)
