import pytest

from tests.support.graphs import builder, graph
from tests.support.playing import answered, driven, question, start
from tests.support.project import FIX, REWORK, approved, asked


def seen(run):
    return run.status().observation


def counts(values):
    return {each.role: each.count for each in values}


def test_status_shows_it_and_later_events_do_not_change_it(project):
    run = project.run()
    at_the_gate = seen(run)
    assert project.json("status", "fix")["observation"]["position"] == at_the_gate.position
    approved(run)
    assert run.why(at_the_gate.position).observation == at_the_gate != seen(run)
    with pytest.raises(AttributeError):
        at_the_gate.verification = "fail"


def test_a_decline_is_redone_only_by_new_work(project):
    project.script("builder", FIX, "true", "true", REWORK)
    run = project.run()
    candidate = run.status().candidate
    run.reject("Too clever")
    run.drive()
    (decline,) = seen(run).declines
    assert (decline.candidate, decline.note, decline.redone) == (candidate, "Too clever", False)
    answered(run, "no-progress", "retry")
    assert [(each.position, each.redone) for each in seen(run).declines] == [(decline.position, True)]
    assert seen(run).last_change > decline.position


def test_the_ledger_has_open_closed_failed_and_refused_entries(project):
    refused = """echo '{"type": "limit", "resets_at": 1}'"""
    project.script("builder", refused, "usage 0.5; exit 1", FIX)
    project.script("critic", "usage 0.25; hold critic; verdict pass")
    project.configure(tables="[roles.builder]\nestimate_usd = 3")
    run = project.start()
    with driven(run):
        project.held("critic")
        now = seen(run)
        project.release("critic")
    assert [(each.role, each.state, each.estimated) for each in now.ledger] == [
        ("builder", "refused", False),
        ("builder", "failed", False),
        ("builder", "closed", True),
        ("check", "closed", False),
        ("critic", "open", False),
    ]
    assert now.ledger[-1].closed is None and all(each.opened < each.closed for each in now.ledger[:-1])
    assert {each.role: each.usd for each in now.estimates} == {"builder": 3, "critic": 0.5}
    assert [each.usd for each in seen(run).ledger] == [0, 0.5, 3, 0, 0.25] and seen(run).spent_usd == 3.75


def test_without_enforcement_everything_is_still_metered_and_the_start_says_so(project):
    project.script("builder", f"{FIX}; usage 500")
    done = project.cli("run", "goal", "--name", "fix", "--budget-usd", "unlimited", code=3)
    status = project.status()
    assert "no limit in dollars" in done.stdout and status.questions[0].code == "gate"
    assert (status.observation.budget_enforced, status.observation.spent_usd) == (False, 500.5)


def test_the_verification_verdict_is_about_the_candidate(project):
    project.script("builder", "echo worse > value.txt", FIX)
    run = project.start(limits={"rounds": 1})
    assert (seen(run).verification, run.drive().observation.verification) == (None, "fail")
    assert answered(run, "max-iterations", "continue").observation.verification == "pass"


def test_what_is_in_flight(project):
    project.script("builder", "hold builder")
    run = start(project, graph([builder(owns=["src/"])], ["builder done"]))
    with driven(run):
        project.held("builder")
        assert [(each.node, each.paths) for each in seen(run).in_flight] == [("builder", ("src",))]
        project.release("builder")
    assert seen(run).in_flight == ()


def test_idle_dispatches_are_counted_until_a_person_resolves_them_or_something_changes(project):
    project.script("builder", FIX, "true", "exit 1", "true", "true", "true", REWORK)
    project.script("critic", "verdict fail", "verdict pass")
    run = project.run()
    assert (asked(run), counts(seen(run).idle), project.calls.count("builder")) == ("no-progress", {"builder": 2}, 4)
    run.answer("retry")
    assert seen(run).idle == ()
    assert (counts(run.drive().observation.idle), project.calls.count("builder")) == ({"builder": 2}, 6)
    assert project.calls.count("critic") == 1
    answered(run, "no-progress", "retry")
    assert (asked(run), seen(run).idle) == ("gate", ())


def test_an_idle_builder_is_named_although_the_budget_is_spent_too(project):
    project.script("builder", f"{FIX}; usage 1", "usage 1")
    project.script("critic", "usage 1; verdict fail")
    assert asked(project.run(limits={"usd": 4})) == "no-progress"


def test_a_new_report_is_not_new_work_to_review(project):
    project.script("builder", FIX, 'report CHANGES.md "attempt $N"')
    project.script("critic", "verdict fail")
    assert (asked(project.run()), project.calls.count("critic")) == ("no-progress", 1)


def test_a_declined_document_that_is_handed_in_again_is_not_paid_for_without_end(project):
    project.script("specifier", "report SPEC.md 'the same'")
    run = project.run(graph="spec-first")
    run.reject("Shorter")
    run.drive()
    assert (asked(run), project.calls, seen(run).declines[0].redone) == ("no-progress", ["specifier"] * 3, False)
    project.script("specifier", "report SPEC.md 'shorter'")
    answered(run, "no-progress", "retry")
    assert (asked(run), seen(run).declines[0].redone) == ("gate", True)


def test_bounces_are_per_dispute(project):
    project.script("builder", REWORK)
    project.script("critic", *["true"] * 3, "true", "true", "verdict fail", "true", "true", "verdict pass")
    run = project.run()
    assert (asked(run), counts(seen(run).bounces), project.calls.count("critic")) == ("malformed", {"critic": 2}, 3)
    assert "no structured verdict" in question(run).message
    answered(run, "malformed", "retry")
    assert (asked(run), seen(run).bounces, project.calls.count("critic")) == ("gate", (), 9)
