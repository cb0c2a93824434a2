"""This module looks at the checkout for what would make a run fail, or mislead, after money has been spent."""

import re
import shlex
import shutil
from collections.abc import Iterable, Iterator
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.events.config import Config
from gatewright.graph import prose
from gatewright.graph.document import MaxIterations
from gatewright.graph.shape import Shape
from gatewright.harnesses.acp.folders import agent_name
from gatewright.inputs import copied_files, shell_commands
from gatewright.inputs.config_file import CONFIG_NAME
from gatewright.inputs.detect import PathDependency, folders_up, is_member, outside_dependencies, project_folder
from gatewright.inputs.shell_commands import folder_of, in_folder, without_folder
from gatewright.isolation import steps, trust
from gatewright.journal.database import network_file_system
from gatewright.process.environment import editable_installs, find_program
from gatewright.repo.repository import Repository


def unread_settings(root: Path, cwd: Path) -> list[str]:
    """Warn of a gatewright.toml in a subfolder. With none at the root, refuse, since its limits would not apply."""
    folders = dict.fromkeys([*folders_up(root, cwd), root / project_folder(root, cwd)])
    paths = [folder / CONFIG_NAME for folder in folders if folder != root and (folder / CONFIG_NAME).exists()]
    said = [f"{path} is not read: settings belong at the root of the repository." for path in paths]
    if paths and not (root / CONFIG_NAME).exists():
        prefix = in_folder(paths[0].parent.relative_to(root).as_posix(), "")
        remedy = f"Move it to {root}. Start its commands with `{prefix.strip()}`, and give its paths from the root."
        raise GatewrightError(said[0], remedy)
    return said


def require_no_git_crypt(repo: Repository) -> None:
    """Refuse a repository that git-crypt has unlocked.

    Its filter needs the key in each workspace, where agents could read that and every secret.
    """
    if any(key.startswith("filter.git-crypt") for key in repo.settings()):
        raise GatewrightError(
            f"{repo.root} is unlocked with git-crypt, and workspaces cannot be made without giving agents its key.",
            "Run Gatewright in a second clone that you leave locked. List the encrypted paths under `protect` in "
            "gatewright.toml, since a locked clone would commit an edit to them in plain text.",
        )


def path_dependencies(config: Config, root: Path, files: list[str]) -> list[str]:
    """Refuse a dependency outside the repository that the commands need, and return warnings about any others."""
    configured = list(filter(None, [config.setup, config.test, *config.checks.values()]))
    found = list(dict.fromkeys(outside_dependencies(root, files)))
    said = {each: f"{each.manifest} depends on {each.path}, which is outside the repository." for each in found}
    # A `setup` that names the path may be there to provide it.
    unprovided = [each for each in found if each.path not in (config.setup or "")]
    if needed := [each for each in unprovided if any(_needs(command, each, root) for command in configured)]:
        raise GatewrightError(
            "\n".join(said[each] for each in needed[:8]),
            "A workspace has nothing beside it. Commit a dependency on a published version, a git URL or a submodule "
            "instead, or on an absolute path that you list under `readable` in gatewright.toml.",
        )
    return [f"{said[each]} Workspaces will not have it." for each in unprovided[:8]]


def _needs(command: str, dependency: PathDependency, root: Path) -> bool:
    project, folders = root / dependency.folder, [root / folder for folder in shell_commands.folders_of(command)]
    is_there = any(
        project == folder or (folder in project.parents and is_member(project, folder)) for folder in folders
    )
    return is_there and not set(dependency.readers).isdisjoint(re.findall(r"[\w.-]+", command))


def require_programs(shape: Shape, config: Config, root: Path) -> None:
    """Refuse a check whose program exists only in the user's checkout.

    A builder would be paid, and then the check could never start.
    """
    for check in [] if config.setup else shape.required_checks():
        program = shell_commands.program_of(without_folder(check.command))
        found = None if "/" in program else shutil.which(program)
        if found and not find_program(program, root):
            raise GatewrightError(
                f"`{check.command}` needs {found}, and checks cannot use what is installed in your checkout.",
                "Set `setup` in gatewright.toml to the command that installs it. `gatewright init` suggests one.",
            )


