"""The manual's examples work: the commands of the tutorial and the recipes run, and every setting and plan loads.

Commands are taken from `sh` and `console` blocks, and run at a terminal. In a `console` block, `$ ` starts a command
and `> ` is typed at its prompt. Every other line, apart from `...`, must be found in the output, in that order.
A `toml` block is added to gatewright.toml. A comment on the line before a block can say one thing more:

    <!-- exits: 0 3 -->         the exit code of each command, where they are not all 0
    <!-- file: plan.yaml -->    the block is saved under that name
    <!-- needs: GitHub -->      the block is not run, and its commands are only parsed

After rewording a message, run `REFRESH=1 pytest tests/test_examples.py`, and read the diff of the pages. It replaces
each line that is no longer printed with the most similar one that is, and each question's old title with its new one.
"""

import difflib
import json
import os
import re
import shlex
import sys
import tomllib
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path

import click
import pexpect
import pytest

import gatewright
from gatewright import demo
from gatewright.cli import main
from gatewright.core import questions
from gatewright.demo import agent
from gatewright.forges.pull_request import PullRequestLanding
from gatewright.inputs.config_file import read_config
from gatewright.process.sandbox import bubblewrap
from gatewright.programs.lead import ProgramLead
from gatewright.trackers.plan_file import parse_plan
from tests.support.git import commit, git, write

ROOT = Path(__file__).parents[1]
TUTORIAL, RECIPES = ROOT / "docs/tutorial.md", ROOT / "docs/recipes.md"
REFRESH = bool(os.environ.get("REFRESH"))
PARTS = re.compile(
    r"^#+ (?P<heading>[^\n]+)$"
    r"|^(?:<!-- (?P<mark>\w+): (?P<value>[^\n]+) -->\n)? *```(?P<language>\w*)\n(?P<text>.*?)^ *```$",
    re.MULTILINE | re.DOTALL,
)
AGENT = [sys.executable, "-I", agent.__file__]
PROMPT = r"\n(\x1b\[[?\d;]*\w)*> $"


@dataclass(frozen=True)
class Block:
    page: Path
    heading: str
    language: str
    text: str
    marks: dict

    def __str__(self):
        return f"{self.page.relative_to(ROOT)}: {self.heading}"

    @property
    def commands(self):
        """Each command, with the lines that are shown after it."""
        if self.language == "sh":
            return [(line, []) for line in self.text.splitlines()]
        parts = re.split(r"(?m)^\$ ", self.text)[1:] if self.language == "console" else []
        return [(part.splitlines()[0], part.splitlines()[1:]) for part in parts]


def blocks(*pages):
    for page in pages:
        heading = ""
        for part in PARTS.finditer(page.read_text(encoding="utf-8")):
            if part["heading"]:
                heading = part["heading"]
            else:
                assert part["mark"] in (None, "exits", "file", "needs"), part[0]
                yield Block(page, heading, part["language"], part["text"], {part["mark"]: part["value"]})


# Running the examples


def unframed(output):
    return re.sub(r"\x1b\[[?\d;]*\w|[│╭╮╰╯─\r]", "", output)


def steady(text):
    """The text without what differs between runs and terminals: commits, durations and the breaking of lines."""
    return re.sub(r"\b[0-9a-f]{10}\b|\b\d+ s\b", "*", " ".join(text.split()))


def at_terminal(command, folder, typed):
    """Run a command, and leave for later any question that there is no answer for."""
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    variables = {**os.environ, "PATH": path, "TERM": "dumb", "PAGER": "cat", "ANTHROPIC_API_KEY": "made-up"}
    child = pexpect.spawn("sh", ["-c", command], cwd=folder, env=variables, encoding="utf-8", timeout=60)
    output = ""
    try:
        while child.expect([pexpect.EOF, PROMPT]):
            output += child.before + child.after
            child.send(f"{typed.pop(0) if typed else 'q'}\r")
    finally:
        child.close(force=True)
    return child.exitstatus, unframed(output + child.before)


