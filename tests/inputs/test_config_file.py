import re

import pytest

from gatewright.errors import GatewrightError
from gatewright.events.config import Config, HarnessConfig, Limits, Role
from gatewright.inputs.config_file import check_limits, read_config
from gatewright.inputs.config_template import render_config
from gatewright.inputs.project_files import Detected


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "gatewright.toml").write_text(text, encoding=encoding)
        return read_config(tmp_path)

    return read


def test_no_file_means_defaults(tmp_path):
    assert read_config(tmp_path) == Config()


def test_a_whole_file(read):
    text = """
        test = "pytest -k café"
        copy = [".env", "config/local..ini"]
        [limits]
        usd = "unlimited"
        dispatches = 40.0
        [roles.critic]
        estimate_usd = 1.5
        [harnesses.mine]
        command = ["python", "agent.py"]
    """
    assert read(text, "utf-8-sig") == Config(
        test="pytest -k café",
        copy=(".env", "config/local..ini"),
        limits=Limits(usd="unlimited", dispatches=40),
        roles={"critic": Role(estimate_usd=1.5)},
        harnesses={"mine": HarnessConfig(command=("python", "agent.py"))},
    )


@pytest.mark.parametrize(
    ("text", "message", "remedy"),
    [
        ('tests = "x"', ":1: tests is not a known key", 'Did you mean "test"?'),
        ('[limits]\nusd = 5\ntest = "x"', ":3: limits.test is not a known key", "above the first [table] header"),
        ("usd = 5", ":1: usd is not a known key", "under a [limits] header"),
        ("\n[limit]\nusd = 5", ":2: limit is not a known key", 'Did you mean "limits"?'),
        ("limits.usd = nan", ':1: limits.usd should be a number of 0 or more or "unlimited", not nan', "allowed"),
        ("limits = { minutes = inf }", ":1: limits.minutes should be a number of 0 or more, not inf", "allowed"),
        ('[limits]\nusd = "20"', ":2: limits.usd should be", "without quotes: 20"),
        ("limits = 5", ":1: limits should be a table, not 5", "allowed"),
        ("test = 2026-01-01", ":1: test should be a shell command in one string, not 2026-01-01", "allowed"),
        ('setup = "uv\xa0sync"', ":1: setup holds the invisible character U+00A0", "Retype"),
        ('test = " "', ":1: test should be a shell command", "allowed"),
        ('sandbox = "require"', ':1: sandbox should be "auto", "off" or "required"', 'Did you mean "required"?'),
        ('copy = ".env"', ":1: copy should be a list of strings", '[".env"]'),
        ('pass_env = ["A=1"]', ":1: pass_env[0] should be the name of an environment variable", "allowed"),
        ('[harnesses."a b"]\ncommand = "python \'x y.py\'"', ":2: harnesses.a b.command", '["python", "x y.py"]'),
        ('[harnesses.1.models]\nstrng = "m"', ":2: harnesses.1.models.strng is not allowed", 'Did you mean "strong"?'),
        ("test = pytest", ":1:8: this is not TOML", "straight quotes"),
        ('test = "a"\ntest = "b"\n', ":2:11: this is not TOML", "only once"),
        (r'test = "grep \d"', ": this is not TOML", "single quotes"),
        ("a = " + "[" * 5000, ": this is not TOML", "key = value"),
    ],
    ids=lambda value: value[:20],
)
def test_refusals(read, text, message, remedy):
    with pytest.raises(GatewrightError) as refusal:
        read(text)
    assert message in refusal.value.message
    assert remedy in refusal.value.remedy


@pytest.mark.parametrize("path", ["/etc/hosts", "../x", "a/../../x", "~/.netrc", ".", "", ".git/config"])
def test_copies_stay_inside_the_repository(read, path):
    with pytest.raises(GatewrightError, match=r"copy\[1\] should be a path inside the repository"):
        read(f'copy = [".env", "{path}"]')


def test_every_problem_is_listed_in_the_order_of_the_file(read):
    with pytest.raises(GatewrightError) as refusal:
        read('sandbox = 1\nharnes = "x"\n[roles.critic]\neffort = "hgh"\n[limits]\nusd = -1\n')
    assert re.findall(r"toml:(\d: \S+)", str(refusal.value)) == [
        "1: sandbox",
        "2: harnes",
        "4: roles.critic.effort",
        "6: limits.usd",
    ]


def test_limits_from_options():
    typed = {"usd": "unlimited", "dispatch-minutes ": " 2.5", "tokens": "1e6", "rounds": "3"}
    assert check_limits(typed) == Limits(usd="unlimited", dispatch_minutes=2.5, tokens=1_000_000, rounds=3)


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ("dispaches=3", 'Did you mean "dispatches"'),
        ("usd=inf", "The limit usd should be a number"),
        ("minutes=unlimited", "should be a number of 0 or more, not"),
        ("rounds=0", "a whole number of 1 or more, not 0"),
        ("turns=", 'not ""'),
        ("\udcff=\udcff", "is not a known key"),
    ],
    ids=ascii,
)
def test_bad_limit_options(pair, words):
    with pytest.raises(GatewrightError, match=words):
        check_limits(dict([pair.split("=")]))


def test_limits_from_python():
    assert check_limits({"usd": 5, "minutes": None}) == Limits(usd=5)
    with pytest.raises(GatewrightError, match="The limit dispatches should be a whole number of 0 or more, not true"):
        check_limits({"dispatches": True})


def test_the_written_file_reads_back(read):
    test = 'pytest -k "not slow" \\ {x} 🙂'
    assert read(render_config(Detected(test, "make", "python"), "codex")) == Config(
        harness="codex", test=test, setup="make"
    )


def test_its_examples_are_valid_settings(read):
    text = render_config(Detected(None, None, "unknown"), None)
    assert read(text) == Config()
    config = read(re.sub(r"(?m)^# ([\w.]+ = )", r"\1", text))
    assert (config.test, config.copy) == ("make test", (".env",))
    assert config.limits == Limits(usd=20, dispatches=40, minutes=240)


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ('test = "pytest"', "checks.test has the name of a top-level setting"),
        ('setup = "npm ci"', "Move it above the first"),
        ('keep = ["target/"]', "Move it above the first"),
        ('roles.critic.harness = "codex"', "Move it above the first"),
        ('usd = "unlimited"', r"under a \[limits\] header"),
        ('"format:check" = "npm run format:check"', "letters, digits and dashes"),
        ('Hooks = "pre-commit run"', "your commit hooks"),
        ('lint = "ruff\xa0check"', r"invisible character U\+00A0"),
    ],
)
def test_a_bad_line_under_checks(read, line, said):
    with pytest.raises(GatewrightError, match=said) as refusal:
        read(f'[checks]\ntypes = "mypy"\n{line}')
    assert re.findall(r"toml:(\d+)", refusal.value.message) == ["3"]
