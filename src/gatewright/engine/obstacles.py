"""This module reads from a failed check's output whether something outside the code is missing, and what to do about
it.

This is a guess, and it decides nothing by itself. The core asks a person only if the base fails for the same reason,
and the person can still send the work back. What a builder is there to supply, such as a file or a module of the
project, is never an obstacle.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path

from gatewright.engine import step
from gatewright.engine.step import StepContext
from gatewright.events.jobs import Checked, Obstacle
from gatewright.inputs.detect import detect_commands
from gatewright.inputs.shell_commands import folder_of
from gatewright.process.run import Exit
from gatewright.process.sandbox import hints
from gatewright.repo.workspace import Workspace

MOST = 8
LONGEST_LINE = 500
NAME = r"[^\s:'\"`]+"


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.MULTILINE)


TOOL = _any_of(
    rf"(?:: \d+|\bsh): ({NAME}): not found$",
    rf"({NAME}): command not found$",
    rf"^make(?:\[\d+\])?: ({NAME}): No such file or directory$",
    rf"env: \W?({NAME}?)\W?: No such file or directory$",
    rf"python[\d.]*: No module named ({NAME})$",
    r"could not find python interpreter (?:with spec\(s\):|matching any of the specs) (\S+)",  # tox
    rf"Failed to spawn: `({NAME})`",  # uv
    rf"Executable `({NAME})` not found",  # pre-commit
    rf"no such command: `({NAME})`",  # cargo
    rf"^(?:sh|bash|/bin/sh).*?: ({NAME}): Permission denied$",
)
# The command itself names something that the repository does not have.
ARGUMENT = _any_of(
    r'Missing script: "?([^\s"]+)',
    r"No rule to make target '([^']+)'\.  Stop",
    r"(No targets specified and no makefile found)",
    r"Could not read (package\.json)",
    r"could not find `(Cargo\.toml)`",
    r"(go\.mod) file not found",
    r"ERROR: file or directory not found: (\S+)",  # pytest
    r"error: unrecognized arguments: (\S+).*\n\s*inifile",  # pytest, without a plugin
    r"sh: 0: (?:cannot|Can't) open ([^\s:]+)",
    r"python[\d.]*: can't open file '([^']+)'",
    rf"sh: (?:line )?\d+: cd: (?:can't cd to )?({NAME})",
)
PACKAGE = _any_of(
    r"No module named '(\w+)'",
    r"Cannot find (?:module|package) '(?!node_modules/)((?:@[\w.-]+/)?\w[\w.-]*)",
)
AS_A_MODULE = r"`NAME\b|\bNAME(\.\w|/| (module|package|library))|(module|package|library|import|add) NAME\b"
NO_SUCH_FILE = re.compile(r"no such file|\bENOENT\b|cannot find module|file not found|does not exist", re.IGNORECASE)
PATH = re.compile(r"""(?<![^\s'"`(=])(?:/|\.\./)?[\w.~-]+(?:/[\w.@+-]+)*""")
UNSET = re.compile(r"KeyError|not set|unset|unbound variable|not defined|not found|missing|required", re.IGNORECASE)
FROM_OS_ENVIRON = re.compile(r"""(?:<frozen os>|/os\.py)", line .*\n(?:.*\n){0,2}KeyError: '(\w+)'""")
REF = _any_of(
    r"ambiguous argument '([^']+)': unknown revision",
    r"bad revision '([^']+)'",
    r"Not a valid (?:object|commit) name:? '?([^\s']+)",
    r"couldn't find remote ref (\S+)",
    r"fatal: '([^']+)' does not appear to be a git repository",
)
SERVICE = re.compile(
    r"connection refused|ECONNREFUSED|could(?:n't| not) connect to|failed to connect to|can(?:'t|not) connect to",
    re.IGNORECASE,
)
HOST = re.compile(
    r"could not resolve host|\bENOTFOUND\b|EAI_AGAIN|failure in name resolution|name or service not known"
    r"|could not translate host name|no such host|network is unreachable|nodename nor servname",
    re.IGNORECASE,
)
PORT = re.compile(r"(?:(?:localhost|127\.0\.0\.1|::1)(?::|', )|\bport[ =])(\d{2,5})\b")
NO_TERMINAL = "/dev/tty: No such device or address"
FORBIDS = re.compile(r"(?i)\b(no|not|never|must|cannot|forbid|protect|refus|invalid|reject|direct)|n't")
UNTRUSTED = re.compile(r"\bnot trusted\b|\.envrc is blocked")


def setup_failure(context: StepContext, workspace: Workspace, ended: Exit) -> Checked:
    """Return the result of a check that never started. A fresh clone would not have got further."""
    setup = context.spec.config.setup or ""
    fallback = Obstacle("setup", setup, "Correct `setup` in gatewright.toml, or provide what it needs.")
    output = f"`setup` fails in a fresh copy of the repository: {setup}\n{ended.output}"
    code = None if ended.code is None else 1
    return Checked(False, code, output, fresh=True, obstacles=(*find(context, workspace, ended), fallback))


def find(context: StepContext, workspace: Workspace, ended: Exit) -> tuple[Obstacle, ...]:
    """Return what seems to be missing, the likeliest first."""
    lines = [line[:LONGEST_LINE] for line in ended.output.splitlines()]
    text = "\n".join(lines)
    found = [
        *(Obstacle("network", host, f"The sandbox refused a connection to {host}.") for host in ended.refused_hosts),
        *(Obstacle("path", path, hints.remedy_for(path)) for path in ended.left_outside),
        *_tools(context, text, is_unstartable=ended.ending == "unstartable"),
        *_of_the_command(text),
        *_packages(context, workspace, text),
        *_paths(context, workspace, lines),
        *_variables(context, workspace, lines),
        *_of_the_machine(context, text),
    ]
    return tuple(dict.fromkeys(found))[:MOST]


def _captured(pattern: re.Pattern[str], text: str) -> Iterator[str]:
    for match in pattern.finditer(text):
        yield next(filter(None, match.groups()), "")


def _tools(context: StepContext, text: str, *, is_unstartable: bool) -> Iterator[Obstacle]:
    # The project's own program, called by its path, may be what the builder is to write.
    tools = [tool for tool in _captured(TOOL, text) if is_unstartable or "/" not in tool or tool.startswith("/")]
    for tool in tools:
        yield Obstacle("tool", tool, f"{tool} cannot be run in a fresh copy. {_how_to_install(context)}")
    if is_unstartable and not tools:
        yield Obstacle("tool", "", f"A program that it needs cannot be run. {_how_to_install(context)}")


def _how_to_install(context: StepContext) -> str:
    config, root = context.spec.config, context.store.repo.root
    detected = None if config.setup else detect_commands(root, root / folder_of(config.test or "")).setup
    suggestion = f" This project's seems to be: {detected}" if detected else ""
    return f"Install it, or have `setup` in gatewright.toml do so.{suggestion}"


def _of_the_command(text: str) -> Iterator[Obstacle]:
    for name in _captured(ARGUMENT, text):
        yield Obstacle("path", name, f"The command needs {name}. Correct the command, or commit what it needs.")
    for ref in _captured(REF, text):
        remedy = f"A workspace has no {ref}: only the target, the default branch, tags and remote branches."
        yield Obstacle("ref", ref, f"{remedy} Use one of those, or fetch it in your checkout.")


def _packages(context: StepContext, workspace: Workspace, text: str) -> Iterator[Obstacle]:
    for name in _captured(PACKAGE, text):
        # The project's own module may be what the builder is to write, or to make importable.
        is_in_goal = re.search(AS_A_MODULE.replace("NAME", re.escape(name)), context.spec.goal)
        files = context.store.repo.files(workspace.commit)
        is_own = any(name in Path(path).with_suffix("").parts for path in files if name in path)
        if not (is_in_goal or is_own):
            yield Obstacle("package", name, f"{name} is not installed in a fresh copy. {_how_to_install(context)}")


def _paths(context: StepContext, workspace: Workspace, lines: list[str]) -> Iterator[Obstacle]:
    """Yield the missing files that no change could add: those outside the repository, and the user's untracked ones."""
    for line in filter(NO_SUCH_FILE.search, lines):
        for path in (word.rstrip(".") for word in PATH.findall(line)):
            if os.path.lexists(workspace.path / path) or Path(path).is_relative_to(workspace.folder):
                continue
            # `/api/users` is more likely a route than a file.
            is_absolute = path.startswith("/") and os.path.lexists(f"/{path.split('/')[1]}")
            if is_absolute or path.startswith("../"):
                yield Obstacle("path", path, f"{path} is outside the repository, and a check does not find it.")
            elif not path.startswith("/") and _is_ignored_file(context, path):
                remedy = f'{path} is in your checkout and not in git. To give it to checks: copy = ["{path}"]'
                yield Obstacle("path", path, remedy)


def _is_ignored_file(context: StepContext, path: str) -> bool:
    repo = context.store.repo
    return os.path.isfile(repo.root / path) and repo.ignores(path)  # noqa: PTH113 (never raises)


def _variables(context: StepContext, workspace: Workspace, lines: list[str]) -> Iterator[Obstacle]:
    """Yield the variables that the check looked for and did not get."""
    names = {name for line in filter(UNSET.search, lines) for name in re.findall(r"\b[A-Z][A-Z\d_]{3,}\b", line)}
    names &= os.environ.keys()
    names.update(FROM_OS_ENVIRON.findall("\n".join(lines)))
    if not names:
        return
    for name in sorted(names - step.launch_settings(context, workspace).env.keys()):
        yield Obstacle(
            "variable", name, f'Checks do not get {name}. Set it, and pass it on with: pass_env = ["{name}"]'
        )


def _of_the_machine(context: StepContext, text: str) -> Iterator[Obstacle]:
    offline = "" if context.spec.config.check_network else " With check_network = false, checks can reach none."
    is_listed = context.is_sandboxed and context.spec.config.network == "listed" and not offline
    if SERVICE.search(text):
        remedy = "It needs a service that does not answer. Start that service, or if the check does, answer `rework`."
        port = PORT.search(text)
        unlisted = f' If it is running, list it in gatewright.toml: hosts = ["localhost:{port[1] if port else "PORT"}"]'
        yield Obstacle("service", "", remedy + (unlisted if is_listed else offline))
    if HOST.search(text):
        remedy = "It needs a host that cannot be reached. See to the network."
        unlisted = ' A program that ignores HTTPS_PROXY needs hosts = ["HOST:PORT"], or else network = "open".'
        yield Obstacle("host", "", remedy + (unlisted if is_listed else offline))
    if hints.READ_ONLY.search(text):
        yield Obstacle("permission", "write", "It writes outside its workspace. Name that folder in `writable`.")
    if NO_TERMINAL in text:
        yield Obstacle("permission", "terminal", "It opens a terminal, and checks have none. Have it do without.")
    if UNTRUSTED.search(text):
        yield Obstacle(
            "permission", "trust", "Trust the settings in your checkout, with `mise trust` or `direnv allow`."
        )


def of_the_branch(branch: str, ended: Exit) -> tuple[Obstacle, ...]:
    """Return an obstacle if a hook objects to the branch. pre-commit also lists the hooks that had no objection."""
    lines = (line for line in ended.output.splitlines() if not line.endswith(("Passed", "Skipped")))
    naming = re.compile(rf"\bbranch|\b(?:to|on|into) \W?{re.escape(branch)}\b", re.IGNORECASE)
    if not any(naming.search(line) and FORBIDS.search(line) for line in lines):
        return ()
    remedy = f"A hook seems to allow no commit on {branch}. Start again on a branch that it allows, or with --pr."
    return (Obstacle("branch", branch, remedy),)
