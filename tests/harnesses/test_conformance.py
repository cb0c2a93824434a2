"""What every harness must do, shown with the real CLIs in whole runs, inside the sandbox and outside it.

Two of them are also run over ACP, inside it. They report less there, so a test says what it expects of them instead.
"""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import product

import pytest

import gatewright
from gatewright.events.replies import KINDS, Share
from gatewright.harnesses.dispatch import _Listener
from tests.support.clients import KEY, NAMES, OVER_ACP
from tests.support.model_server import Hold, Step, Tokens
from tests.support.processes import eventually
from tests.support.project import asked, finished
from tests.support.trials import BOTH, DONE, REVIEW, Trial, replies

pytestmark = pytest.mark.harnesses


SANDBOX = {"outside": "off", "inside": "required"}
CASES = [*product(SANDBOX, NAMES), *product(["inside"], OVER_ACP)]


@pytest.fixture(params=CASES, ids="-".join)
def trial(request, make_project, clients):
    place, name = request.param
    return Trial(make_project(), clients(name), SANDBOX[place])


@pytest.fixture
def client(trial):
    return trial.client


@contextmanager
def driving(run):
    """The run is cancelled on the way out."""
    with ThreadPoolExecutor() as pool:
        driver = pool.submit(run.drive)
        try:
            yield
        finally:
            with suppress(gatewright.GatewrightError):  # it has ended
                run.cancel()
            driver.result()


def waiting(run):
    return eventually(lambda: next((a.doing for a in run.status().active if "waiting" in a.doing), None), 120)


def test_it_edits_files_and_its_usage_is_what_the_server_sent(trial, client):
    odd = Tokens(input=1234, output=567, cache_read=8901, cache_write=0)
    result = client.result({"summary": "Made both", "commit_message": "Add two files"})
    run = trial.run(client.write("a.txt", "by tool\n"), client.shell("echo by shell > b.txt", tokens=odd), result)
    assert run.status().state == "succeeded", run.status().questions
    assert (trial.project.show("a.txt"), trial.project.show("b.txt")) == ("by tool", "by shell")
    assert trial.project.git("log", "-1", "--format=%s") == "Add two files"
    assert not trial.left_running()

    (charge,), sent = run.cost().charges, trial.server.sent
    if client.acp:
        assert charge.spent.turns == 3 and 0 < charge.spent.tokens <= sum(each.total for each in sent)
        assert (charge.basis, charge.spent.usd) == charged_over_acp(client, sent)
        return
    (used,) = run.cost().by["model"]
    assert (charge.spent.tokens, charge.spent.turns) == (sum(each.total for each in sent), 3)
    assert (used.output, used.cache_read) == (sum(each.output for each in sent), sum(each.cache_read for each in sent))
    assert used.cache_write == sum(each.cache_write for each in sent) * (client.name != "gemini")  # it has no such
    assert charge.basis == ("harness" if client.reports_dollars else "prices")
    assert charge.spent.usd == pytest.approx(listed_price(client.model, used), abs=1e-6)


def charged_over_acp(client, sent):
    if not client.reports_dollars:
        return "estimate", 1.0
    used = Share(client.model, **{kind: sum(getattr(each, kind) for each in sent) for kind in KINDS})
    return "harness", pytest.approx(listed_price(client.model, used), abs=1e-6)


def listed_price(model, used):
    from genai_prices import Usage, calc_price

    cache = {"cache_read_tokens": used.cache_read, "cache_write_tokens": used.cache_write}
    usage = Usage(input_tokens=used.tokens - used.output, output_tokens=used.output, **cache)
    return float(calc_price(usage, model.rpartition("/")[2]).total_price)


def test_a_critic_gives_a_verdict_and_its_edit_is_discarded(trial, client):
    prose = Step(text="It all looks fine. Verdict: pass", repeat=True)
    finding = {"id": "F1", "message": "A nit", "severity": "minor", "place": "value.txt:1"}
    verdict = {"verdict": "pass", "summary": "Sound", "findings": [finding]}
    bounced = client.result(verdict, when="Its result could not be used")
    run = trial.run(bounced, client.shell("echo meddled > value.txt"), prose, document=REVIEW, subscription=True)
    status = run.status()
    assert [reply.get("verdict") for reply in replies(run)] == [None, "pass"]
    assert [(review.verdict, review.findings) for review in status.reviews] == [("pass", tuple(verdict["findings"]))]
    assert "Changes in its workspace to value.txt were discarded" in "".join(entry.text for entry in run.log())
    assert (status.state, status.candidate) == ("succeeded", trial.project.base)


def test_a_budget_stops_it_midway(trial, client):
    budget = {"turns": 2} if client.acp else {"usd": 0.03}  # over ACP, only its responses are seen as they come
    run = trial.run(client.shell("echo more >> notes.txt; sleep 0.3", repeat=True), **budget)
    assert asked(run) == "budget"
    spent, sent = run.status().spent, trial.server.sent
    if client.acp:
        assert (spent.dispatches, spent.turns) == (1, 3)
        assert spent.usd > 0 and run.cost().charges[0].basis == charged_over_acp(client, sent)[0]
    else:
        assert spent.dispatches == 1 and 0.03 <= spent.usd < 0.03 + spent.usd / spent.turns
    assert len(sent) <= spent.turns + client.responses_past_a_budget
    assert not trial.left_running()


