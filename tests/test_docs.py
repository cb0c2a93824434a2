"""The manual's links lead somewhere, its generated parts are current, and its guides stay short."""

import re
import shutil
from pathlib import Path
from typing import get_args

import pytest

import gatewright
import gatewright.harness
from gatewright.events.config import UI_PORT
from tests.manual.reference import commands
from tests.manual.reference.markdown import REFERENCE, anchor
from tests.manual.reference.pages import stale_pages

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
    return set(map(anchor, headings))


def resolves(page, link):
    path, _, section = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not section or section in anchors(target))


def unnamed(names, page, before=None):
    """Those that do not appear in code formatting on that page, or in its part before a heading."""
    text = prose(REFERENCE / page)
    code = "\n".join(re.findall(r"`([^`\n]+)`", text.partition(before)[0] if before else text))
    return [name for name in names if not re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", code)]


@pytest.mark.parametrize("page", [README, *PAGES], ids=lambda page: page.name)
def test_links_resolve(page):
    assert [link for link in links(page) if not resolves(page, link)] == []


def test_the_index_lists_every_page_of_the_reference():
    pages = {page.relative_to(REFERENCE).as_posix() for page in REFERENCE.rglob("*.md")}
    assert pages - set(links(REFERENCE / "README.md")) == {"README.md"}


def test_the_pages_outside_the_reference_stay_short():
    words = {page.name: len(page.read_text(encoding="utf-8").split()) for page in (ROOT / "docs").glob("*.md")}
    assert sum(words.values()) <= 15_000, f"Move detail to docs/reference. Words: {words}"


def test_the_generated_parts_are_current():
    stale = sorted(page.name for page in stale_pages())
    assert not stale, f"The source has changed under {', '.join(stale)}. Run: make reference"


def test_a_changed_option_makes_its_page_stale(tmp_path, monkeypatch):
    folder = shutil.copytree(REFERENCE, tmp_path / "reference")
    option = next(each for each in dict(commands.every_command())["run"].params if each.name == "detach")
    monkeypatch.setattr(option, "help", "Either <this> | that.")
    assert r"| `--detach` | Either \<this> \| that |" in stale_pages(folder)[folder / "commands.md"]


def test_every_command_says_what_json_it_prints():
    assert unnamed([name for name, _ in commands.every_command()], "json.md", before="## Fields") == []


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
