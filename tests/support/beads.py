"""A stand-in for `bd`, which keeps its issues in a JSON file and answers as version 0.62 does, or as 1.0.5 does.

Run as a script, this file is that `bd`. It imports nothing of the project's, so that it starts quickly.
"""

import json
import os
import sys
import time
from pathlib import Path

FINISHED = ("closed", "pinned")
PARENT = "parent-child"
NOW = "2026-01-01T00:00:00Z"


def issue(id, parent=None, needs=(), links=None, **fields):
    """An issue as it is exported. `links` gives the type of each further edge by its target."""
    edges = ({parent: PARENT} if parent else {}) | dict.fromkeys(needs, "blocks") | (links or {})
    dependencies = [{"issue_id": id, "depends_on_id": target, "type": kind} for target, kind in edges.items()]
    usual = {"id": id, "title": f"Do {id}", "status": "open", "priority": 2, "issue_type": "task", "updated_at": NOW}
    return usual | ({"dependencies": dependencies} if edges else {}) | fields


def epic(id, **fields):
    return issue(id, issue_type="epic", **fields)


def jsonl(issues):
    return "".join(json.dumps(each, separators=(",", ":")) + "\n" for each in issues)


class StandInBd:
    """Put `path` in PATH. A command is named by its first word, such as "close"."""

    def __init__(self, folder, issues=()):
        self.folder = folder
        self.program = folder / "bin" / "bd"
        self.program.parent.mkdir(parents=True)
        self.program.write_text(f"#!/bin/sh\nexec '{sys.executable}' -IS '{__file__}' '{folder}' \"$@\"\n")
        self.program.chmod(0o755)
        self.path = f"{self.program.parent}{os.pathsep}{os.environ['PATH']}"
        (folder / "calls").touch()
        self.set(issues)

    def set(self, issues):
        _save(self.folder, issues)

    @property
    def issues(self):
        return _load(self.folder)

    def statuses(self):
        return {name: each["status"] for name, each in self.issues.items()}

    def calls(self, command=None):
        """The arguments of each call so far."""
        return [call["args"] for call in self._log() if command in (None, call["args"][0])]

    def folders(self):
        """Those that it was started in."""
        return {Path(call["cwd"]) for call in self._log()}

    def fail(self, command, message="the database is unreachable", times=None, exit=1):
        """It says the message and changes nothing: that many times, or else until `mend`."""
        (self.folder / f"{command}.fail").write_text(json.dumps({"message": message, "times": times, "exit": exit}))

    def upgrade(self):
        """From now on `show` leaves out dependents, and no epic is closed unasked, as from version 1.0.5."""
        (self.folder / "current").touch()

    def mend(self, command):
        (self.folder / f"{command}.fail").unlink()

    def hold(self, command, when="before"):
        """It waits, "before" or "after" its effect, until `release`. Each held process adds its id to the result."""
        (self.folder / f"{command}.{when}").touch()
        return self.folder / f"{command}.held"

    def release(self, command):
        for when in ("before", "after"):
            (self.folder / f"{command}.{when}").unlink(missing_ok=True)

    def _log(self):
        return [json.loads(line) for line in (self.folder / "calls").read_text().splitlines()]


def _load(folder):
    return {each["id"]: each for each in json.loads((folder / "issues.json").read_text())}


def _save(folder, issues):
    draft = folder / f"issues.{os.getpid()}"
    draft.write_text(json.dumps(list(issues)))
    draft.replace(folder / "issues.json")


def _links(issues, name):
    edges = issues[name].get("dependencies", ())
    return [(issues[edge["depends_on_id"]], edge["type"]) for edge in edges if edge["depends_on_id"] in issues]


def _backlinks(issues, name):
    return [(each, kind) for each in issues.values() for to, kind in _links(issues, each["id"]) if to["id"] == name]


def _open_children(issues, name):
    return [child for child, kind in _backlinks(issues, name) if kind == PARENT and child["status"] != "closed"]


def _bare(each):
    return {key: value for key, value in each.items() if key != "dependencies"}


