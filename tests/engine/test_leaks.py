"""A known secret is in no commit that a run makes, whoever writes it and wherever."""

import pytest

from gatewright import GatewrightError
from tests.support.git import commit, write
from tests.support.project import FIX, approved

KEY = "sk_live_Zq81mVx02LpTa7"
LINES = ["MIIEvQIBADANBgkqhkiG9w0BAQEFAASC", "Bq7Lm3Xv9Tz1Rk5Wn8Yc2Hd6Jf4Gs0Pa"]
PEM = "\n".join(["-----BEGIN PRIVATE KEY-----", *LINES, "-----END PRIVATE KEY-----"])
ENV = f'STRIPE_KEY={KEY}\nPRIVATE_KEY="{PEM}"\nREGION=us-east-1\nTOKEN_URL=https://example.com/token\n'


@pytest.fixture
def project(make_project):
    project = make_project({".gitignore": ".env\n"})
    write(project.root, {".env": ENV})
    project.configure('copy = [".env"]')
    return project


def everything_in_git(project):
    return project.git("log", "--all", "--patch", "--text", "--format=%B").replace("\0", "")


@pytest.mark.parametrize(
    ("paste", "name"),
    [
        ('echo "KEY = $STRIPE_KEY" > settings.py', "STRIPE_KEY"),
        ('echo "$PRIVATE_KEY" | sed "s/^/    /" > settings.py', "PRIVATE_KEY"),
        ('echo "$STRIPE_KEY" | iconv -t UTF-16LE > settings.py', "STRIPE_KEY"),
        ('touch "settings.$STRIPE_KEY"', "STRIPE_KEY"),
        ('ln -s "$STRIPE_KEY" settings.py', "STRIPE_KEY"),
        ("cp .env settings.env", "STRIPE_KEY"),
    ],
    ids=["in code", "of several lines", "in UTF-16", "in a name", "in a link", "the whole file"],
)
@pytest.mark.parametrize("is_known", [True, False], ids=["known", "control"])
def test_it_goes_back_to_the_builder_and_is_in_no_commit(project, paste, name, is_known):
    if not is_known:
        project.configure()
        paste = f"cp '{project.root}/.env' .; . ./.env; {paste}"
    project.script("builder", f"{FIX}; [ ! -e .env ] || . ./.env; {paste}", "rm settings.*")
    assert approved(project.run()).landed
    assert any(secret in everything_in_git(project) for secret in (KEY, *LINES)) != is_known
    assert project.calls.count("builder") == 1 + is_known
    assert not is_known or f"has the value of {name}" in project.prompt("builder", 2)


def test_a_builder_that_never_takes_it_out_lands_nothing(project):
    project.script("builder", f"{FIX}; echo {KEY} > settings.py")
    run = project.run(graph="grind", land=True)
    assert run.status().state != "succeeded" and project.untouched and KEY not in everything_in_git(project)


def test_the_file_itself_cannot_be_added_by_force(project):
    project.script("builder", f"{FIX}; rm .gitignore; git add -f .env; git commit -qm 'Keys: {KEY}'", "true")
    project.run()
    assert KEY not in everything_in_git(project)


def test_ordinary_values_and_what_the_base_has_hold_nothing_up(project):
    commit(project.root, {"old.py": KEY})
    project.script("builder", f"{FIX}; cp old.py new.py; echo us-east-1 https://example.com/token > settings.py")
    assert approved(project.run()).landed
    assert project.show("new.py") == KEY and project.calls.count("builder") == 1


def test_a_password_that_is_one_word_is_masked_and_stays_in_code(project):
    write(project.root, {".env": "POSTGRES_PASSWORD=docker"})
    project.script("builder", f"{FIX}; echo use docker | tee notes.txt")
    run = project.run()
    assert approved(run).landed and project.show("notes.txt") == "use docker"
    assert "use [masked]" in run.output(1).read_text()


@pytest.mark.parametrize("line", [f"# OLD_KEY={KEY}", f"A_KEY={KEY}\nA_KEY=other", f"A_KEY='{KEY}${{s}}x'"])
def test_a_value_that_is_not_in_force_is_a_secret_too(project, line):
    write(project.root, {".env": line})
    project.script("builder", f"{FIX}; cp .env example.txt", "rm example.txt")
    assert approved(project.run()).landed and KEY not in everything_in_git(project)


def test_a_hooks_edit_does_not_bring_it_in(project):
    project.hook("pre-commit", f"[ -e mended ] || grep -q sk_ notes.txt || {{ echo {KEY} >> notes.txt; git add -u; }}")
    project.script("builder", f"{FIX}; echo a > notes.txt", "echo a > notes.txt; touch mended")
    assert approved(project.run()).landed
    assert KEY not in everything_in_git(project) and project.show("notes.txt") == "a"


def test_a_persons_edit_is_refused_and_kept(project):
    run = project.run()
    folder = run.edit()
    write(folder, {"settings.py": KEY})
    with pytest.raises(GatewrightError, match=r"settings\.py has the value of STRIPE_KEY"):
        run.finish_edit()
    assert (folder / "settings.py").read_text() == KEY and KEY not in everything_in_git(project)


def test_a_value_that_becomes_known_at_the_gate_does_not_land(project):
    project.script("builder", f"{FIX}; echo Late9Secret7Value3 > settings.py")
    run = project.run()
    write(project.root, {".env": f"{ENV}LATE_TOKEN=Late9Secret7Value3\n"})
    approved(run)
    assert project.untouched and "has the value of LATE_TOKEN" in run.status().questions[0].message


def test_the_goal_does_not_bring_it_into_the_message(project):
    assert approved(project.run(f"Stop using {KEY}")).landed
    assert KEY not in everything_in_git(project)


@pytest.mark.parametrize(
    "content",
    [ENV.encode("utf-8-sig"), ENV.encode("utf-16"), ENV.replace("\n", "\r\n").encode(), b"# caf\xe9\n" + ENV.encode()],
    ids=["with a mark", "UTF-16", "CRLF", "Latin-1"],
)
def test_each_line_is_masked_however_the_file_was_saved(project, content):
    (project.root / ".env").write_bytes(content)
    project.script("builder", f"{FIX}; echo found {KEY} {LINES[1]}")
    assert "found [masked] [masked]" in project.run().output(1).read_text()


def test_a_line_that_cannot_be_read_is_named_before_anything_is_paid_for(project):
    write(project.root, {".env": f'A=1\nSTRIPE_KEY="{KEY}\n'})
    with pytest.raises(GatewrightError, match=r"\.env:2: STRIPE_KEY cannot be read"):
        project.start()
