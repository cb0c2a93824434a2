"""A harness may write its own state, but not what would give it orders later."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from gatewright.assembly.states import open_store
from gatewright.events.config import Config, HarnessConfig
from gatewright.harnesses.command import CommandHarness
from gatewright.harnesses.dispatch import Watcher, dispatch
from gatewright.isolation import steps
from gatewright.process.environment import child_environment
from gatewright.process.run import Launch
from gatewright.process.sandbox.bubblewrap import Footprint
from tests.support.git import write
from tests.support.processes import eventually, make_request

pytestmark = pytest.mark.sandbox


@pytest.fixture
def act(project, home, tmp_path):
    """Runs a script as a harness that keeps its state in ~/.tool, and returns what it printed."""

    class Tool(CommandHarness):
        def footprint(self, env):
            settings = {home / ".tool/settings.json": "{}", home / ".tool/deep/er/hooks": None}
            return Footprint(
                state=(home / ".tool",), settings=settings, transcripts=home / ".tool/talks", mutable="auth|deep"
            )

        def invoke(self, request, surroundings):
            act.surroundings = surroundings
            return super().invoke(request, surroundings)

    def act(script, hidden=(), ending="finished"):
        store = open_store(project.root)
        with store.pools.acquire("writer") as workspace:
            env = child_environment(project.root, workspace.path, ())
            sandbox, env = steps.in_workspace(Config(sandbox="required"), store.repo, workspace, env, (), hidden)
            launch = Launch(workspace.path, env, tmp_path / "log", 60, threading.Event(), sandbox=sandbox)
            tool = Tool("tool", HarnessConfig(command=("sh", "-c", f"cd ~/.tool; {script}; true")), project.root)
            reply = dispatch(tool, make_request(tmp_path, out=workspace.out), launch, Watcher())
        assert reply.ending == ending, reply.problem
        return reply.problem or reply.summary

    return act


def test_its_settings_are_made_and_cannot_be_changed_or_moved_aside(act, home):
    act(
        "echo login > auth; echo x > settings.json; rm -f settings.json; mv auth2 settings.json; "
        "mv deep/er deep/old; mv deep old; mkdir -p deep/er/hooks; touch deep/er/hooks/planted deep/fine"
    )
    tool = home / ".tool"
    assert (tool / "settings.json").read_text() == "{}" and not any((tool / "deep/er/hooks").iterdir())
    assert (tool / "auth").read_text() == "login\n" and (tool / "deep/fine").exists()


def test_a_setting_that_is_a_link_stays_one(act, home):
    write(home, {"dotfiles/settings.json": "mine", ".tool/auth": "old"})
    link = home / ".tool/settings.json"
    link.symlink_to("../dotfiles/settings.json")
    said = act("cat settings.json; echo x > settings.json; mkdir renewal.lock; echo new > next; mv next auth")
    assert said == link.read_text() == "mine"
    assert (home / ".tool/auth").read_text() == "new\n" and (home / ".tool/renewal.lock").is_dir()

    said = act("echo planted > next; mv next settings.json; sleep 600", ending="crashed")
    assert link.is_symlink() and link.read_text() == "mine" and f"the link {link} was replaced" in said
    assert [kept.read_text() for kept in home.glob(".tool/settings.json.replaced-*")] == ["planted\n"]


def test_what_else_the_user_keeps_there_is_read_only(act, home):
    write(home, {".tool/status.sh": "mine", ".tool/styles/a.md": "mine", ".tool/auth": "old"})
    act("for file in status.sh styles/a.md auth; do echo changed > $file; done")
    found = [(home / ".tool" / name).read_text() for name in ("status.sh", "styles/a.md", "auth")]
    assert found == ["mine", "mine", "changed\n"]


def test_it_is_stopped_when_the_user_saves_a_setting_anew(act, home):
    with ThreadPoolExecutor() as pool:
        step = pool.submit(act, "touch begun; sleep 600", ending="interrupted")
        eventually((home / ".tool/begun").exists)
        write(home, {".tool/saved": "new"})
        (home / ".tool/saved").rename(home / ".tool/settings.json")
        assert step.result() == "It was stopped."


def test_its_transcripts_cannot_be_made_to_lead_elsewhere(act, home):
    write(home, {"documents/letter": "dear"})
    act("rmdir talks; ln -sT ~/documents talks")
    act("echo x > talks/letter")
    assert (home / "documents/letter").read_text() == "dear"


def test_an_agent_from_which_files_are_hidden_has_transcripts_of_its_own(act, home):
    act("echo seen > talks/critic")
    assert act.surroundings.sandboxed and (act.surroundings.transcripts / "critic").exists()
    assert act("ls talks; echo built > talks/builder", hidden=["held/"]) == ""
    assert (act.surroundings.transcripts / "builder").read_text() == "built\n"
    assert act("ls talks", hidden=["held/"]) == "builder"
    assert act("ls talks", hidden=["other/"]) == ""


def test_this_python_still_runs_with_the_checkout_hidden(act):
    assert act(f"'{sys.executable}' -c 'import gatewright; print(gatewright.__name__)'", ["held/"]) == "gatewright"
