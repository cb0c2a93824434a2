"""Reviews that converge: severities, a critic's memory, and disputes."""

from tests.support.playing import answered, question, result
from tests.support.project import FIX, REWORK, approved, asked

LOCK = {"id": "F1", "message": "The lock is taken too late", "place": "value.txt:1", "severity": "blocking"}
FAILS = result(verdict="fail", findings=[LOCK])
DISPUTES = result(summary="Private notes", responses=[{"id": "F1", "message": "The caller holds it", "disputed": True}])


def test_a_critic_that_finds_a_new_minor_fault_every_time_starts_no_round(project):
    project.script(
        "critic", result(verdict="fail", findings=[{"message": "Nit @", "severity": "minor"}]).replace("@", "'$N'")
    )
    run = project.run()

    assert (asked(run), project.calls) == ("gate", ["builder", "critic"])
    assert "F1 (minor): Nit 1" in project.cli("status", "fix").stdout


def test_a_blocking_finding_fails_the_work_whatever_the_verdict_says(project):
    project.script("builder", REWORK)
    project.script("critic", result(verdict="pass", findings=[LOCK]), "verdict pass")
    assert (asked(project.run()), project.calls) == ("gate", ["builder", "critic"] * 2)


def test_a_later_review_gets_its_findings_the_responses_and_what_has_changed_and_no_summary(project):
    mended = result(summary="Private notes", responses=[{"id": "F1", "message": "Moved it up"}])
    project.script("builder", f"{FIX}; {result(summary='My first try')}", f"echo early > lock.txt; {mended}")
    project.script("critic", FAILS, "verdict pass")
    project.run()

    review, repair = project.prompt("critic", 2), project.prompt("builder", 2)
    assert (
        "F1 (blocking, value.txt:1): The lock is taken too late\n  The writer says it is mended: Moved it up" in review
    )
    since = review.partition("What has changed since your last review")[2]
    assert "+early" in since and "+good" not in since
    assert "Private notes" not in review and "My first try" not in review
    assert "Round 1: My first try" in repair and "`responses`" in repair
    assert "focused review" not in project.prompt("critic", 1)


def test_a_builder_can_win_an_argument_without_changing_a_file(project):
    project.script("builder", FIX, DISPUTES)
    project.script("critic", FAILS, "verdict pass")
    run = project.run()

    assert (asked(run), project.calls) == ("gate", ["builder", "critic"] * 2)
    assert "The writer disputes it: The caller holds it" in project.prompt("critic", 2)


def disputed_twice(project):
    project.script("builder", FIX, DISPUTES, DISPUTES, REWORK)
    project.script("critic", FAILS, FAILS, FAILS, "verdict pass")
    run = project.run()
    assert (asked(run), project.calls) == ("disputed", ["builder", "critic"] * 2 + ["builder"])
    assert "The lock is taken too late" in question(run).message and "The caller holds it" in question(run).message
    return run


def test_a_finding_that_the_person_overrules_blocks_nothing_even_if_it_is_repeated(project):
    run = disputed_twice(project)
    status = answered(run, "disputed", "overrule")

    assert (asked(run), project.calls[5:]) == ("gate", ["critic"])
    assert status.reviews[0].findings[0]["severity"] == "minor" and "overruled" in project.prompt("critic", 3)
    assert approved(run).landed


def test_a_finding_that_the_person_upholds_goes_back_to_the_builder_in_the_same_round(project):
    run = disputed_twice(project)
    project.script("critic", "verdict pass")
    status = answered(run, "disputed", "uphold")

    assert (asked(run), project.calls[5:], status.round) == ("gate", ["builder", "critic"], 2)
    notes = project.prompt("builder", 4).partition("# Notes from")[2].partition("\n# ")[0]
    assert "upheld the finding F1" in notes and LOCK["message"] not in notes  # it might quote a hidden test


def test_another_finding_in_the_place_of_an_overruled_one_still_blocks(project):
    run = disputed_twice(project)
    other = result(verdict="fail", findings=[LOCK | {"message": "This deletes the database"}])
    project.script("critic", FAILS, FAILS, other, "verdict pass")
    answered(run, "disputed", "overrule")
    assert "(blocking, value.txt:1): This deletes the database" in project.prompt("builder", 4)


def test_a_note_outranks_the_goal_for_the_critic_and_for_the_commits_title(project):
    project.script("builder", f"{FIX}; {result(summary='Cache in memory')}")
    run = project.start("Add a Redis cache")
    run.steer("Drop Redis")
    run.drive()

    for node in ("builder", "critic"):
        assert "outranks this goal" in project.prompt(node) and "Drop Redis" in project.prompt(node)
    approved(run)
    assert project.git("log", "-1", "--format=%s") == "Cache in memory"


def test_work_after_a_landing_is_told_what_has_landed(project):
    project.script("builder", FIX, "echo more > docs.txt")
    run = project.run()
    landed = approved(run).landed
    run.reopen("Document it")
    run.drive()

    for node in ("builder", "critic"):
        assert f"already landed, as {landed[:10]}" in project.prompt(node, 2)
    assert "focused review" not in project.prompt("critic", 2)
