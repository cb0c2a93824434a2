"""Real runs, exported as the format's run folder and bundle."""

import json
import re
from pathlib import Path

import pytest

import gatewright
from gatewright import GatewrightError
from gatewright.graph.canonical import canonical
from tests.graph.documents import document, edge, loop, node
from tests.support import graphs
from tests.support.git import write
from tests.support.graphs import READS, builder, cap, command, critic, gate, graph
from tests.support.project import FIX, REWORK, approved, asked


class Export:
    """Whatever the run, its notes satisfy the schema, only add to the last export's, and are those in the bundle."""

    def __init__(self, project, name="fix"):
        self.folder = project.stage / "export"
        lines_before = {path: path.read_text() for path in self.folder.rglob("notes.jsonl")}
        self.told = gatewright.export(name, self.folder, cwd=project.root)
        self.run_folder = self.folder / self.told.run_folder
        assert all(path.read_text().startswith(lines) for path, lines in lines_before.items())
        self.notes = list(map(json.loads, (self.run_folder / "notes.jsonl").read_text().splitlines()))
        self.page = (self.run_folder / "PROGRESS.md").read_text()
        self.bundle = json.loads((self.folder / self.told.bundle).read_text())
        assert (self.bundle["notes"], self.bundle["progress"]) == (self.notes, self.page)
        pinned = project.stage / "pinned.json"
        pinned.write_text(json.dumps({**self.bundle["working"], "notes": self.notes}))
        codes = {issue.code for issue in gatewright.validate(pinned, cwd=project.root).issues}
        assert not codes & {"E_SCHEMA", "E_DUPLICATE_ID", "E_DANGLING_REF", "W_UNKNOWN_KEY"}

    def story(self, at=""):
        """The notes that have an outcome, in short."""
        notes = [note for note in self.notes if "outcome" in note and note["at"].startswith(at)]
        return [" ".join(str(n[key]) for key in ("at", "outcome", "round", "stop") if key in n) for n in notes]


def with_review(*stops):
    reviewed = graphs.reviewed(*stops)
    reviewed["nodes"][1]["outputs"] = ["REVIEW.md"]
    return reviewed


def test_a_run_that_goes_round_waits_and_lands(project):
    project.script("builder", f"usage 0.25; {REWORK}")
    project.script("critic", "report REVIEW.md first; verdict fail", "report REVIEW.md second; verdict pass")
    run = project.run(graph=project.graph(with_review({"kind": "bar-passed"}, cap(3))))
    waiting = Export(project)
    assert waiting.story() == [
        *("node:builder started 0", "node:builder pass 0", "node:critic started 0", "node:critic fail 0"),
        "loop:fix fail 0",
        *("node:builder started 1", "node:builder pass 1", "node:critic started 1", "node:critic pass 1"),
        "node:gate halt",
    ]
    assert "| `gate` | halted | 0 |" in waiting.page and "gatewright approve fix" in waiting.page

    landed = approved(run).landed
    export = Export(project)
    ending = ["node:gate pass", "loop:fix pass 1 bar-passed", "node:done pass", "graph ending", "graph pass"]
    assert export.story()[10:] == ending
    assert f"Landed: `{landed}`" in export.page
    assert (export.notes[0]["at"], export.notes[0]["text"]) == ("graph", "Make the value good")
    assert next(note["cost"] for note in export.notes if "cost" in note) == {"measure": "usd", "amount": 0.25}
    assert re.fullmatch(r"\.grooph/sample/runs/\d{8}-\d{6}", export.told.run_folder)
    assert (export.bundle["groophRun"], export.bundle["run"]) == (0, export.run_folder.name)
    assert (export.run_folder / "graph.grooph.json").read_text() == canonical(export.bundle["source"])
    assert [(export.run_folder / f"REVIEW-round-{n}.md").read_text() for n in (0, 1)] == ["first\n", "second\n"]
    assert (export.folder / "fix-reports/REVIEW.md").read_text() == "second\n"


def test_a_cap_is_noted_once_and_the_loop_goes_on_after_it(project):
    project.script("builder", "echo no > value.txt", FIX)
    run = project.run(graph=project.graph(graphs.grind(project.test_command, cap(1))))
    assert Export(project).story("loop") == ["loop:fix halt 0 max-iterations"]
    run.resume(rounds=1)
    run.drive()
    assert Export(project).story("loop") == ["loop:fix halt 0 max-iterations", "loop:fix pass 1"]


