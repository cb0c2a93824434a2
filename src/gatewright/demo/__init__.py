"""This package is `gatewright demo`: a sample repository, and a scripted agent that stands in for a model."""

import json
import shlex
import shutil
import sys
import tempfile
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.repo.git import create_repository

GOAL = "Splitting a bill loses cents. Make the shares add up."
HARNESS = "scripted"
BILL = '''def split(cents, people):
    """What each person pays of a bill."""
    return [cents // people] * people
'''
TESTS = """import unittest

from bill import split


class SplitTest(unittest.TestCase):
    def test_an_even_bill(self):
        self.assertEqual(split(900, 3), [300, 300, 300])

    def test_one_person_pays_it_all(self):
        self.assertEqual(split(1000, 1), [1000])
"""


def create(folder: Path | None) -> Path:
    """Make the demo's repository. It has a small bug that its tests do not show."""
    root = (folder or Path(tempfile.mkdtemp(prefix="gatewright-demo-"))).resolve()
    if root.exists() and any(root.iterdir()):
        raise GatewrightError(f"{root} is not empty.", "Name a new folder for the demo, or none.")
    python = "python3" if shutil.which("python3") else shlex.quote(sys.executable)
    agent = [sys.executable, "-I", str(Path(__file__).with_name("agent.py"))]
    config = (
        f'harness = "{HARNESS}"\ntest = {json.dumps(f"{python} -m unittest", ensure_ascii=False)}\n\n'
        f"[harnesses.{HARNESS}]\ncommand = {json.dumps(agent, ensure_ascii=False)}\n"
    )
    files = {"bill.py": BILL, "test_bill.py": TESTS, "gatewright.toml": config, ".gitignore": "__pycache__/\n"}
    create_repository(root, files, "Split a bill between people")
    return root