def guarded_files(shape: Shape, config: Config, read: list[Path], root: Path, files: list[str]) -> tuple[str, ...]:
    """Return the files that judge the work, and that the work may therefore not change."""
    bars = [loop.bar for loop in shape.graph.loops if loop.bar]
    refs = [item.ref for bar in bars for item in bar.inspects if item.kind == "checklist"]
    checklists = [name for ref in refs if (name := ref if ref in files else prose.path_in(ref))]
    bar_scripts = _scripts((check.command for node in shape.agents for check in shape.bar_checks(node)), files)
    harnesses = [shlex.join(harness.words) for harness in config.harnesses.values()]
    # What a step is there to write is that step's work, and so is a test script that does not exist yet.
    outputs = {output.name for agent in shape.agents.values() for output in shape.outputs(agent)}
    guarded = [name for name in (*checklists, *bar_scripts) if name not in outputs]
    guarded += guarded_scripts([*(check.command for check in shape.required_checks()), *harnesses], root, files)
    guarded += trust.trusted_files(root, files)  # they define commands, and the user's shell loads them
    agents = (agent_name(name, harness) for name, harness in config.harnesses.items() if harness.acp)
    guarded += [f".{name}" for name in agents if name]  # their settings, as `scope.SETTINGS` has those of the CLIs
    inside = (path.resolve() for path in read if path.resolve().is_relative_to(root.resolve()))
    guarded += [path.relative_to(root.resolve()).as_posix() for path in inside]
    return tuple(dict.fromkeys(guarded))


def guarded_scripts(judges: Iterable[str], root: Path, files: list[str]) -> tuple[str, ...]:
    return tuple(script for script in _scripts(judges, files) if script in files or (root / script).is_file())


def _scripts(judges: Iterable[str], files: list[str]) -> list[str]:
    scripts = (script for command in judges for script in shell_commands.scripts_of(command, set(files)))
    return [script for script in scripts if not script.startswith(("/", "../"))]


def require_committed(shape: Shape, config: Config, root: Path, files: list[str]) -> None:
    """Refuse a check that runs a script which the user has not committed."""
    copied = list(copied_files.paths(root, config.copy))
    for check in [] if config.setup else shape.required_checks():
        # Only its first command, since that may build what the rest runs.
        first = re.split(r"[;&|\n]", without_folder(check.command))[0]
        for script in _scripts([in_folder(folder_of(check.command), first)], files):
            path = root / script
            if script not in files and path.is_file() and not any(map(path.is_relative_to, copied)):
                message = f"`{check.command}` runs {script}, which is in your checkout but not in the last commit."
                raise GatewrightError(message, "Commit it, or have `setup` or `copy` in gatewright.toml provide it.")


def warnings(repo: Repository, shape: Shape, config: Config) -> Iterator[str]:
    if kind := network_file_system(repo.common_dir):
        yield f"This repository is on a network file system ({kind}). Use Gatewright on it from one machine only."
    for install in editable_installs(repo.root, [check.command for check in shape.required_checks()]):
        yield (
            f"{install.environment} has an editable install that points at your checkout. "
            "Checks import the candidate instead, through PYTHONPATH."
        )
    for pattern in config.copy:
        if not any(copied_files.paths(repo.root, [pattern])):
            yield f"`copy` names {pattern}, which is not in your checkout."
    caps = [stop.n for loop in shape.graph.loops for stop in loop.stops if isinstance(stop, MaxIterations)]
    if caps and (rounds := config.limits.rounds) and rounds > max(caps):
        yield f"rounds = {rounds} does not raise the graph's own cap of {max(caps)}. --limit rounds={rounds} does."
    yield from steps.sandbox_warnings(
        config, repo.root, hides=any(map(config.hidden_from, shape.dispatched_agents.values()))
    )
    if not shape.required_checks():
        yield "No command checks this work. Pass --test CMD to add one."