def test_a_refused_login_is_asked_about_at_once_and_for_nothing(trial, client):
    run = trial.run(client.refusal(401))
    assert asked(run) == "failed"
    assert f"[harnesses.{client.name}]" in run.status().questions[0].message
    assert [reply["failure"] for reply in replies(run)] == ["not-logged-in"]
    assert (run.status().spent.usd, run.status().spent.dispatches) == (0, 0) and len(trial.server.requests) <= 3


def test_it_backs_off_from_a_429(trial, client):
    run = trial.start(client.refusal(429))
    with driving(run):
        assert waiting(run).endswith("waiting 30 s")
        assert [reply["failure"] for reply in replies(run)] == ["overloaded"]
        assert (run.status().spent.usd, run.status().spent.dispatches) == (0, 0)


def test_a_usage_limit_is_waited_out_and_the_conversation_resumed(trial, client):
    resets_at = (int(time.time()) // 60 + 120) * 60
    run = trial.start(client.shell("echo first-half > a.txt"), client.usage_limit(resets_at), subscription=True)
    with driving(run):
        doing, (reply,) = waiting(run), replies(run)
        if client.acp:  # neither passes on the time
            assert doing.endswith("waiting 30 s") and run.status().spent.usd > 0
        else:
            assert "when its usage limit resets" in doing
            assert (reply["failure"], reply["resets_at"]) == ("usage-limit", pytest.approx(resets_at, abs=90))
        trial.server.replace(client.result(DONE, when="echo first-half"))
        run.hurry()
        assert eventually(lambda: run.status().landed, 120)
    assert trial.project.show("a.txt") == "first-half"
    assert_two_responses_were_counted(trial, run.status().spent)


def assert_two_responses_were_counted(trial, spent):
    if trial.client.acp:
        assert spent.turns == len(trial.server.sent) == 2
    else:
        assert spent.tokens == sum(each.total for each in trial.server.sent) == 2 * Tokens().total


def test_a_stalled_stream_is_silence_and_a_long_command_is_not(trial, client):
    stalled = replace(client.result(DONE), stalls=True, repeat=True)
    run = trial.start(client.shell("sleep 4; echo slept > a.txt"), stalled)
    with driving(run), pytest.MonkeyPatch.context() as patch:
        # Once the CLI is up, since on a busy machine it takes longer to start than a test should wait for silence.
        eventually(lambda: any(process.info["name"] == "sleep" for process in trial.left_running()), 120)
        patch.setattr(_Listener, "_silence", property(lambda _: 3, lambda *_: None), raising=False)
        assert eventually(lambda: replies(run), 120)[0]["failure"] == "silence"
    assert trial.project.show("a.txt", "gatewright/fix") == "slept"


def test_cancel_ends_it_and_its_command_and_keeps_its_edits(trial, client, home):
    run = trial.start(client.shell(f"echo '{KEY}' >&2; echo begun > a.txt; sleep 600"))
    with driving(run):
        eventually(lambda: list(home.glob(".local/state/gatewright/*/writer-0/files/a.txt")), 120)
        eventually(lambda: any(process.info["name"] == "sleep" for process in trial.left_running()))
    assert (run.status().state, trial.left_running()) == ("cancelled", [])
    assert trial.project.show("a.txt", "gatewright/fix") == "begun"
    if client.acp:  # it has heard the cancel, and answered it
        (prompt,) = (trial.project.root / ".git/gatewright").rglob("prompt.md")
        assert "[cancelled]" in prompt.with_name("log").read_text()
    else:
        assert run.status().spent.tokens == Tokens().total * client.meters_before_tools
    assert run.status().spent.usd > 0
    stored = (path for path in (trial.project.root / ".git/gatewright").rglob("*") if path.is_file())
    assert not [path for path in stored if KEY.encode() in path.read_bytes()]


def test_after_the_engine_is_killed_it_resumes_and_nothing_is_counted_twice(trial, client):
    hold = Hold()
    trial.start(client.shell("echo first-half > a.txt"), client.result(DONE, hold=hold, stalls=True))
    engine = trial.project.spawn("resume", "fix")
    hold.wait()
    eventually(lambda: trial.project.status().spent.turns)
    # A CLI saves its conversation a moment after the fact.
    eventually(lambda: client.saved("echo first-half"))
    engine.kill()
    finished(engine, -9)
    eventually(lambda: not trial.left_running(), 5)
    trial.server.replace(client.result(DONE, when="echo first-half"))
    status = gatewright.get("fix", cwd=trial.project.root).drive()
    assert (status.state, trial.project.show("a.txt")) == ("succeeded", "first-half")
    assert_two_responses_were_counted(trial, status.spent)


@pytest.mark.parametrize("sandbox", SANDBOX.values(), ids=SANDBOX)
def test_claude_code_builds_and_codex_reviews(make_project, clients, sandbox):
    claude, codex = clients("claude"), clients("codex")
    codex.server.add(codex.result({"verdict": "pass", "summary": "Sound"}, when="+by claude"))
    trial = Trial(make_project(), claude, sandbox)
    run = trial.run(claude.write("a.txt", "by claude\n"), claude.result(DONE), document=BOTH, others={"critic": codex})
    assert trial.project.show("a.txt") == "by claude"
    assert [(c.role, c.harness, c.basis) for c in run.cost().charges] == [
        ("builder", "claude", "harness"),
        ("critic", "codex", "prices"),
    ]
    assert [agent.harness for agent in run.check_receipt().receipt.agents] == ["claude", "codex"]
