"""What all runs have spent: over a period, and after `clean`."""

import time
from datetime import date, datetime, timedelta

import gatewright
from gatewright.assembly.states import open_store
from gatewright.views.bill import keep_cost
from tests.support.programs import OWN_FILE, Programs
from tests.support.project import FIX


def test_a_period_counts_the_dispatches_that_began_in_it(project, monkeypatch):
    project.script("builder", f"usage 2; {FIX}", "usage 0.5; echo more > more.txt")
    project.script("critic", "usage 0; verdict pass")
    now, earlier = time.time, date.today() - timedelta(days=3)
    with monkeypatch.context() as patched:
        back = now() - datetime(earlier.year, earlier.month, earlier.day, 12).timestamp()
        patched.setattr(time, "time", lambda: now() - back)
        run = project.run()
    run.reject("More")
    run.drive()

    whole = project.json("cost")
    first, last = whole["by"]["day"]
    assert (first["name"], first["usd"], last["usd"], whole["usd"]) == (str(earlier), 2, 0.5, 2.5)
    assert {charge["date"] for charge in whole["runs"][0]["charges"]} == {first["name"], last["name"]}
    recent = project.json("cost", "--since", last["name"])
    assert (recent["usd"], recent["since"], recent["until"]) == (0.5, last["name"], None)
    assert project.json("cost", "fix", "--until", earlier)["spent"]["usd"] == 2
    assert gatewright.bill(cwd=project.root).runs == (run.cost(),)
    assert "Nothing was spent" in project.cli("cost", "--until", earlier - timedelta(days=1)).stdout
    assert "YYYY-MM-DD" in project.cli("cost", "--since", "last week", code=2).stderr
    assert "is after" in project.cli("cost", "--since", last["name"], "--until", earlier, code=2).stderr


def test_clean_keeps_the_spend_of_a_program_and_counts_it_once(project):
    programs = Programs(project)
    programs.builds("a", f"usage 0.75; {OWN_FILE}")
    project.script("critic", "usage 0; verdict pass")
    programs.run("a")

    def figures():
        errors = []
        bill = gatewright.bill(cwd=project.root, on_unreadable=errors.append)
        tasks = {each.name: each.usd for each in bill.by.get("task", ())}
        return [(run.name, run.spent.usd, run.cleaned) for run in bill.runs], tasks.get("p.a"), len(errors)

    keep_cost(open_store(project.root), "p.a")  # as a `clean` that was cut short leaves it
    assert figures() == ([("p", 0.75, False)], 0.75, 0)

    gatewright.clean("p", cwd=project.root, force=True)
    programs.start("a")
    assert figures() == ([("p", 0.75, True), ("p", 0, False)], 0.75, 0)
    assert "p (cleaned)" in project.cli("cost").stdout

    (project.root / ".git/gatewright/cleaned-costs/torn.json").write_text("{")
    assert figures() == ([("p", 0.75, True), ("p", 0, False)], 0.75, 1)