def test_a_stop_that_leads_to_a_halt(project):
    project.script("builder", REWORK)
    halt = node("give-up", "stop", outcome="halt")
    project.run(graph=project.graph(graphs.grind("false", cap(2, then="give-up"), extra_nodes=[halt])))
    export = Export(project)
    assert export.story("loop") == ["loop:fix fail 0", "loop:fix fail 1 max-iterations"]
    assert export.story()[-3:] == ["node:give-up halt", "graph ending", "graph halt"]
    assert "The graph halts at give-up" in export.page


def test_an_inner_loop_counts_afresh_and_no_report_is_lost(project):
    nodes = [builder(outputs=["the change", "NOTES.md"]), command("tests", project.test_command), critic()]
    edges = ["builder tests", "tests builder fail", "tests critic pass", "critic builder fail", "critic done pass"]
    loops = [
        loop(id="inner", members=["builder", "tests"], back=["tests-builder"]),
        loop(id="outer", members=["builder", "tests", "critic"], back=["critic-builder"], bar=graphs.bar("the diff")),
    ]
    project.script("builder", "report NOTES.md $N; echo no > value.txt", f"report NOTES.md $N; {REWORK}")
    project.script("critic", "verdict fail", "verdict pass")
    project.run(graph=project.graph(graph(nodes, edges, loops)))
    export = Export(project)
    passes = ["inner fail 0", "inner pass 1", "outer fail 0", "inner pass 0", "outer pass 1"]
    assert export.story("loop") == [f"loop:{each}" for each in passes]
    saved = {path.name: path.read_text().strip() for path in export.run_folder.glob("NOTES*")}
    assert saved == {"NOTES-round-0.md": "1", "NOTES-round-1.md": "2", "NOTES-round-0-2.md": "3"}


def test_parallel_branches_share_one_note_for_each_pass(project):
    edges = ["builder critic", "builder second"]
    edges += [f"{name} {way}" for name in ("critic", "second") for way in ("builder fail", "done pass")]
    both = loop(members=["builder", "critic", "second"], back=["critic-builder", "second-builder"])
    project.script("builder", REWORK)
    project.script("critic", "verdict fail", "verdict pass")
    project.script("second", "verdict fail", "verdict pass")
    nodes = [builder(), critic(), critic("second")]
    project.run(graph=project.graph(graph(nodes, edges, [{**both, "bar": graphs.bar("the diff")}])))
    export = Export(project)
    assert export.story("loop") == ["loop:fix fail 0", "loop:fix pass 1"]
    assert export.story()[-4:] == ["loop:fix pass 1", "node:done pass", "graph ending", "graph pass"]


def test_items_have_their_own_notes_and_reports_and_are_merged(project):
    nodes = [
        command("list", "printf 'apple\\npear\\n'", gatewright={"items": True}),
        builder(outputs=["the change", "NOTES.md"]),
        node("join", "merge", merges=[]),
    ]
    edges = [edge("list", "builder", when="pass", concurrency={"max": 1}), "builder join", "join done"]
    project.script("builder", f'{FIX}; touch "part$N"; report NOTES.md $N')
    project.run(graph=project.graph(graph(nodes, edges)))
    export = Export(project)
    started = [
        note["text"] for note in export.notes if (note["at"], note.get("outcome")) == ("node:builder", "started")
    ]
    assert started == ["item 1: apple", "item 2: pear"]
    assert export.story("node:join") == ["node:join pass"]
    assert export.told.reports == ("fix-reports/item-1/NOTES.md", "fix-reports/item-2/NOTES.md")
    assert (export.run_folder / "item-2/NOTES-round-0.md").read_text() == "2\n"


def test_a_halt_on_one_branch_cuts_the_other_short(project):
    nodes = [builder(), command("scan", "false"), node("stop", "stop", outcome="halt")]
    project.script("builder", "hold build")
    project.run(graph=project.graph(graph(nodes, ["builder done", "scan done pass", "scan stop fail"])))
    export = Export(project)
    assert export.story("node:builder") == ["node:builder started", "node:builder halt"]
    assert "| `builder` | halted |" in export.page and export.story()[-1] == "graph halt"


