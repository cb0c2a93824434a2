"""Help and questions use plain words, and the help agrees with the source."""

import re
import shlex

import click
import pytest

from gatewright.cli import main
from gatewright.core import limits, questions
from gatewright.events.config import PROGRAM_LIMITS, Limits
from gatewright.forges.pull_request import PullRequestLanding
from gatewright.programs.lead import ProgramLead
from gatewright.programs.state import EXPLANATIONS

# The terms of the schemas that Gatewright reads and prints, and the source's own word for a builder.
JARGON = re.compile(
    r"(?i)\b(bars?|lease[ds]?|epochs?|conductors?|managers?|permits?|certif\w+|admi(?:t|tted|ssions?)"
    r"|observations?|writers?)\b"
)
PRINT_A_SCHEMA = {"decisions", "judge", "validate", "export"}
EVERYDAY = ("run", "review", "status", "inbox", "approve", "reject", "diff")


def commands(group=main, prefix=""):
    for name in group.list_commands(None):
        command = group.get_command(None, name)
        yield prefix + name, command
        if isinstance(command, click.Group):
            yield from commands(command, f"{name} ")


COMMANDS = dict(commands())


def help_of(command):
    return " ".join(command.get_help(click.Context(command, terminal_width=10_000)).split())


def test_help_has_no_jargon_unless_the_command_prints_a_schema():
    plain = {"gatewright": main} | {name: each for name, each in COMMANDS.items() if name not in PRINT_A_SCHEMA}
    assert {name: found for name, each in plain.items() if (found := JARGON.findall(help_of(each)))} == {}


def test_questions_have_no_jargon():
    tables = questions.KINDS, questions.FROM_AGENTS, ProgramLead.question_kinds, PullRequestLanding.question_kinds
    kinds = [kind for table in tables for kind in table.values()]
    options = [*questions.COMMON.values(), *(option for kind in kinds for option in kind.options.values())]
    texts = [*(kind.title for kind in kinds), *(option.meaning for option in options), *EXPLANATIONS.values()]
    assert [text for text in texts if isinstance(text, str) and JARGON.search(text)] == []


def test_every_command_and_option_is_explained():
    for name, command in COMMANDS.items():
        assert command.get_short_help_str(80).endswith("."), name
        assert not command.get_short_help_str(80).endswith("..."), name
        options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
        assert [option.name for option in options if not option.help] == [], name


@pytest.mark.parametrize("name", COMMANDS)
def test_examples_are_commands_that_parse(name):
    examples = re.findall(rf"(?m)^ +gatewright {name}\b([^|\n]*)$", COMMANDS[name].help)
    assert examples or name not in EVERYDAY
    for example in examples:
        COMMANDS[name].make_context(name, shlex.split(example))


def test_the_help_names_each_limit_with_its_real_default():
    (text,) = (option.help for option in COMMANDS["run"].params if option.name == "limit")
    defaults = limits.RUN_DEFAULTS | limits.STEP_DEFAULTS
    for key in set(Limits.__struct_fields__) - {*PROGRAM_LIMITS, "rounds"}:
        stated = re.search(rf"\b{key}\b[^(]*\((\w+)\)", text)
        assert stated[1] == (f"{defaults[key]:g}" if key in defaults else "none"), key
