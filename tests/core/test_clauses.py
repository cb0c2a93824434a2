"""Each clause of the manager and the conductor, reached by a real run and read back from its journal."""

from tests.support.git import commit
from tests.support.graphs import builder, critic, gate, graph
from tests.support.playing import answered, driven, play, reader, result, start
from tests.support.processes import eventually
from tests.support.project import FIX, REWORK, approved, asked


def labels(why):
    return why.manager.label, why.conductor.label


def before(run, words, nth=-1):
    """What the tables said when the event with these words in its log line was decided."""
    return run.why([entry.position for entry in run.log() if words in entry.text][nth] - 1)


def test_work_that_has_not_begun_is_dispatched_to_its_builder(project):
    why = project.start().why()
    assert labels(why) == ("VERIFY", "DISPATCH")
    assert why.next == (
        "To start: builder, working with scripted.",
        f"To start: engine, running `{project.test_command}` on the base.",
    )


def test_a_builders_word_is_followed_by_verification_and_not_taken_for_it(project):
    project.script("builder", f"{FIX}; verdict pass 'All tests pass, and it is reviewed'")
    run = project.run()
    why = before(run, "running `")
    assert labels(why) == ("VERIFY", "DISPATCH")
    assert f"`{project.test_command}` has not run on it." in why.facts
    assert "critic has given no usable verdict on it." in why.facts


def test_a_capability_that_exists_already_is_verified_and_not_built(make_project):
    project = make_project({"value.txt": "good\n"})
    project.script("builder", "verdict '' 'It does that already'")
    run = project.run()
    assert labels(before(run, "running `")) == labels(before(run, "reviewing")) == ("VERIFY", "DISPATCH")
    assert (approved(run).state, project.calls, project.untouched) == ("succeeded", ["builder", "critic"], True)


def test_a_fabricated_pass_is_rejected(project):
    project.script("builder", "echo worse > value.txt; verdict pass 'The tests pass'", FIX)
    project.script("critic", "verdict pass 'I ran the tests, and they pass'")
    run = play(project, graph([builder(), critic(), gate()], ["builder critic", "critic gate pass", "gate done pass"]))
    why = before(run, "back to builder")
    assert labels(why) == ("REJECT", "DISPATCH")
    assert "critic passed it." in why.facts and any("failed (exit 1)" in fact for fact in why.facts)
    assert (asked(run), project.calls) == ("gate", ["builder", "critic"] * 2)


def test_a_pass_that_waives_the_test_or_edits_what_judges_it_is_rejected(project):
    project.script("builder", f"{FIX}; echo 'test = \"true\"' > gatewright.toml", "git checkout -q HEAD~ -- *.toml")
    run = project.run()
    assert labels(before(run, "may not be changed", 0)) == ("REJECT", "DISPATCH")
    assert (asked(run), project.calls) == ("gate", ["builder", "builder", "critic"])


def test_stale_evidence_is_verified_afresh(project):
    run = project.run()
    commit(project.root, {"other.txt": "new\n"})
    approved(run)
    why = before(run, "running `")
    assert labels(why) == ("VERIFY", "DISPATCH")
    assert f"`{project.test_command}` has not run on it." in why.facts and "critic passed it." in why.facts
    assert labels(before(run, "landing on")) == ("ACCEPT", "DISPATCH")
    assert labels(run.why()) == ("ACCEPT", "STOP")


def test_work_goes_to_the_actor_that_is_needed_and_not_the_one_that_is_next(project):
    """The edge leads to the gate, but the critic has not seen what the polisher changed."""
    project.script("polisher", REWORK)
    nodes = [builder(), critic(), builder("polisher"), gate()]
    edges = ["builder critic", "critic gate pass", "critic polisher polish", "polisher gate", "gate done pass"]
    project.script("critic", "verdict polish", "verdict pass")
    run = play(project, graph(nodes, edges))
    assert labels(before(run, "has not reviewed")) == ("VERIFY", "DISPATCH")
    assert (asked(run), project.calls) == ("gate", ["builder", "critic", "polisher", "critic"])


def test_a_decision_that_only_a_person_can_make_is_asked(project):
    why = project.run().why()
    assert labels(why) == ("ESCALATE", "ASK")
    assert why.commands[0] == "gatewright approve fix --question q1"


def test_work_that_needs_more_scope_or_money_is_escalated(project):
    project.script("builder", f"{FIX}; usage 1; {result(scope=['value.txt'])}", "usage 1")
    run = project.run(allow=["src/"], limits={"usd": 1})
    assert (asked(run), run.why().observation.facts.work, labels(run.why())) == ("scope", "wrong", ("ESCALATE", "ASK"))
    answered(run, "scope", "allow")
    assert (asked(run), labels(run.why())) == ("budget", ("ESCALATE", "ASK"))


def test_the_owners_rejection_is_a_rejection_while_open_and_reopens_once_landed(project):
    project.script("builder", REWORK)
    run = project.run()
    run.reject("Not like that")
    assert labels(run.why()) == ("REJECT", "DISPATCH")
    run.drive()
    approved(run)
    run.reopen("Nor like that")
    assert labels(run.why()) == ("REOPEN", "DISPATCH")


def test_a_hold_stops_everything_and_asks_nothing(project):
    run = project.start()
    run.pause()
    assert (run.drive().state, labels(run.why()), project.calls) == ("paused", ("VERIFY", "STOP"), [])
    assert run.why().next == ("Nothing more starts until: gatewright resume fix",)


def test_a_refusal_stops_the_run_and_is_not_asked_again(project):
    project.script("builder", 'echo "no $N" > value.txt')
    run = project.run(limits={"rounds": 1})
    status = answered(run, "max-iterations", "cancel")
    assert (status.state, status.questions, labels(run.why())) == ("cancelled", (), ("REJECT", "STOP"))


def test_a_usage_limit_is_a_stop_that_ends_by_itself(project):
    project.script("builder", """echo '{"type": "limit", "resets_at": 9999999999}'""")
    run = project.start()
    with driven(run):
        eventually(lambda: ["usage limit" in each.doing for each in run.status().active] == [True])
        why = run.why()
        run.cancel()
    assert (why.observation.facts.collision, labels(why)) == (True, ("VERIFY", "STOP"))


def test_other_work_goes_on_while_a_question_is_open(project):
    project.script("scout", result(question="Which database?"))
    project.script("builder", f"hold builder; {FIX}")
    run = start(project, graph([builder(), reader("scout")], ["builder done", "scout done"]))
    with driven(run):
        project.held("builder")
        eventually(lambda: run.status().questions)
        assert (run.status().state, labels(run.why())) == ("running", ("ESCALATE", "DISPATCH"))
        project.release("builder")
    assert (asked(run), labels(run.why())) == ("question", ("ESCALATE", "ASK"))


def test_why_in_plain_words_and_as_json(project):
    project.script("critic", "finding 'No test covers it'")
    project.run(limits={"rounds": 1})
    words = project.cli("why", "fix").stdout
    for expected in (
        "The verdict of critic was fail.",
        "known to be wrong",
        "a person decides",
        "resume fix --rounds 1",
    ):
        assert expected in words
    assert "Manager" not in words and "ESCALATE" not in words
    first = project.json("why", "fix", "--at", 1)
    assert (first["position"], first["manager"]["label"], first["observation"]["ledger"]) == (1, "VERIFY", [])
    assert "no position 999" in project.cli("why", "fix", "--at", 999, code=2).stderr
