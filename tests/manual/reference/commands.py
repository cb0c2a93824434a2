"""These sections list every command and its options, in the words of `--help`."""

import inspect
import re
import textwrap

import click

from gatewright.cli import main
from tests.manual.reference.markdown import sentence, table

# A command that is in none of these goes under "The rest".
SECTIONS = {
    "starting": "run review",
    "looking": "status inbox diff log cost why decisions ui",
    "deciding": "approve reject answer resume steer pause cancel edit amend rewind land grant verify reopen",
}
# Where the manual says more about a command or an option.
SEE = {
    "run": "starting.md",
    "run --attach": "starting.md#attachments",
    "run --from": "starting.md#from-work-that-exists",
    "run --model": "starting.md#model-and-effort",
    "run --graph": "patterns.md",
    "run --set": "graphs.md#templates-and-slots",
    "run --name": "starting.md#the-name",
    "run --limit": "configuration.md#limits",
    "run --allow": "git.md#scope",
    "run --onto": "git.md#stacked-runs",
    "run --land": "git.md#landing",
    "run --pr": "github.md#landing-by-pull-request",
    "run --issue": "github.md#starting-from-an-issue",
    "run --plan": "programs.md",
    "run --beads": "plans.md#beads",
    "run --brief": "briefs.md",
    "run --parallel": "programs.md#scheduling",
    "review": "reviews.md#reviewing-your-own-work",
    "log --replay": "supervision.md#replay",
    "cost": "harnesses.md#metering-and-limits",
    "why": "supervision.md#the-manager-and-the-conductor",
    "decisions": "decisions.md",
    "ui": "web.md",
    "approve": "reviews.md#the-gate",
    "approve --without": "programs.md#landing-a-part",
    "answer": "commands.md#questions",
    "resume --reload": "configuration.md#when-it-is-read",
    "resume --test": "checks.md#correcting-a-command",
    "resume --now": "harnesses.md#usage-limits",
    "resume --with": "programs.md#landing-a-part",
    "steer": "runs.md#steering-pausing-and-stopping",
    "edit": "runs.md#editing-by-hand",
    "amend": "reviews.md#changing-your-mind",
    "rewind": "reviews.md#changing-your-mind",
    "land": "git.md#landing",
    "grant": "supervision.md#standing-authority",
    "verify": "supervision.md#after-landing",
    "reopen": "supervision.md#after-landing",
    "clean": "git.md#cleaning",
    "doctor": "commands.md#checking-the-set-up",
    "draw": "drawing.md",
    "export": "export.md",
    "init": "configuration.md#detection",
    "judge": "judge.md",
    "mcp": "mcp.md",
    "patterns": "patterns.md",
    "patterns insert": "patterns.md#inserting-a-fragment",
    "validate": "validate.md",
    "watch": "watch.md",
    "worker": "workers.md#the-worker",
}


def every_command(group=main, prefix=""):
    for name in group.list_commands(None):
        if not (command := group.get_command(None, name)).hidden:
            yield prefix + name, command
            if isinstance(command, click.Group):
                yield from every_command(command, f"{prefix}{name} ")


def blocks():
    rest = {name: _section(name, command) for name, command in every_command()}
    groups = {title: [rest.pop(name) for name in names.split()] for title, names in SECTIONS.items()}
    return {f"commands {title}": "\n\n".join(parts) for title, parts in (groups | {"rest": rest.values()}).items()}


def _section(name, command):
    context = click.Context(command)
    usage = " ".join(["gatewright", name, *command.collect_usage_pieces(context)])
    options = [each for each in command.params if isinstance(each, click.Option) and not each.hidden]
    rows = [(f"`{option.get_help_record(context)[0]}`", _meaning(name, option)) for option in options]
    parts = [
        f"### gatewright {name}",
        f"```text\n{usage}\n```",
        *map(_paragraph, inspect.cleandoc(command.help).split("\n\n")),
        rows and table(["Option", "Meaning"], rows),
        _see(name),
    ]
    return "\n\n".join(filter(None, parts))


def _paragraph(text):
    """Click keeps the lines of a paragraph that starts with a backspace, so such a one becomes a code block."""
    return f"```text\n{textwrap.dedent(text[2:])}\n```" if text.startswith("\b\n") else _as_text(text)


def _meaning(name, option):
    marks = ["Required." * option.required, "Repeatable." * option.multiple, _see(f"{name} {option.opts[-1]}")]
    return " ".join(filter(None, [_as_text(option.help), *marks]))


def _see(subject):
    return sentence(f"See {SEE[subject]}.") if subject in SEE else ""


def _as_text(text):
    """Escape what Markdown would take for a tag or for emphasis, outside code."""
    return re.sub(r"(`[^`]*`)|[<*]", lambda match: match[1] or f"\\{match[0]}", text)
