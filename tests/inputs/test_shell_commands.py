import pytest

from gatewright.inputs.shell_commands import program_of, scripts_of


@pytest.mark.parametrize(
    ("command", "scripts"),
    [
        ("./check.sh --all", ["check.sh"]),
        ("CI=1 timeout 60 bash -e 'my tools/run.sh' && node b.mjs", ["my tools/run.sh", "b.mjs"]),
        ("uv run --locked python3.12 tools/check.py data.csv", ["tools/check.py"]),
        ("cd web; deno run ../check.ts | tee log", ["check.ts"]),
        ("bash -euo pipefail check.sh>out 2>&1", ["check.sh"]),
        (
            "python3 -W error a.py; node --import tsx b.ts; uv run c.py; coverage run d.py",
            ["a.py", "b.ts", "c.py", "d.py"],
        ),
        ("sh -ec 'python check.py' > logs/out", ["check.py"]),
        ("if true; then (cd a && true) && sh check.sh; fi", ["check.sh"]),
        ("pytest tests/test_checkout.py", []),
        ("python -m pytest tests/test_checkout.py", []),
        ("node --test test/a.js", []),
        ("the builder's tests", []),
    ],
)
def test_scripts_are_what_is_run_and_not_what_is_passed(command, scripts):
    assert list(scripts_of(command)) == scripts


def test_the_program_comes_after_the_variables():
    assert [program_of(command) for command in ("A=1 B=2 make test", "(cd x; make)", "")] == ["make", "cd", ""]
