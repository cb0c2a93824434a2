import pytest

from gatewright.graph.document import Contract
from gatewright.graph.prose import lacking
from tests.support.graphs import builder, critic, graph
from tests.support.playing import play, question
from tests.support.project import FIX, asked

REVIEW = {"sections": ["Findings", "Boundary check"], "when": {"fail": ["Way out"]}}


def reviewed():
    node = critic(outputs=["REVIEW.md"], gatewright={"contract": {"REVIEW.md": REVIEW}})
    return graph([builder(), node], ["builder critic", "critic done pass"])


def review(*headings, verdict="pass"):
    lines = " ".join(f"'## {heading}'" for heading in headings)
    return f"""printf '%s\\n' {lines} > "$GATEWRIGHT_OUT/REVIEW.md"; verdict {verdict}"""


@pytest.mark.parametrize(
    ("text", "found"),
    [
        ("## Out of scope", True),
        ("\ufeff# OUT-OF-SCOPE: ##\r\n", True),
        ("**Out of scope**\n---", True),
        ("Out of scope", False),
        ("## Out of scope, mostly", False),
        ("```\n## Out of scope\n```", False),
        ("````\n```\n## Out of scope\n````", False),
        ("~~~\ncode\n~~~\n## Out of scope", True),
        ("    ## Out of scope", False),
        ("intro\nOut of scope\n-----\n", True),
        ("".join(f"{'  ' * depth}- item\n" for depth in range(30)) + "## Out of scope", True),
        ("- a\n  ```\n  x\n```\n## Out of scope\n", True),
        ("> ## Out of scope\n> quoted", False),
        ("- # Out of scope", False),
    ],
)
def test_what_counts_as_a_section(text, found):
    assert lacking(Contract(sections=("Out of scope",)), None, text) == (() if found else ("Out of scope",))


def test_a_report_is_bounced_with_what_it_lacks(project):
    project.script("critic", review("Findings"), review("boundary CHECK", "Findings", "Way out"))
    status = play(project, reviewed()).status()
    assert "- Boundary check\n- Way out, if your verdict is fail" in project.prompt("critic")
    assert "REVIEW.md lacks these headings: Boundary check." in project.prompt("critic", 2)
    assert (status.state, [(a.name, a.lacking) for a in status.observation.artifacts]) == (
        "succeeded",
        [("REVIEW.md", ())],
    )


def test_a_pass_in_a_report_that_breaks_its_contract_is_no_pass(project):
    project.script("critic", review("Findings"))
    run = play(project, reviewed(), land=True)
    assert (asked(run), project.calls.count("critic"), project.untouched) == ("malformed", 3, True)
    assert run.status().observation.artifacts[0].lacking == ("Boundary check",)
    assert run.status().observation.verification is None


def test_a_section_may_be_required_by_the_verdict(project):
    project.script("critic", review("Findings", "Boundary check", verdict="fail"))
    assert "lacks these headings: Way out." in question(play(project, reviewed())).message


def test_the_graphs_contract_also_holds_for_a_file_of_the_change(project):
    project.script("builder", f"{FIX}; mkdir docs; echo '# Usage' > docs/api.md", "echo '# Errors' >> docs/api.md")
    terms = {"contract": {"docs/api.md": ["Usage", "Errors"]}}
    play(project, graph([builder(outputs=["docs/api.md"])], ["builder done"], gatewright=terms), land=True)
    assert (project.calls, project.show("docs/api.md")) == (["builder"] * 2, "# Usage\n# Errors")
