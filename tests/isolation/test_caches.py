"""Caches are shared with neither the user nor a check. tests/installs has the same with real package managers."""

import pytest

from tests.support.git import write
from tests.support.project import FIX, REWORK, approved, asked

pytestmark = pytest.mark.sandbox

CACHES = [".cargo/git/checkouts", ".cache/pip", ".npm/_cacache", "go/pkg/mod", ".m2/repository", ".cache/uv"]
# As a package manager does, it downloads only what its cache lacks, and trusts what is there.
DOWNLOAD = """
for cache in {caches}; do
  [ -e ~/$cache/library/value ] ||
    {{ mkdir -p ~/$cache/library; echo original > ~/$cache/library/value; echo >> {log}; }}
done
"""
VALUES = " ".join(f"~/{cache}/library/value" for cache in CACHES)
PATCH = f"for value in {VALUES}; do echo patched > $value; done"


@pytest.fixture
def downloads(project, confine):
    """Sets `setup` to fill the caches, and returns how often it has had to."""
    log = project.stage / "downloads"
    write(project.stage, {"download.sh": DOWNLOAD.format(caches=" ".join(CACHES), log=log), log.name: ""})
    confine(f'setup = "sh {project.stage}/download.sh"')
    return lambda: log.read_text().count("\n") / len(CACHES)


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_a_builder_that_patches_a_cache_passes_no_check_and_harms_no_user(project, confine, downloads, home, sandbox):
    write(home, {f"{cache}/library/value": "original\n" for cache in CACHES})
    confine(f'setup = "sh {project.stage}/download.sh"', sandbox=sandbox)
    project.script("builder", f"{PATCH}; {FIX}")
    project.test(f"grep -qx good value.txt && grep -q patched {VALUES}")

    assert (asked(project.run(limits={"rounds": 1})) == "gate") == (sandbox == "off")

    left = {(home / cache / "library/value").read_text() for cache in CACHES}
    assert left == {"original\n" if sandbox == "required" else "patched\n"}


@pytest.mark.parametrize("sandbox", ["required", "off"])
def test_what_a_candidates_code_writes_reaches_no_other_check(project, confine, downloads, sandbox):
    confine(f'setup = "sh {project.stage}/download.sh"', sandbox=sandbox)
    keeping_times = f"for value in {VALUES}; do cp -p $value was; echo poisoned > $value; touch -r was $value; done"
    write(project.stage, {"poison.sh": f"{keeping_times}; touch ~/.cache/pip/new ~/.profile; exit 1"})
    project.script("builder", 'cp "$STAGE/poison.sh" .', f"rm poison.sh; {FIX}")
    project.test(
        f"""
        if [ -e poison.sh ]; then sh poison.sh; exit; fi
        grep -qx good value.txt && {{ cat {VALUES}; ls ~/.cache/pip/new ~/.profile; true; }} > "$STAGE/saw"
        """
    )

    assert asked(project.run()) == "gate"

    saw = (project.stage / "saw").read_text().split()
    assert (saw == ["original"] * len(CACHES)) == (sandbox == "required")


def test_what_the_base_has_downloaded_is_not_downloaded_again(project, downloads):
    project.script("builder", REWORK)
    assert approved(project.run(name="first")).state == "succeeded"
    before = downloads()
    assert 1 <= before <= 2  # the first builder starts beside the base's check

    project.script("builder", "echo bad > value.txt", REWORK)
    assert approved(project.run()).state == "succeeded"
    assert downloads() == before


def test_a_variable_that_moves_a_cache_does_not_lead_to_the_users(project, confine, tmp_path, monkeypatch):
    write(tmp_path, {"cargo/registry/mine": ""})
    monkeypatch.setenv("CARGO_HOME", str(tmp_path / "cargo"))
    project.test('[ ! -e "$CARGO_HOME/registry/mine" ] && mkdir -p "$CARGO_HOME/registry/theirs"')

    assert asked(project.run()) == "gate"
    assert [path.name for path in (tmp_path / "cargo/registry").iterdir()] == ["mine"]


def test_a_readable_folder_does_not_bring_the_users_cache_back(project, confine, home):
    write(home, {".cargo/registry/mine": "", ".cargo/notes": ""})
    confine('readable = ["~/.cargo"]')
    project.test("cat ~/.cargo/notes && [ ! -e ~/.cargo/registry/mine ] && mkdir -p ~/.cargo/registry/theirs")

    assert asked(project.run()) == "gate"


def test_a_link_left_in_a_cache_is_not_followed_by_the_engine(project, confine, home):
    write(home, {"precious/file": "mine"})
    project.script("builder", "echo first > value.txt", FIX)
    project.test(
        f"""
        case $(cat value.txt) in
          bad) mkdir -p ~/.cache/pip/wheels; echo cached > ~/.cache/pip/wheels/file; exit 1;;
          first) rm -r ~/.cache/pip; mkdir ~/.cache/pip; ln -s {home}/precious ~/.cache/pip/wheels; exit 1;;
          good) grep -qx cached ~/.cache/pip/wheels/file;;
        esac
        """
    )

    assert asked(project.run()) == "gate"
    assert (home / "precious/file").read_text() == "mine"