def missing(shown, output):
    rest = steady(output)
    for line in shown:
        if (wanted := steady(line)) not in ("", "..."):
            _, found, after = rest.partition(wanted)
            if found:
                rest = after
            else:
                yield line


def refresh(page, line, output):
    # A line that the terminal has broken is compared as a whole too.
    printed = [*output.splitlines(), *re.sub(r" *\n {8,}", " ", output).splitlines()]
    nearest = difflib.get_close_matches(line.strip(), [each.strip() for each in printed], n=1, cutoff=0.4)
    assert nearest, f"Nothing is like {line!r} in:\n{output}"
    replace_in(page, f"\n{line}\n", f"\n{line.replace(line.strip(), nearest[0])}\n")


def replace_in(page, old, new):
    page.write_text(page.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")


def dotted(table, prefix=""):
    for key, value in table.items():
        yield from dotted(value, f"{prefix}{key}.") if isinstance(value, dict) else [(prefix + key, value)]


def configure(root, settings):
    file = root / "gatewright.toml"
    merged = dict(dotted(tomllib.loads(file.read_text(encoding="utf-8")))) | dict(dotted(settings))
    lines = (f"{key} = {json.dumps(value, ensure_ascii=False)}\n" for key, value in merged.items())
    commit(root, {file.name: "".join(lines)})


def run_command(block, command, shown, code, folder):
    exited, output = at_terminal(command, folder, [line[2:] for line in shown if line.startswith("> ")])
    print(f"$ {command}\n{output}")
    assert exited == code, command
    for line in missing(shown, output):
        assert REFRESH, f"{block} shows {line!r}, which `{command}` does not print"
        refresh(block.page, line, output)
    if "--detach" in command:
        name = re.search(r"--name (\S+)", command)[1]
        at_terminal(f"gatewright log {name} --follow", folder, [])  # it ends when the run comes to rest


def follow(examples, folder):
    for block in examples:
        if "needs" in block.marks:
            continue
        if "file" in block.marks:
            (commit if block.page == RECIPES else write)(folder, {block.marks["file"]: block.text})
        elif block.language == "toml":
            configure(folder, tomllib.loads(block.text))
        codes = block.marks.get("exits", "0 " * len(block.commands)).split()
        for (command, shown), code in zip(block.commands, codes, strict=True):
            if command.startswith("cd "):
                folder /= command.removeprefix("cd ")
            else:
                run_command(block, command, shown, int(code), folder)


def test_the_tutorial(tmp_path):
    follow(blocks(TUTORIAL), tmp_path)
    assert git(tmp_path / "sample", "rev-list", "--count", "main") == "6"
    assert at_terminal("python3 -m unittest", tmp_path / "sample", [])[0] == 0


# What a recipe takes its reader to have already


def a_bug_report(root):
    write(root, {"report.txt": "333 + 333 + 333 is not 1000\n"})


def a_failing_test(root):
    commit(root, {"test_bill.py": demo.TESTS + agent.NEW_TEST})


def a_faulty_branch(root):
    git(root, "switch", "--create", "my-branch")
    a_failing_test(root)
    write(root, {"bill.py": agent.HASTY})


def a_sound_branch(root):
    git(root, "switch", "--create", "my-branch")
    commit(root, {"bill.py": agent.SOUND, "test_bill.py": demo.TESTS + agent.NEW_TEST})
    if bubblewrap.unavailable():
        pytest.skip("This recipe requires the sandbox.")


def two_projects(root):
    git(root, "rm", "bill.py", "test_bill.py")
    commit(root, {"billing/bill.py": demo.BILL, "billing/test_bill.py": demo.TESTS, "web/Makefile": "test:\n\ttrue\n"})
    configure(root, {"harnesses.scripted.command": ["sh", "-c", 'cd billing && exec "$@"', "sh", *AGENT]})


def a_used_up_allowance(root):
    configure(root, {"harnesses.claude.command": ["sh", "-c", """echo '{"type": "limit", "resets_at": 4e9}'"""]})


PREPARED = {
    "Fix a bug": a_bug_report,
    "Review my branch": a_faulty_branch,
    "Some tests already fail": a_failing_test,
    "Make the suite pass": a_failing_test,
    "Work in a monorepo": two_projects,
    "Work within a subscription's limits": a_used_up_allowance,
    "Use it in CI": a_sound_branch,
}
SECTIONS = {heading: list(group) for heading, group in groupby(blocks(RECIPES), lambda block: block.heading)}
RUNNABLE = [name for name, group in SECTIONS.items() if any(b.commands and "needs" not in b.marks for b in group)]


@pytest.mark.parametrize("heading", RUNNABLE)
def test_a_recipe(heading, tmp_path):
    root = demo.create(tmp_path / "sample")
    # The script stands in for each vendor's agent, so none that is installed can be started.
    configure(root, {f"harnesses.{name}.command": AGENT for name in ("claude", "codex", "gemini", "opencode")})
    if heading in PREPARED:
        PREPARED[heading](root)
    follow(SECTIONS[heading], root)


def test_the_scripted_agent_says_that_it_cannot_do_another_goal(tmp_path):
    run = gatewright.start("Add a currency", cwd=demo.create(tmp_path / "sample"), harness=demo.HARNESS)
    (question,) = run.drive().questions
    assert agent.UNKNOWN in question.message and not run.changed_files()


# Reading the examples


def parse(command, *, is_whole):
    name, *arguments = shlex.split(command.partition(" > ")[0], comments=True)[1:]
    found = main.get_command(click.Context(main), name)
    assert found, command
    if is_whole:
        found.make_context(name, arguments)
    else:
        found.make_parser(click.Context(found)).parse_args(arguments or ["NAME"])


@pytest.mark.parametrize("page", [TUTORIAL, RECIPES], ids=lambda page: page.name)
def test_every_command_is_one_that_gatewright_takes(page):
    lines = "\n".join(command for block in blocks(page) for command, _ in block.commands)
    whole = re.findall(r"(?m)^gatewright .*|(?<=\$\()gatewright [^)]*", lines)
    in_prose = re.findall(r"`(gatewright [^`]+)`", page.read_text(encoding="utf-8"))
    assert whole and in_prose
    for command in whole:
        parse(command, is_whole=True)
    for command in in_prose:
        parse(command, is_whole=False)


def explained():
    return set(re.findall(r"\*\*([^*\n]+)\*\*\s\(`([\w-]+)`\)", RECIPES.read_text(encoding="utf-8")))


def test_the_recipes_explain_every_question():
    tables = questions.KINDS, questions.FROM_AGENTS, ProgramLead.question_kinds, PullRequestLanding.question_kinds
    asked = {(kind.title, code) for table in tables for code, kind in table.items()}
    if REFRESH:
        new_titles = {code: title for title, code in asked - explained()}
        for title, code in explained() - asked:
            replace_in(RECIPES, f"**{title}**", f"**{new_titles[code]}**")
    assert explained() == asked


EVERY_BLOCK = list(blocks(ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))))
OTHER_TOOLS = ("[project.entry-points.", "[mcp_servers.")  # pyproject.toml, and Codex's settings


def is_plan(block):
    return block.language in ("yaml", "json", "toml") and re.search(
        r'(?m)^(tasks:|\[\[tasks]]|\W*"tasks": \[)', block.text
    )


def is_configuration(block):
    return block.language == "toml" and not block.text.startswith(OTHER_TOOLS) and not is_plan(block)


@pytest.mark.parametrize("block", list(filter(is_configuration, EVERY_BLOCK)), ids=str)
def test_a_configuration_loads(block, tmp_path):
    write(tmp_path, {"gatewright.toml": block.text})
    read_config(tmp_path)


@pytest.mark.parametrize("block", list(filter(is_plan, EVERY_BLOCK)), ids=str)
def test_a_plan_loads(block, tmp_path):
    assert parse_plan(block.text, f"plan.{block.language}", tmp_path).tasks
