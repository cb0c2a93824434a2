"""Reports are written by the candidate's code, so they may be anything."""

import json
import os
import subprocess

import pytest

from gatewright.process.masking import Scrubber
from gatewright.suite import recording, tap
from gatewright.suite.recording import Recording, Selection
from tests.support.git import write

XML = """<?xml version="1.0" encoding="{}"?>
<testsuites><testsuite name="Outer"><testsuite name="Sums">
  <testcase classname="calc.Sum" name="é"/>
  <testcase name="fails"><failure message="wrong">got 3</failure></testcase>
  <testcase name="errs"><error message="no such file"/></testcase>
  <testcase name="waits"><skipped/></testcase>
</testsuite></testsuite></testsuites>"""
BOMB = '<!DOCTYPE a [<!ENTITY a "aaaaaaaaaa"><!ENTITY b "&a;&a;&a;&a;">]><testsuite><testcase name="&b;"/></testsuite>'


@pytest.fixture
def started(tmp_path):
    write(tmp_path, {"files/reports/old.xml": '<testsuite><testcase name="committed"/></testsuite>'})
    made = Recording(tmp_path / "files", tmp_path / "out", "reports/*.xml", Scrubber(["sk-live-123456"]))
    made.env = made.start(Selection(), os.environ)
    return made


def outcomes(results):
    return {name: case.outcome for name, case in results.cases.items()}


def test_with_no_report_of_this_run_there_are_no_results(started):
    assert started.read("2 passed") is None


@pytest.mark.parametrize(
    ("codec", "declared"), [("utf-8", "UTF-8"), ("utf-8-sig", "UTF-8"), ("utf-16", "UTF-16"), ("latin-1", "ISO-8859-1")]
)
def test_junit_is_read_in_any_encoding(started, tmp_path, codec, declared):
    write(tmp_path, {"files/reports/new.xml": XML.format(declared).replace("\n", "\r\n").encode(codec)})
    results = started.read("")
    assert outcomes(results) == {
        "calc.Sum::é": "passed",
        "Sums::fails": "failed",
        "Sums::errs": "failed",
        "Sums::waits": "skipped",
    }
    assert results.is_complete and results.cases["Sums::fails"].output == "got 3"


@pytest.mark.parametrize(
    "content", [BOMB, "", "<testsuite><testcase", '<?xml version="1.0" encoding="none"?><a/>', "<a/>" * 30_000]
)
def test_a_report_that_cannot_be_read_makes_the_results_incomplete(started, tmp_path, monkeypatch, content):
    monkeypatch.setattr(started, "_left", 100_000)
    write(tmp_path, {"files/reports/new.xml": content})
    results = started.read("")
    assert (results.cases, results.is_complete) == ({}, False)


def test_a_link_or_a_pipe_is_not_read(started, tmp_path):
    write(tmp_path, {"outside.xml": XML.format("UTF-8")})
    (tmp_path / "files/reports/link.xml").symlink_to(tmp_path / "outside.xml")
    os.mkfifo(tmp_path / "out" / recording.FOLDER / "a.report")
    results = started.read("")
    assert (results.cases, results.is_complete) == ({}, False)


def test_names_stay_text(started, tmp_path):
    names = ["a\x1b[2Jb\nc", "key[sk-live-123456]", "x" * 9000, f"at[{tmp_path}/files/a.txt]", "same", "same"]
    write(tmp_path / "out" / recording.FOLDER, {"a.report": json.dumps([["passed", name, "", ""] for name in names])})
    plain, secret, long, *rest = started.read("").cases
    assert (plain, rest, len(long)) == ("ab c", ["at[a.txt]", "same", "same #2"], 399) and "sk-live" not in secret


def test_another_sitecustomize_still_runs(started, tmp_path):
    write(tmp_path, {"lib/sitecustomize.py": "print('theirs')"})
    script = "PYTHONPATH=lib python3 -c \"import sys; print(any(p.endswith('plugins') for p in sys.path))\""
    done = subprocess.run(script, shell=True, cwd=tmp_path, env=started.env, capture_output=True, text=True)
    assert (done.stdout.split(), done.stderr) == (["theirs", "False"], "")


def test_tap_is_read_with_its_nesting():
    printed = "TAP version 13\n# Subtest: sums\n    # Subtest: add\n    not ok 1 - add\n"
    printed += "      error: 3\n      ...\n    ok 2 - later # SKIP\nnot ok 1 - sums\n"
    cases = [(case.name, case.outcome) for case in tap.read(printed)]
    assert cases == [("sums > add", "failed"), ("sums > later", "skipped"), ("sums", "failed")]
    assert tap.read("ok 1 - with no heading") is None