def test_a_persons_step_and_a_refused_edge(project):
    nodes = [builder(), critic("look", by="person"), gate()]
    edges = ["builder look", edge("look", "gate", when="pass", approval=True), "gate done pass"]
    run = project.run(graph=project.graph(graph(nodes, edges)))
    assert asked(run) == "step"
    run.answer("pass")
    run.drive()
    run.reject("Not now")
    run.drive()
    story = ["node:look halt", "node:look pass", "edge:look-gate halt", "edge:look-gate fail"]
    assert Export(project).story()[2:] == [*story, "graph ending", "graph halt"]


def test_a_pass_that_does_not_count_is_not_noted_as_one(project):
    project.script("critic", "verdict pass", "report REVIEW.md; verdict pass")
    reviewed = with_review(cap(1))
    reviewed["loops"][0]["bar"] = graphs.bar("output of grep -q never value.txt")
    project.run(graph=project.graph(reviewed))
    notes = [note for note in Export(project).notes if note["at"] == "node:critic" and "verdict" in note]
    assert [(note["verdict"], note["outcome"]) for note in notes] == [("pass", "fail")] * 2


def test_runs_share_a_folder_and_leak_no_configuration(project, monkeypatch):
    project.configure(tables='env = { KEY = "hunter2" }')
    monkeypatch.setattr("time.time", lambda: 1798200000.0)
    for name in ("one", "two"):
        project.start("# Goal\n\x1b[2J", name=name)
    one, two = Export(project, "one"), Export(project, "two")
    assert (one.told.run_id, two.told.run_id) == ("20261225-120000", "20261225-120000-2")
    assert "\n    # Goal\n    \ufffd[2J\n" in two.page
    assert not any("hunter2" in path.read_text() for path in two.folder.rglob("*") if path.is_file())


def test_a_report_that_is_gone_is_removed_and_a_users_file_is_not(project):
    planner = builder(role="planner", outputs=["plans/"], allow=READS)
    edges = ["builder gate", "gate builder fail", "gate done pass"]
    again = loop(members=["builder", "gate"], back=["gate-builder"], bar=graphs.bar("the plans"))
    project.test("true")
    project.script("builder", 'rm -rf "$GATEWRIGHT_OUT/plans"; mkdir "$GATEWRIGHT_OUT/plans"; report plans/$N.md')
    run = project.run(graph=project.graph(graph([planner, gate()], edges, [again])))
    plans = Export(project).folder / "fix-reports/plans"
    write(plans, {"mine.md": "mine"})
    run.reject("Again")
    run.drive()
    assert (Export(project).run_folder / "plans-round-0/1.md").exists()
    assert sorted(path.name for path in plans.iterdir()) == ["2.md", "mine.md"]


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def edited(project, folder):
    gatewright.export("fix", folder, cwd=project.root)
    write(folder, {"fix.grooph-run.json": "mine now"})


OBSTACLES = {
    "a file of the same name": lambda _, folder: write(folder, {"fix.grooph-run.json": "mine"}),
    "a file for a folder": lambda _, folder: write(folder, {".grooph": "mine"}),
    "another list": lambda _, folder: write(folder, {".gatewright-export.json": "{}"}),
    "a linked folder": lambda project, folder: (folder / ".grooph").symlink_to(project.root),
    "a linked file": lambda project, folder: (folder / "fix.grooph-run.json").symlink_to(project.root / "new"),
    "an export that was edited": edited,
}


@pytest.mark.parametrize("obstacle", OBSTACLES)
def test_nothing_is_written_if_something_is_in_the_way(project, obstacle):
    project.start(graph=project.graph(document()))
    folder = project.stage / "out"
    folder.mkdir()
    OBSTACLES[obstacle](project, folder)
    before = contents(folder)
    with pytest.raises(GatewrightError, match="is in the way"):
        gatewright.export("fix", folder, cwd=project.root)
    assert contents(folder) == before and project.git("status", "--porcelain") == ""


def test_the_command(project):
    project.start()
    assert "fix.grooph-run.json" in project.cli("export", "fix").stdout
    told = project.json("export", "fix")
    assert Path(told["folder"]) == project.root / "fix-export"
    assert len(told["files"]) == 4 and all(Path(told["folder"], file).is_file() for file in told["files"])
    assert "no run named" in project.cli("export", "other", code=2).stderr
