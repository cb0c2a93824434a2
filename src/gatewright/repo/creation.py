"""Makes a new repository, for the demo."""

from collections.abc import Mapping
from pathlib import Path

from gatewright.repo.git import Git

# Local settings, so that it works with no identity, and whatever keys and hooks the user has set up globally.
SETTINGS = {
    "user.name": "Gatewright Demo",
    "user.email": "demo@example.com",
    "commit.gpgsign": "false",
    "core.hooksPath": ".git/hooks",
}


def create_repository(root: Path, files: Mapping[str, str], message: str) -> None:
    root.mkdir(parents=True, exist_ok=True)
    git = Git(root)
    git.run("init", "--template=", "--initial-branch=main")
    for key, value in SETTINGS.items():
        git.run("config", key, value)
    for name, content in files.items():
        (root / name).write_text(content, encoding="utf-8")
    git.run("add", "--force", *files)
    git.run("commit", "--message", message)
