"""Finds the lint, format and type commands that a project configures, for `init` to propose."""

import re
import shutil
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from gatewright.inputs.command_folder import in_folder, without_folder
from gatewright.inputs.detect import detect_commands, project_folder
from gatewright.inputs.ecosystems import go, json_table, make, node, peek, python_checks, table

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
class Proposal:
    name: str
    command: str
    works: bool  # whether its tools are there in a fresh clone, after the detected `setup`


def propose_checks(root: Path, start: Path) -> list[Proposal]:
    folder = project_folder(root, start)
    project, setup = root / folder, without_folder(detect_commands(root, start).setup or "")
    tools = TOOLCHAINS | python_checks.installed(project, setup) | node.installed(project, setup)
    found = [Proposal(name, command, _has_tools(command, tools)) for name, command in python_checks.checks(project)]
    found += [*_node(project, tools), *_go(project), *_rust(project)]
    recipes = make.recipes(project)
    for target in _chosen(recipes):
        if works := _has_tools(recipes[target], tools):  # the project's own recipe has the right arguments
            found = [each for each in found if not _is_run_by(recipes[target], each.command)]
        found.append(Proposal(f"make-{target}", f"make {target}", works))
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


def _node(project: Path, tools: set[str]) -> Iterator[Proposal]:
    scripts = {name: str(text) for name, text in table(json_table(project / "package.json"), "scripts").items()}
    for name in _chosen(scripts):
        called = re.findall(r"\b(?:npm|pnpm|yarn|bun) (?:run )?([\w:-]+)", scripts[name])
        script = "\n".join([scripts[name], *(scripts.get(other, "") for other in called)])
        if not re.search(r"--watch\b|\btsc\b[^&|;\n]* -w\b", script) and not node.NEVER_ENDS.search(script):
            yield Proposal(name.replace(":", "-"), f"{node.manager_of(project)} run {name}", _has_tools(script, tools))


def _go(project: Path) -> Iterator[Proposal]:
    if packages := go.packages(project):
        yield Proposal("vet", f"go vet {packages}", works=True)
        yield Proposal("gofmt", f"go fmt {packages}", works=True)  # `gofmt -l` exits 0 whatever it finds


def _rust(project: Path) -> Iterator[Proposal]:
    if not (manifest := peek(project / "Cargo.toml")):
        return
    ci = "\n".join(map(peek, [*project.glob(".github/workflows/*.y*ml"), project / ".gitlab-ci.yml"]))
    if "lints.clippy" in manifest or "cargo clippy" in ci or any(project.glob("*clippy.toml")):
        strict = " -- -D warnings" if re.search(r"cargo clippy.*-D ?warnings", ci) else ""
        yield Proposal("clippy", f"cargo clippy --workspace{strict}", bool(shutil.which("cargo-clippy")))
    if "cargo fmt" in ci or any(project.glob("*rustfmt.toml")):
        yield Proposal("rustfmt", "cargo fmt --all --check", bool(shutil.which("cargo-fmt")))
