"""This module writes the gatewright.toml that `init` proposes."""

import json
import re
import shutil
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.inputs import detect_node, detect_python, project_files
from gatewright.inputs.detect import detect_commands, project_folder
from gatewright.inputs.project_files import Detected, json_table, peek, table
from gatewright.inputs.shell_commands import in_folder, without_folder

TEMPLATE = """\
# Gatewright's settings for this repository. Every one is optional.

# The coding agent: claude, codex, gemini, opencode, or a name from [harnesses].
{harness}
# roles.critic.harness = "codex"   # another for one role. Also nodes.ID and tiers.TIER, and model and effort

# Work lands only if this passes. It runs in a private copy of the repository.
{test}

# Installs what the project needs. It runs before every check, which starts with no untracked or ignored files.
{setup}

# copy = [".env"]                  # untracked files that a copy needs
# keep = ["target/"]               # ignored paths that one check may leave for the next, to save time
# junit = "reports/*.xml"          # results by test, from a runner other than those of Python, Node, Go and Rust
# pass_env = ["DATABASE_URL"]      # commands inherit only a short safe list, and these
# protect = ["tests/acceptance/"]  # paths that no agent may change
# hidden = ["tests/held-out/"]     # paths that only checks and critics see

# On Linux with bubblewrap, agents and commands see only their copy, the system and your toolchains.
# sandbox = "auto"                 # or "required", or "off"
# readable = ["~/datasets"]        # more that they may read. Also `writable`
# hosts = ["api.stripe.com"]       # more that they may reach, beside the provider and the package indexes

# Work lands only if these pass too. The settings above must stay above this header.
[checks]
{checks}

# A run stops to ask when it reaches a limit. These are the defaults.
[limits]
# usd = 20                         # or "unlimited", on a flat-rate plan
# dispatches = 40                  # executions of an agent or a check
# minutes = 240
"""
# Names of scripts and make targets. Only the first of each row that a project has is proposed.
SCRIPTS = (
    ("lint", "lint:check", "check:lint"),
    ("format:check", "format-check", "check:format", "check-format", "fmt:check", "fmt-check", "format", "fmt"),
    ("typecheck", "type-check", "check-types", "check:types", "types:check", "typing", "mypy"),
)
# A project that uses one of these needs it for its tests too.
TOOLCHAINS = {"go", "gofmt", "cargo", "node", "npm", "pnpm", "yarn", "bun", "echo", "test", "git"}
RUNS_ANOTHER = re.compile(r"^(?:\w+=\S* +)*(?:(?:python3? -m|(?:uv|poetry|pdm|pipenv) run|npx|pnpm exec) +)?")


@dataclass(frozen=True)
class ProposedCheck:
    name: str
    command: str
    works: bool  # whether its tools are there in a fresh clone, after the detected `setup`


def render_config(detected: Detected, harness: str | None, checks: Sequence[ProposedCheck] = ()) -> str:
    return TEMPLATE.format(
        harness=_setting("harness", harness, example="claude"),
        test=_setting("test", detected.test, example="make test"),
        setup=_setting("setup", detected.setup, example="make install"),
        checks="\n".join(map(_check, checks)) or _setting("lint", None, example="make lint"),
    )


def _check(check: ProposedCheck) -> str:
    line = _setting(check.name, check.command, example="")
    return line if check.works else f"# {line}  # first make sure that `setup` installs its tools"


def _setting(key: str, value: str | None, example: str) -> str:
    return f"{key} = {json.dumps(value, ensure_ascii=False)}" if value else f'# {key} = "{example}"'


# Finding the lint, format and type commands that a project configures, for `init` to propose


def propose_checks(root: Path, start: Path) -> list[ProposedCheck]:
    folder = project_folder(root, start)
    project, setup = root / folder, without_folder(detect_commands(root, start).setup or "")
    tools = TOOLCHAINS | detect_python.installed(project, setup) | detect_node.installed(project, setup)
    found = [
        ProposedCheck(name, command, _has_tools(command, tools)) for name, command in detect_python.checks(project)
    ]
    found += [*_node(project, tools), *_go(project), *_rust(project)]
    recipes = project_files.recipes(project)
    for target in _chosen(recipes):
        if works := _has_tools(recipes[target], tools):  # the project's own recipe has the right arguments
            found = [each for each in found if not _is_run_by(recipes[target], each.command)]
        found.append(ProposedCheck(f"make-{target}", f"make {target}", works))
    return [replace(each, command=in_folder(folder, each.command)) for each in found]


def _chosen(scripts: dict[str, str]) -> list[str]:
    return [name for row in SCRIPTS for name in [name for name in row if name in scripts][:1]]


def _has_tools(script: str, tools: set[str]) -> bool:
    commands = (RUNS_ANOTHER.sub("", part.strip()).split() for part in re.split(r"&&|\|\|?|[;\n]", script))
    programs = {words[0] for words in commands if words}
    return bool(programs) and programs <= tools


def _is_run_by(recipe: str, command: str) -> bool:
    words = command.split()
    return " ".join(words[: 2 if words[0] in ("ruff", *TOOLCHAINS) else 1]) in recipe


def _node(project: Path, tools: set[str]) -> Iterator[ProposedCheck]:
    scripts = {name: str(text) for name, text in table(json_table(project / "package.json"), "scripts").items()}
    for name in _chosen(scripts):
        called = re.findall(r"\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:-]+)", scripts[name])
        script = "\n".join([scripts[name], *(scripts.get(other, "") for other in called)])
        if not re.search(r"--watch\b|\btsc\b[^&|;\n]* -w\b", script) and not detect_node.NEVER_ENDS.search(script):
            yield ProposedCheck(
                name.replace(":", "-"), f"{detect_node.manager_of(project)} run {name}", _has_tools(script, tools)
            )


def _go(project: Path) -> Iterator[ProposedCheck]:
    if packages := project_files.packages(project):
        yield ProposedCheck("vet", f"go vet {packages}", works=True)
        yield ProposedCheck("gofmt", f"go fmt {packages}", works=True)  # `gofmt -l` exits 0 whatever it finds


def _rust(project: Path) -> Iterator[ProposedCheck]:
    if not (manifest := peek(project / "Cargo.toml")):
        return
    ci = "\n".join(map(peek, [*project.glob(".github/workflows/*.y*ml"), project / ".gitlab-ci.yml"]))
    if "lints.clippy" in manifest or "cargo clippy" in ci or any(project.glob("*clippy.toml")):
        strict = " -- -D warnings" if re.search(r"cargo clippy.*-D ?warnings", ci) else ""
        yield ProposedCheck("clippy", f"cargo clippy --workspace{strict}", bool(shutil.which("cargo-clippy")))
    if "cargo fmt" in ci or any(project.glob("*rustfmt.toml")):
        yield ProposedCheck("rustfmt", "cargo fmt --all --check", bool(shutil.which("cargo-fmt")))
