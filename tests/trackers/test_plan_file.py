import json
import time

import pytest

from gatewright.errors import GatewrightError
from gatewright.events.config import Limits, Team
from gatewright.events.program_records import MOST_TASKS, Backlog, Task
from gatewright.trackers.plan_file import parse_plan, read_plan

PLANS = {
    "yaml": """\
title: Café
defaults:
  checks: make lint
  limits: {usd: $2, rounds: 3}
tasks:
  - id: 1.10
    goal: Add the table
    paths: db/
    needs:
  - id: é
    goal: |
      Add the route
      id = 3
    needs: 1.10
    checks: []
    graph: grind
    limits: {usd: 0.5}
    team: {mode: delegated, maxHelpers: 3}
""",
    "json": """{"title": "Café", "defaults": {"checks": "make lint", "limits": {"usd": 2, "rounds": 3}},
 "tasks": [
  {"id": 1.10, "goal": "Add the table", "paths": ["db/"], "needs": null},
  {"id": "é", "goal": "Add the route\\nid = 3", "checks": [], "graph": "grind", "limits": {"usd": 0.5},
   "team": {"mode": "delegated", "max_helpers": 3},
   "needs": [1.10]}]}
""",
    "toml": '''\
title = "Café"
[defaults]
checks = ["make lint"]
limits = { usd = 2, rounds = 3 }
[[tasks]]
id = 1.10
goal = "Add the table"
paths = "db/"
[[tasks]]
goal = """
Add the route
id = 3
"""
id = "é"
needs = [1.10]
checks = []
graph = "grind"
limits.usd = 0.5
[tasks.team]
mode = "delegated"
max-helpers = 3
''',
}
TABLE = Task(id="1.10", goal="Add the table", paths=("db/",), checks=("make lint",), limits=Limits(usd=2, rounds=3))
ROUTE = Task(
    id="é",
    goal="Add the route\nid = 3",
    needs=("1.10",),
    graph="grind",
    limits=Limits(usd=0.5, rounds=3),
    team=Team(mode="delegated", max_helpers=3),
)
SAVED = {
    "plain": str.encode,
    "windows": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "decomposed": lambda text: text.replace("é", "e\u0301").encode(),
}


@pytest.fixture
def read(tmp_path):
    return lambda text, suffix="yaml": parse_plan(text, f"plan.{suffix}", tmp_path)


@pytest.fixture
def refusal(read):
    def refused(*args):
        with pytest.raises(GatewrightError) as caught:
            read(*args)
        return str(caught.value)

    return refused


@pytest.mark.parametrize("saved", SAVED)
@pytest.mark.parametrize("suffix", PLANS)
def test_each_format_gives_the_same_tasks_however_it_is_saved(tmp_path, suffix, saved):
    path = tmp_path / f"plan.{suffix}"
    path.write_bytes(SAVED[saved](PLANS[suffix]))
    assert read_plan(path) == Backlog(title="Café", outcome="Café", tasks=(TABLE, ROUTE))


@pytest.mark.parametrize(("suffix", "id_line", "team_line"), [("yaml", 10, 18), ("json", 4, 5), ("toml", 14, 20)])
def test_each_format_names_the_line(refusal, suffix, id_line, team_line):
    assert refusal(PLANS[suffix].replace("é", "a b"), suffix).startswith(f'plan.{suffix}:{id_line}: task "a b": id ')
    said = refusal(PLANS[suffix].replace("delegated", "delegate"), suffix)
    assert said.startswith(f'plan.{suffix}:{team_line}: task "é": team.mode ')
    assert 'Did you mean "delegated"?' in said


def test_ids_and_text_are_taken_as_written(read):
    names = ["1", "1.10", "no", "007", "null", "0x1F", "2026-01-02", "1e3"]
    backlog = read("".join(f"- id: {name}\n  goal:\t{name}  # why\n" for name in names) + "  needs: 007, no\n")
    assert [(task.id, task.goal) for task in backlog.tasks] == list(zip(names, names, strict=True))
    assert (backlog.title, backlog.tasks[-1].needs) == ("plan", ("007", "no"))


def test_anchors_and_merges_are_followed(read):
    first, second = read(
        "- &a {id: a, goal: g, paths: &p [x/], team: solo}\n- {id: b, <<: *a, checks: *p}\n---\n"
    ).tasks
    assert (first.id, second) == ("a", Task(id="b", goal="g", paths=("x/",), checks=("x/",), team=Team()))


