"""A workspace's folders are remembered between steps, and no change to one is missed."""

import os
import random
import shutil

import pytest

from gatewright.repo import disk, scanning
from gatewright.repo.scanning import FolderReader, scan
from tests.support.git import write


@pytest.fixture
def files(tmp_path):
    write(tmp_path / "files", {"a/one": "", "a/deep/two": "", "b/three": ""})
    while disk.time_at(tmp_path) <= (tmp_path / "files/b").stat().st_ctime_ns:
        pass
    return tmp_path / "files"


def seen(root, clock):
    found = scan(FolderReader(root, clock))
    return sorted(found.files), sorted(found.folders), sorted(found.special)


def test_only_a_folder_that_has_changed_is_read_again(files, monkeypatch):
    seen(files, files.parent)
    read, scandir = [], os.scandir
    monkeypatch.setattr(scanning.os, "scandir", lambda path: read.append(path) or scandir(path))
    times = (files / "b").stat()
    write(files, {"b/new": ""})
    os.utime(files / "b", ns=(times.st_atime_ns, times.st_mtime_ns))
    assert "b/new" in seen(files, files.parent)[0]
    assert read == [f"{files}/b/"]


def test_a_folder_is_not_remembered_while_the_clock_still_shows_its_last_change(files, monkeypatch):
    oldest = min(path.stat().st_ctime_ns for path in (files, *files.rglob("*")))
    monkeypatch.setattr(disk, "time_at", lambda _: oldest)
    seen(files, files.parent)
    assert scanning._known_with(files.parent) == {}


@pytest.mark.parametrize("seed", range(3))
def test_what_is_remembered_agrees_with_the_disk_after_any_change(files, seed):
    chance = random.Random(seed)
    for _ in range(200):
        folders = [files, *sorted(path for path in files.rglob("*") if disk.is_folder(path))]
        path, other = (chance.choice(folders) / chance.choice("abc") for _ in range(2))
        kind = chance.choice(["file", "folder", "folder", "link", "pipe", "move", "nothing"])
        if path in other.parents or other in (path, *path.parents):
            continue
        disk.remove(path)
        if kind == "move" and os.path.lexists(other):
            shutil.move(other, path)
        makers = {"file": path.touch, "folder": path.mkdir}
        if kind in makers:
            makers[kind]()
        elif kind == "link":
            path.symlink_to("nowhere")
        elif kind == "pipe":
            os.mkfifo(path)
        assert seen(files, files.parent) == seen(files, None)
