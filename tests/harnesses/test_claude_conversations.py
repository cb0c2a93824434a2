"""Conversations that the pinned Claude Code CLI keeps and continues, for `shared` edges."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.events.replies import Usage
from tests.support.claude import Claude, kept_sessions
from tests.support.model_server import Hold, ModelServer, Tokens, answer, call, refuse, say
from tests.support.processes import totals

pytestmark = pytest.mark.harnesses

RESPONSE = Tokens().total
OPUS = 0.0105  # what the pinned CLI reports for one scripted response
DONE = answer(summary="Done")


@pytest.fixture
def server():
    with ModelServer() as server:
        yield server


@pytest.fixture
def first(tmp_path, server):
    return Claude(tmp_path / "first", server, tmp_path)


@pytest.fixture
def second(tmp_path, server):
    return Claude(tmp_path / "second", server, tmp_path)


@pytest.fixture
def held(first):
    """A conversation of two responses, which ends in a subfolder of the first workspace and with a pass."""
    steps = call("Bash", command="mkdir deep; cd deep"), answer(verdict="pass", summary="FIRST-WORDS")
    return first.run(*steps, prompt="FIRST-PROMPT", verdicts=("pass", "fail")).conversation


def test_a_session_is_kept_unless_nothing_can_continue_it(first, tmp_path):
    assert (first.run(DONE, ephemeral=True).conversation, kept_sessions(tmp_path)) == (None, {})
    assert [first.run(DONE).conversation] == list(kept_sessions(tmp_path))


def test_it_goes_on_in_another_workspace_and_leaves_the_first_alone(first, second, server, held):
    second.run(
        call("Bash", command="touch ran"),
        call("Write", file_path=str(second.workspace / "new"), content="x"),
        call("Write", file_path=str(first.workspace / "new"), content="x"),
        call("Write", file_path=str(first.root / "out/new"), content="x"),
        DONE,
        prompt="SECOND-PROMPT",
        continues=held,
    )
    said = server.requests[-1].text
    assert said.index("FIRST-PROMPT") < said.index("FIRST-WORDS") < said.index("SECOND-PROMPT")
    assert second.failures[-4:] == [False, False, True, True]
    assert (second.workspace / "ran").exists()


def test_a_continuation_can_be_continued_once_the_earlier_workspace_and_session_are_gone(first, second, server, held):
    later = first.run(DONE, prompt="SECOND-PROMPT", continues=held).conversation
    kept_sessions(first.scratch)[held].unlink()
    first.workspace.rename(first.root / "removed")
    assert totals(second.run(DONE, continues=later).usage) == Usage(OPUS, RESPONSE, 1)
    assert "FIRST-WORDS" in server.requests[-1].text and "SECOND-PROMPT" in server.requests[-1].text


def test_two_branches_continue_it_at_once_without_changing_it_or_hearing_each_other(first, second, server, held):
    original = kept_sessions(first.scratch)[held].read_bytes()
    branches = {"LEFT-BRANCH": (first, Hold()), "RIGHT-BRANCH": (second, Hold())}
    with ThreadPoolExecutor() as pool:
        running = [
            pool.submit(claude.run, answer(summary=name, when=name, hold=hold), prompt=name, continues=held)
            for name, (claude, hold) in branches.items()
        ]
        for _, hold in branches.values():
            hold.wait()
        for _, hold in branches.values():
            hold.release()
    left, right = (branch.result() for branch in running)
    assert [left.summary, right.summary] == list(branches)
    assert kept_sessions(first.scratch).keys() == {held, left.conversation, right.conversation}
    assert kept_sessions(first.scratch)[held].read_bytes() == original
    first.run(DONE, continues=right.conversation)
    heard = [words in server.requests[-1].text for words in ("FIRST-WORDS", *branches)]
    assert heard == [True, False, True]


def test_it_gets_its_own_model_effort_and_schema(second, server, held):
    request = {"tier": "strong", "effort": "low", "lists_items": True}
    reply = second.run(answer(summary="Planned", items=["One"]), continues=held, **request)
    sent = server.requests[-1]
    assert (reply.items, totals(reply.usage)) == (("One",), Usage(OPUS / 2, RESPONSE, 1))
    assert "sonnet" in sent.body["model"] and sent.body["output_config"]["effort"] == "low"
    assert sent.tools["StructuredOutput"]["input_schema"]["properties"].keys() & {"items", "verdict"} == {"items"}


def test_the_earlier_agents_tools_cannot_be_used(second, held):
    """The CLI goes on listing them to the model."""
    steps = call("Bash", command="ls"), call("Write", file_path=str(second.workspace / "new"), content="x"), DONE
    second.run(*steps, continues=held, capabilities=frozenset({"read-files"}))
    assert second.failures[-2:] == [True, True]
    assert not (second.workspace / "new").exists()


def test_tools_that_the_earlier_agent_lacked_are_offered(first, second, server):
    planned = first.run(DONE, capabilities=frozenset({"read-files"})).conversation
    second.run(call("Bash", command="touch ran"), DONE, continues=planned)
    assert {"Bash", "Edit", "Write"} <= server.requests[-1].tools.keys()
    assert (second.workspace / "ran").exists()


def test_an_earlier_verdict_does_not_count_again(second, held):
    reply = second.run(say("As before", repeat=True), continues=held, verdicts=("pass", "fail"), verdict_required=True)
    assert (reply.ending, reply.verdict, reply.summary) == ("finished", None, "As before")


def test_only_its_own_responses_and_sub_agents_are_charged(second, held):
    reply = second.run(
        call("Agent", description="Look", prompt="Look around", subagent_type="general-purpose"),
        say("SUB-AGENT-REPORT"),
        answer(summary="Done", when="SUB-AGENT-REPORT"),
        capabilities=frozenset({"read-files", "spawn-agents"}),
        continues=held,
    )
    assert (reply.usage.usd, reply.usage.tokens, reply.usage.estimated) == (0.0315, 3 * RESPONSE, False)
    assert max(usage.tokens for usage in second.usages) == 3 * RESPONSE


def test_the_budget_is_for_this_dispatch_alone(second, held):
    reply = second.run(call("Bash", command="true", repeat=True), continues=held, budget_usd=0.025)
    assert (reply.ending, totals(reply.usage)) == ("interrupted", Usage(0.0315, 3 * RESPONSE, 3))


def test_a_continuation_that_is_refused_costs_nothing(second, held):
    reply = second.run(refuse(400, "invalid_request_error", "Your credit balance is too low"), continues=held)
    assert (reply.ending, totals(reply.usage)) == ("unavailable", Usage(0))


def test_a_conversation_that_is_gone_is_unavailable_and_costs_nothing(second, server, held):
    kept_sessions(second.scratch)[held].unlink()
    before = len(server.requests)
    reply = second.run(DONE, continues=held)
    assert (reply.ending, reply.usage, len(server.requests)) == ("unavailable", Usage(0), before)
    assert "no longer has the conversation" in reply.problem and held in reply.problem
