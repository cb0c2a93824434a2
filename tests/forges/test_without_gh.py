"""What needs no `gh`: addresses, text, and git's side of a push."""

import shutil

import pytest

from gatewright import GatewrightError
from gatewright.events.receipt import Consent, PassedReview, Receipt
from gatewright.events.records import IssueReference
from gatewright.forges.base import RepositoryAddress, address_of
from gatewright.forges.description import LONGEST_BODY, Description, as_shown_on_forge, inert, span, spliced
from gatewright.forges.github.client import issue_at
from gatewright.process.masking import Scrubber
from gatewright.repo.remote import Remote, upstream_of
from gatewright.repo.repository import Repository
from tests.support.git import commit, git

HOME = RepositoryAddress("github.com", "acme/widgets.js")


def test_a_remote_names_its_repository(project):
    remote = Remote(Repository.discover(project.root), "origin")
    project.git("remote", "add", "origin", "../a/local/folder")
    with pytest.raises(GatewrightError, match="not a repository on GitHub"):
        address_of(remote)
    project.git("config", "url.https://github.com/.insteadOf", "hub/")
    for start in ("https://me:secret@GitHub.com/", "git@github.com:", "ssh://git@ssh.github.com:443/", "hub/"):
        for end in ("", ".git"):
            project.git("remote", "set-url", "origin", f"{start}acme/widgets.js{end}")
            assert address_of(remote) == HOME


def test_an_issue_is_a_number_or_a_url_on_the_same_host():
    assert issue_at(HOME, "7") == issue_at(HOME, "#7") == (HOME.repository, 7)
    assert issue_at(HOME, "https://github.com/acme/plans/issues/9?x=1") == ("acme/plans", 9)
    for given in ("", "0", "-1", "7/../8", "https://github.com/a/b/pull/9", "https://other.localhost/a/b/issues/9"):
        with pytest.raises(GatewrightError):
            issue_at(HOME, given)


@pytest.mark.parametrize(
    ("written", "seen"),
    [
        ("a<!-- b\n\nc -->d<!--e-->", "ad"),
        ("a\n<!-- never closed\nb", "a"),
        ("<!-- b <!-- c -->a", "a"),
        ("a <!<!-- b -->-- c -->", "a"),
        ("`<!--` opens one", "`<!--` opens one"),
        ("a\n\n[//]: # (b)", "a"),
        ("a\u202eb\u2060c\ufe0f\U000e0069\x00\x1b[8m", "abc"),
    ],
)
def test_what_github_does_not_show_is_dropped(written, seen):
    assert as_shown_on_forge(written) == seen


def test_text_is_made_inert():
    for closer in ("fixes #1", "Closed: a/b#1", "resolve GH-1", "FIX https://github.com/a/b/issues/1", "fi\u200bx #1"):
        assert " issue" in inert(closer)
    assert inert("fix the 1st prefix #1, me@example.com") == "fix the 1st prefix #1, me@example.com"
    assert span("a`\n\n@b") == "`` a` @\u200bb ``"


def test_a_body_that_is_too_long_keeps_its_issue_and_its_cost():
    reviews = [PassedReview(node=f"c{n}", candidate="a", harness="h", model=None) for n in range(50)]
    receipt = Receipt(
        **dict.fromkeys(("run", "graph", "target", "commit", "tree", "parent"), "a"),
        receipt=1,
        candidates=(),
        checks=(),
        agents=(),
        usd=1.5,
        tokens=1,
        dispatches=1,
        reviews=tuple(reviews),
        approved=Consent(how="land", by="Me"),
        estimated=True,
    )
    summaries, issue = {review.node: "\u00e9" * 9000 for review in reviews}, IssueReference(reference="#7", subject="")
    told = Description(
        message="m" * 999, receipt=receipt, summaries=summaries, tasks=[], issue=issue, scrubber=Scrubber()
    )
    body = spliced("Theirs. " * 8000, told.body)
    assert len(body.encode()) <= LONGEST_BODY and len(told.title) <= 256
    assert "Closes #7" in body and "~$1.50" in body and body.count("```") % 2 == 0


def test_a_push_holds_only_on_its_lease_and_a_fetch_moves_no_branch(project, tmp_path):
    git(tmp_path, "clone", "--quiet", "--bare", project.root, bare := tmp_path / "remote.git")
    project.git("remote", "add", "hub", bare)
    repo = Repository.discover(project.root)
    assert upstream_of(repo, "main") == ("hub", "main")
    remote, newer = Remote(repo, "hub"), commit(project.root, {"a": "1"})
    remote.push(newer, "work", replacing=None)
    for lease in (None, project.base):
        with pytest.raises(GatewrightError, match="stale info"):
            remote.push(project.base, "work", replacing=lease)
    before = project.git("for-each-ref", "refs/heads", "refs/remotes")
    assert (remote.fetch("main"), remote.tips("w*")) == (project.base, {"work": newer})
    assert project.git("for-each-ref", "refs/heads", "refs/remotes") == before


def test_a_run_is_refused_without_a_remote_or_without_gh(project, tmp_path, monkeypatch):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    with pytest.raises(GatewrightError, match="has no upstream"):
        project.start(pr=True)
    project.git("remote", "add", "origin", "http://github.localhost/acme/widgets")
    with pytest.raises(GatewrightError, match="gh was not found"):
        project.start(issue=7)
