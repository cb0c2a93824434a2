import os
import re
import time
from html import unescape

import pytest

from gatewright.repo.repository import Repository
from gatewright.views.diff import read_patch
from gatewright.web import diffs
from gatewright.web.diffs import BY_ENDING, highlight
from tests.support.git import git, make_repo, write


def changed(root, files):
    write(root, files)
    git(root, "add", "--all")
    git(root, "commit", "--quiet", "-m", "Change")
    return read_patch(Repository.discover(root).diff("HEAD~", "HEAD"))


def rows(files, page=0):
    part = slice(page * diffs.PAGE, (page + 1) * diffs.PAGE)
    html = "".join(section.rows for section in diffs.sections(files, part))
    found = re.findall(r"<i>(\d*)</i><i>(\d*)</i><code>(.*?)</code>", html)
    return [(old, new, unescape(re.sub("<.*?>", "", code))) for old, new, code in found]


def test_odd_files_are_told_as_they_are(tmp_path):
    root = make_repo(tmp_path / "r", {"old name": "a\nb\nc\n", "gone": "x\n", "run": "", "ends.py": "1\n2\n3"})
    git(root, "mv", "old name", 'new "name"')
    (root / "gone").unlink()
    (root / "run").chmod(0o755)
    (root / "link").symlink_to("/etc/passwd")
    forged = "diff --git a/x b/x\n@@ -1 +1 @@\n"
    odd = {os.fsdecode(b"caf\xe9"): b"\xff\n", "a b/c\n": forged, "logo": b"\0", "huge.js": "x" * 5_000_000}

    files = {file.path: file for file in changed(root, {**odd, "ends.py": "1\n2\r\n3\u202e\n"})}

    assert {path: (file.status, file.added, file.removed) for path, file in files.items()} == {
        "a b/c\n": ("added", 2, 0),
        "caf\\xe9": ("added", 1, 0),
        "ends.py": ("modified", 2, 2),
        "gone": ("deleted", 0, 1),
        "huge.js": ("added", 1, 0),
        "link": ("added", 1, 0),
        "logo": ("added", 0, 0),
        'new "name"': ("renamed", 0, 0),
        "run": ("modified", 0, 0),
    }
    assert (files["logo"].is_binary, files["link"].mode, files["run"].mode) == (True, "symbolic link", "executable")
    assert files['new "name"'].old_path == "old name"
    expected = [("1", "1", "1"), ("2", "", "2"), ("3", "", "3"), ("", "2", "2␍"), ("", "3", "3⟨U+202E⟩")]
    assert rows([files["ends.py"]]) == expected
    (huge,) = diffs.sections([files["huge.js"]], slice(0, diffs.PAGE))
    assert len(huge.rows) < 3000 and "4,998,000 more characters" in huge.rows


def test_pages_hold_every_line_once(tmp_path):
    root = make_repo(tmp_path / "r", {"keep": ""})
    sizes = {"a.py": 9_995, "b.py": 10, "c.py": 12_000, "d.py": 1}
    files = changed(root, {name: "".join(f"{name} {n}\n" for n in range(size)) for name, size in sizes.items()})

    pages = [rows(files, page) for page in range(-(-diffs.length(files) // diffs.PAGE))]

    assert (len(pages), len(pages[0])) == (3, 10_000)
    expected = [("", str(n + 1), f"{name} {n}") for name, size in sizes.items() for n in range(size)]
    assert [row for page in pages for row in page] == expected


def test_code_is_coloured_line_by_line():
    assert highlight('def f():  # <a>\n"""x\ny""" 1', "a/b.py").split("\n") == [
        '<b class="k">def</b> <b class="f">f</b>():  <b class="c"># &lt;a&gt;</b>',
        '<b class="s">"""x</b>',
        '<b class="s">y"""</b> <b class="n">1</b>',
    ]


@pytest.mark.parametrize("ending", {language: ending for ending, language in BY_ENDING.items()}.values())
def test_no_text_is_lost_made_markup_or_slow(ending):
    text = "\n".join(piece * 1000 for piece in ('"\\', "'\\", "<i>&", "1.", "a", '"""', "`", "/* ", "<!--"))

    began = time.process_time()
    html = highlight(text, f"x.{ending}")

    assert time.process_time() - began < 0.5
    assert unescape(re.sub(r'<b class="\w">|</b>', "", html)) == text and "<i>" not in html