def test_a_graph_file_is_found_from_the_plans_folder(tmp_path, monkeypatch):
    (tmp_path / "plans").mkdir()
    (tmp_path / "plans/own.json").write_text("{}")
    (tmp_path / "plans/p.yml").write_text("- {id: a, goal: g, graph: own.json}")
    monkeypatch.chdir(tmp_path)
    assert read_plan((tmp_path / "plans/p.yml").relative_to(tmp_path)).tasks[0].graph == f"{tmp_path}/plans/own.json"


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("\tneeds: a", "Indent with spaces"),
        ("  goal: again", 'the key "goal" appears twice'),
        ("  neds: [a]", 'Did you mean "needs"?'),
        ("  status:", "status is not a known key"),
        ("  needs: [schemma]", 'Did you mean "schema"?'),
        ("  needs: api", "is the task itself"),
        ("  title: Fix bug #12", "would drop the rest of this title"),
        ("  title: Fix: this", "in quotes if it holds a colon"),
        ('  title: "open', "this is not YAML"),
        ("  title: \x07", "U+0007"),
        ("  checks: ! grep TODO a", "for a tag"),
        ("  checks: make\xa0lint", "U+00A0"),
        ("  checks: [{run: a}]", "a shell command"),
        ("  paths: *.py", "in quotes"),
        ("  paths: a/, b/", "several paths"),
        ("  paths: src\\api", "Separate folders with /"),
        ("  paths: ../up", "can match nothing"),
        ("  graph: grnd", 'Did you mean "grind"?'),
        ("  graph: gone.json", "no pattern or file"),
        ("  limits: {usd: -1}", "limits.usd should be"),
        ("  limits: {usd: nan}", "limits.usd should be"),
        ("  team: layered_hybrid", "needs criteria"),
        ("  team: {max_helpers: 1, maxHelpers: 2}", "maxHelpers is not a known key"),
        ("  <<: text", "should merge a table"),
        ("  needs: &loop [*loop]", "an alias of nothing"),
        ("- id: b", "goal is missing"),
        ("- Just words", "should be an object"),
        ("- {id: api, goal: g}", "also that of an earlier task"),
        ("- {id: API, goal: g}", 'only in case from "api"'),
        ("--- [a]", "a second YAML document"),
        *((f"- {{id: {name}, goal: g}}", "its branch") for name in ("a..b", "a.", "a.lock", "-a", "a/b", "é" * 51)),
    ],
)
def test_a_mistake_is_named_with_its_line(refusal, lines, expected):
    said = refusal(f"- id: schema\n  goal: é 🙂\n- id: api\n  goal: 'g'\n{lines}\n")
    assert said.startswith("plan.yaml:5: ")
    assert expected in said


@pytest.mark.parametrize(
    ("text", "suffix", "expected"),
    [
        *(("\n", suffix, "empty") for suffix in PLANS),
        ("# Later\n", "yaml", "the plan is empty"),
        ("tasks: []", "yaml", "a list that is not empty"),
        ("title:\xa0x\ntasks: []", "yaml", "no-break spaces"),
        ("Do it all", "yaml", "not a plan"),
        ('[{"id": "a",\n"id": "b"}]', "json", "plan.json:2:1: "),
        ('[[tasks]]\nid = "a"\nid = "b"\n', "toml", "plan.toml:3:"),
        ("- {id: a, goal: g}", "md", "ends in .yaml"),
    ],
)
def test_what_is_no_plan_is_refused(refusal, text, suffix, expected):
    assert expected in refusal(text, suffix)


def test_every_problem_is_named_at_once(refusal):
    needs = {"a": "b", "b": "c", "c": "[a, d]", "d": "gone", "e": "f", "f": "e"}
    said = refusal("".join(f"- {{id: {name}, goal: g, needs: {need}}}\n" for name, need in needs.items()))
    assert [line for line in said.splitlines() if line.startswith("plan")] == [
        'plan.yaml:4: task "d": needs[0] is "gone", which is no task\'s id.',
        'plan.yaml:1: task "a": needs form a cycle: a -> b -> c -> a.',
        'plan.yaml:5: task "e": needs form a cycle: e -> f -> e.',
    ]


def chain(length, first_needs="[]"):
    needs = [first_needs, *(f"t{n}" for n in range(length - 1))]
    return "".join(f"- id: t{n}\n  goal: Step {n}\n  needs: {need}\n" for n, need in enumerate(needs))


def test_the_longest_chain_is_read_and_its_cycle_found(read, refusal):
    started = time.process_time()
    assert read(chain(MOST_TASKS)).tasks[-1].needs == ("t9998",)
    assert "t0 -> t9999 -> t9998 -> t9997 -> t9996 -> t9995 -> (9,989 more)" in refusal(chain(MOST_TASKS, "t9999"))
    assert time.process_time() - started < 15


BOMB = "a0: &a0 [x]\n" + "".join(f"a{n}: &a{n} [{f'*a{n - 1},' * 9}]\n" for n in range(1, 30))
MANY = [{"id": n, "goal": "g"} for n in range(1000)]
OVERSIZE = {
    "depth": ("[" * 100 + "]" * 100, "yaml", "nested more than 64 deep"),
    "tasks": (chain(MOST_TASKS + 1), "yaml", "at most 10,000"),
    "aliases": (BOMB, "yaml", "aliases written out"),
    "defaults": (json.dumps({"defaults": {"checks": ["make"] * 5000}, "tasks": MANY}), "json", "too large"),
    "bytes": ("#" * 5_000_000, "yaml", "larger than 4 MB"),
    "yaml depth": ("[" * 100_000, "yaml", "nest"),
    "json depth": ("[" * 100_000, "json", "nested more than"),
    "toml depth": ("a = " + "[" * 100_000, "toml", "not TOML"),
    "problems": (json.dumps([task | {"needs": "x"} for task in MANY]), "json", "These are the first 30."),
}


@pytest.mark.parametrize("case", OVERSIZE)
def test_too_much_is_refused_quickly(refusal, case):
    text, suffix, expected = OVERSIZE[case]
    started = time.process_time()
    assert expected in refusal(text, suffix)
    assert time.process_time() - started < 5
