"""What one check adds to HOME does not reach the next, unless it is a download."""

import pytest

from tests.support.git import write
from tests.support.readying import Checks

pytestmark = pytest.mark.sandbox

INSTALLED = [".local/lib/python3/site-packages", ".tool", ".cache/tool", ".config/tool", ".cargo/bin"]
VIRTUALENVS = [".cache/pypoetry/virtualenvs/app", ".local/share/hatch/env/app", ".local/share/virtualenvs/app"]
DOWNLOADS = [".cache/pip", ".cache/uv", ".npm/_cacache", ".cargo/registry", ".local/share/uv/python/3.13"]


@pytest.mark.parametrize("users_own", [[], [".cache/pypoetry", ".local/share/hatch/env", ".npm", ".cargo", ".config"]])
def test_only_downloads_outlive_a_check(project, confine, home, users_own):
    write(home, {f"{folder}/own": "" for folder in users_own})
    checks, folders = Checks(project.root), " ".join([*INSTALLED, *VIRTUALENVS, *DOWNLOADS])
    checks.printed(project.tip(), f"cd; for each in {folders}; do mkdir -p $each && touch $each/it || exit; done")

    left = checks.printed(project.tip(), f"cd; for each in {folders}; do [ ! -e $each/it ] || echo $each; done")

    assert left.split() == DOWNLOADS