def _is_current():
    return Path(sys.argv[1], "current").exists()


def _show(issues, name, reason):
    ends = {"dependencies": _links(issues, name), "dependents": [] if _is_current() else _backlinks(issues, name)}
    whole = {key: [_bare(end) | {"dependency_type": kind} for end, kind in links] for key, links in ends.items()}
    print(json.dumps([_bare(issues[name]) | {key: links for key, links in whole.items() if links}], indent=2))


def _close(issues, name, reason):
    links = _links(issues, name)
    if issues[name]["issue_type"] == "epic" and (count := len(_open_children(issues, name))):
        advice = "close children first or use --force to override"
        sys.exit(f"cannot close epic {name}: {count} open child issue(s); {advice}")
    if blockers := [to["id"] for to, kind in links if kind.endswith("blocks") and to["status"] not in FINISHED]:
        sys.exit(f"cannot close {name}: blocked by open issues [{' '.join(blockers)}] (use --force to override)")
    issues[name] |= {"status": "closed", "closed_at": NOW, "close_reason": reason or "Closed"}
    if not _is_current():
        _close_top_epic(issues, name)
    print(json.dumps([_bare(issues[name])], indent=2))


def _close_top_epic(issues, name):
    """Only the topmost, and only once everything below it is closed. A sub-epic is left open."""
    top = issues[name]
    while parents := [above for above, kind in _links(issues, top["id"]) if kind == PARENT]:
        top = parents[0]
    below = [top]
    for each in below:
        below += [child for child, kind in _backlinks(issues, each["id"]) if kind == PARENT]
    if top["issue_type"] == "epic" and [each for each in below if each["status"] != "closed"] == [top]:
        top |= {"status": "closed", "closed_at": NOW, "close_reason": "all steps complete"}


def _reopen(issues, name, reason):
    if issues[name]["status"] == "open":
        print(f"{name} is already open", file=sys.stderr)
        return
    issues[name] = {key: value for key, value in issues[name].items() if not key.startswith("close")}
    issues[name]["status"] = "open"
    print(json.dumps([_bare(issues[name])], indent=2))


def _unknown(command, name):
    missing = f'no issue found matching "{name}"'
    if command == "reopen":
        sys.exit(json.dumps({"error": missing}))
    if command == "show":
        print(json.dumps({"error": "no issues found matching the provided IDs"}))
        sys.exit(f"Error fetching {name}: {missing}")
    print(json.dumps({"error": f"resolving ID {name}: {missing}"}))
    sys.exit(1)


def _wait(folder, command, when):
    if (hold := folder / f"{command}.{when}").exists():
        with (folder / f"{command}.held").open("a") as held:
            print(os.getpid(), file=held)
        while hold.exists():
            time.sleep(0.02)


def _fail_if_told(path):
    order = json.loads(path.read_text()) if path.exists() else {"times": 0}
    if order["times"] != 0:
        if order["times"]:
            path.write_text(json.dumps(order | {"times": order["times"] - 1}))
        print(order["message"], file=sys.stderr)
        sys.exit(order["exit"])


def _main(folder, command, *rest):
    with (folder / "calls").open("a") as calls:
        print(json.dumps({"args": [command, *rest], "cwd": str(Path.cwd())}), file=calls)
    _wait(folder, command, "before")
    _fail_if_told(folder / f"{command}.fail")
    issues = _load(folder)
    if command == "export":
        print(jsonl(reversed(issues.values())), end="")
    else:
        loosely = (name for name in issues if rest[0] in name)
        name = rest[0] if rest[0] in issues else next(loosely, None) or _unknown(command, rest[0])
        reason = rest[rest.index("--reason") + 1] if "--reason" in rest else None
        {"show": _show, "close": _close, "reopen": _reopen}[command](issues, name, reason)
        if command != "show":
            _save(folder, issues.values())
    _wait(folder, command, "after")


if __name__ == "__main__":
    _main(Path(sys.argv[1]), *sys.argv[2:])
