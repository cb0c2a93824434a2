"""What the conformance suite does not ask of the pinned CLIs over ACP."""

import re
from dataclasses import replace

import pytest

from tests.support.clients import OVER_ACP
from tests.support.graphs import critic, graph
from tests.support.trials import Trial, replies

pytestmark = pytest.mark.harnesses


@pytest.mark.parametrize("name", OVER_ACP)
def test_a_critic_is_refused_an_edit_and_a_command_and_may_write_its_report(make_project, clients, name):
    client = clients(name)
    trial = Trial(make_project(), client, "required")

    def report(request):
        return client.write(re.search(r"/[\w/.-]+/REVIEW\.md", request.text)[0], "Sound").arguments

    run = trial.run(
        client.write("new.txt", "meddled"),
        client.shell("touch other.txt"),
        replace(client.write("", ""), arguments=report),
        client.result({"verdict": "pass", "summary": "Sound"}),
        document=graph([critic(allow=["read-files", "write-outputs"], outputs=["REVIEW.md"])], ["critic done pass"]),
    )
    (reply,) = replies(run)
    assert (run.status().state, reply["refused_calls"]) == ("succeeded", ("edit new.txt", "execute touch other.txt"))
    assert "discarded" not in "".join(entry.text for entry in run.log())
