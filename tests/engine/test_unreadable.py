"""A change whose diff would hide something."""

import pytest

from tests.support.project import FIX, asked

PICTURE = r"printf '\211PNG\0\0\0\1\0\0\0\2\0\0' > logo.png"


@pytest.mark.parametrize(
    ("script", "subjects"),
    [
        ("ln -s ~/.ssh keys", ("keys",)),
        ("mkdir a; ln -s .. a/top; ln -s a/top/.. out", ("out",)),
        ("ln -s .git/hooks hooks", ("hooks",)),
        ("echo more > readme.md", ("README.md", "readme.md")),
        ("mkdir Docs; echo more > Docs/b.md", ("Docs", "docs")),
        (r"printf '// \0\nrun()\n' > main.js", ("main.js",)),
        ("echo '*.md -diff' >> .gitattributes; echo more >> README.md", ("README.md",)),
    ],
)
def test_it_does_not_land_unseen(make_project, script, subjects):
    project = make_project({"README.md": "Hello\n", "docs/a.md": "A\n"})
    project.script("builder", f"{FIX}; {script}")
    run = project.run(graph="grind", land=True)

    (concern,) = run.status().concerns
    assert (asked(run), concern.code, concern.subjects) == ("concern", "unreadable-change", subjects)


def test_pictures_inner_links_and_a_lock_file_that_was_always_marked_are_no_concern(make_project):
    project = make_project({".gitattributes": "yarn.lock -diff\n", "yarn.lock": "a\n"})
    project.script("builder", f"{FIX}; {PICTURE}; ln -s value.txt other; ln -s loop loop; echo b >> yarn.lock")
    assert project.run(graph="grind", land=True).status().landed


def test_the_critic_and_diff_get_text_as_text(make_project):
    project = make_project({".gitattributes": "*.lock -diff\n", "a and b.lock": "one\n", "gone.lock": "old\n"})
    project.script(
        "builder", rf"{FIX}; {PICTURE}; echo two >> 'a and b.lock'; rm gone.lock; printf '// \0\nrun()\n' > main.js"
    )
    run = project.run()

    for text in (project.prompt("critic"), project.cli("diff", "fix").stdout):
        assert "+two" in text and "-old" in text and "+run()" in text
        assert text.count("Binary files") == 1 and "b/logo.png differ" in text
    assert {file.path: file.added for file in run.change().files if file.path != "value.txt"} == {
        "a and b.lock": 1,
        "gone.lock": 0,
        "logo.png": None,
        "main.js": 2,
    }
    (project.stage / "change.diff").write_bytes(run.diff().replace(b"logo.png", b"left-out"))
    project.git("apply", "--check", "--exclude=left-out", project.stage / "change.diff")
