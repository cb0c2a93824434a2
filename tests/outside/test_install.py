"""Installed outside the checkout, with only the dependencies that it declares."""

import pytest

from tests.support.git import git

pytestmark = [pytest.mark.install, pytest.mark.timeout(600)]


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_an_installed_copy_runs_the_demo(user, tmp_path, source):
    user.install(user.build_wheel() if source == "wheel" else f"git+{user.clone_project().as_uri()}")

    output = user.run("gatewright", "demo", "sample", cwd=tmp_path)

    sample = tmp_path / "sample"
    assert git(sample, "rev-list", "--count", "main") == "2"
    assert git(sample, "log", "-1", "--format=%(trailers:key=Gatewright-Run,valueonly)", "main") == "demo"
    assert git(sample, "show", "--name-only", "--format=", "main").split() == ["bill.py", "test_bill.py"]
    assert git(sample, "status", "--porcelain") == ""
    assert f"Landed on main as {git(sample, 'rev-parse', 'main')[:10]}" in output
    user.run("python3", "-m", "unittest", cwd=sample)
