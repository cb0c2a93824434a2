"""The manual's links lead somewhere, and it names everything that a user can type."""

import re
from pathlib import Path
from typing import get_args

import click
import pytest

import gatewright
import gatewright.harness
from gatewright.cli import main
from gatewright.core import questions
from gatewright.events.config import PROGRAM_LIMITS, UI_PORT, Config, HarnessConfig, Limits, Role, Team
from gatewright.forges.pull_request import PullRequestLanding
from gatewright.programs.lead import ProgramLead

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").rglob("*.md"))


def prose(page):
    return re.sub(r"(?ms)^```.*?^```$", "", page.read_text(encoding="utf-8"))


def links(page):
    targets = re.findall(r"\]\(([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [target for target in targets if "://" not in target]


def anchors(page):
    headings = re.findall(r"(?m)^#+ (.+)$", prose(page))
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def resolves(page, link):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors(target))


def unnamed(names, page):
    """Those that do not appear in code formatting on that page."""
    code = "\n".join(re.findall(r"`([^`\n]+)`", prose(ROOT / "docs/reference" / page)))
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)]


def commands_and_options(group, prefix=""):
    for name in group.list_commands(None):
        if (command := group.get_command(None, name)).hidden:
            continue
        yield prefix + name
        for option in command.params:
            if isinstance(option, click.Option) and not option.hidden:
                yield from (*option.opts, *option.secondary_opts)
        if isinstance(command, click.Group):
            yield from commands_and_options(command, f"{name} ")


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_readme_lists_every_page():
    assert {page.relative_to(ROOT).as_posix() for page in PAGES} - set(links(README)) == set()


def test_every_command_option_and_question_is_named():
    codes = [*questions.KINDS, *questions.FROM_AGENTS, *ProgramLead.question_kinds, *PullRequestLanding.question_kinds]
    assert unnamed([*commands_and_options(main), *codes], "commands.md") == []


def test_every_setting_is_named():
    keys = [key for section in (Config, Limits, Role, HarnessConfig) for key in section.__struct_fields__]
    assert unnamed([key for key in keys if key not in PROGRAM_LIMITS], "configuration.md") == []
    assert unnamed(PROGRAM_LIMITS, "programs.md") == unnamed(Team.__struct_fields__, "teams.md") == []


def test_the_inboxs_port_is_the_real_one():
    page = (ROOT / "docs/reference/web.md").read_text(encoding="utf-8")
    assert set(re.findall(r"127\.0\.0\.1:(\d+)", page)) == {str(UI_PORT)}


def test_every_public_name_is_named():
    assert unnamed(gatewright.__all__, "python.md") == []
    assert unnamed([*gatewright.harness.__all__, *get_args(gatewright.harness.Failure)], "harnesses.md") == []


def test_the_example_of_a_harness_reads_a_result(tmp_path):
    (source,) = re.findall(
        r"(?ms)^```python\n(.*?)^```$", (ROOT / "docs/reference/harnesses.md").read_text(encoding="utf-8")
    )
    exec(source, example := {})
    stream = example["Events"](tmp_path)
    stream.read('{"type": "response", "id": "1", "model": "gpt-5", "input": 10, "output": 5}')
    stream.read(r'{"type": "done", "text": "{\"verdict\": \"pass\"}"}')
    assert (stream.usage.tokens, stream.usage.estimated, stream.conclusion.verdict) == (15, True, "pass")
