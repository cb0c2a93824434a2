"""The one door to git."""

import os
import signal
import subprocess
from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

from gatewright.errors import GatewrightError
from gatewright.repo.git_process import GitError, GitProcess
from gatewright.room import COMPLAINT, no_room, require_room

__all__ = ["Git", "GitError", "nul_separated"]

# Any other GIT_* variable may point at another repository, index or date, as it does inside a hook.
INHERITED = (
    "GIT_ALLOW_PROTOCOL", "GIT_ASKPASS", "GIT_ATTR_NOSYSTEM", "GIT_AUTHOR_EMAIL", "GIT_AUTHOR_NAME",
    "GIT_CEILING_DIRECTORIES", "GIT_COMMITTER_EMAIL", "GIT_COMMITTER_NAME", "GIT_CONFIG_COUNT", "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_KEY_", "GIT_CONFIG_NOSYSTEM", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_VALUE_",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM", "GIT_EXEC_PATH", "GIT_HTTP_", "GIT_LFS_", "GIT_PROXY_", "GIT_SSH", "GIT_SSL_",
)  # fmt: skip

VARIABLES = {
    "GIT_LITERAL_PATHSPECS": "1",
    "GIT_NO_REPLACE_OBJECTS": "1",
    "GIT_OPTIONAL_LOCKS": "0",
    "GIT_TERMINAL_PROMPT": "0",
    "LANGUAGE": "C",
}

OVERRIDES = (
    "color.ui=never",
    "core.fsmonitor=false",
    "core.fsync=objects,reference",
    "core.hooksPath=/dev/null",
    "core.quotePath=false",
    "core.safecrlf=false",
    "diff.suppressBlankEmpty=false",
    "gc.auto=0",
    "i18n.commitEncoding=UTF-8",
    "i18n.logOutputEncoding=UTF-8",
    "maintenance.auto=false",
    "submodule.recurse=false",
)


@dataclass(frozen=True)
class Git:
    cwd: Path
    variables: Mapping[str, str] = field(default_factory=dict)
    overrides: tuple[str, ...] = OVERRIDES
    locks: tuple[int, ...] = ()
    """Descriptors that git inherits, so that a lock stays taken until git is gone, even if its caller is killed."""
    terminal: bool = False
    """Stay in the caller's session, where git can prompt but Ctrl-C reaches it."""

    def with_variables(self, **variables: str | Path) -> "Git":
        return replace(self, variables={**self.variables, **{name: str(value) for name, value in variables.items()}})

    def with_config(self, *overrides: str) -> "Git":
        return replace(self, overrides=self.overrides + overrides)

    def start(self, *args: str) -> GitProcess:
        """Start git under the current `git_limits`. Use the result in a `with` block."""
        return GitProcess(lambda: self._spawn(args), args[0], self.cwd)

    def _spawn(self, args: tuple[str, ...]) -> subprocess.Popen[bytes]:
        options = [word for override in self.overrides for word in ("-c", override)]
        inherited = {k: v for k, v in os.environ.items() if not k.startswith("GIT_") or k.startswith(INHERITED)}
        try:
            return subprocess.Popen(
                ["git", "-C", self.cwd, *options, *args],
                env={**inherited, **VARIABLES, **self.variables},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                pass_fds=self.locks,
                start_new_session=not self.terminal,
            )
        except FileNotFoundError:
            raise GatewrightError("git was not found on PATH.", "Install git 2.38 or newer.") from None

    def run(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> subprocess.CompletedProcess[bytes]:
        with self.start(*args) as process:
            stdout, stderr = process.communicate(stdin)
        if process.returncode not in ok or (process.returncode and COMPLAINT.search(os.fsdecode(stderr))):
            self._require_room(process.returncode, stderr)
        if process.returncode not in ok:
            raise GitError(f"git {args[0]}", stderr)
        return subprocess.CompletedProcess(args, process.returncode, stdout, stderr)

    def _require_room(self, code: int, stderr: bytes) -> None:
        """Git does not always say why it could not write."""
        objects = Path(self.variables.get("GIT_OBJECT_DIRECTORY", self.cwd))
        require_room(objects, self.cwd, said=os.fsdecode(stderr))
        if code == -signal.SIGXFSZ:
            raise no_room(objects)

    def text(self, *args: str, stdin: bytes = b"", ok: Container[int] = (0,)) -> str:
        return os.fsdecode(self.run(*args, stdin=stdin, ok=ok).stdout).removesuffix("\n")

    def fields(self, *args: str, ok: Container[int] = (0,)) -> list[str]:
        """The output of a command that was given -z."""
        return os.fsdecode(self.run(*args, ok=ok).stdout).split("\0")[:-1]

    def succeeds(self, *args: str) -> bool:
        return self.run(*args, ok=(0, 1, 128)).returncode == 0

    def refs(self, *prefixes: str) -> dict[str, str]:
        listing = self.text("for-each-ref", "--format=%(refname) %(objectname)", *prefixes)
        return dict(line.split(" ") for line in listing.split("\n") if line)

    def look_up(self, ref: str) -> str | None:
        """By its full name. `for-each-ref` would read every ref beside it, and a program has thousands."""
        done = self.run("show-ref", "--verify", "--hash", ref, ok=(0, 128))
        if done.returncode and b"not a valid ref" not in done.stderr:
            raise GitError("git show-ref", done.stderr)
        return done.stdout.decode().strip() or None

    def config(self, *source: str) -> dict[str, str]:
        """Every setting, without our overrides."""
        items = replace(self, overrides=()).fields("config", "-z", "--list", *source)
        return {key: value if has_value else "true" for key, has_value, value in (i.partition("\n") for i in items)}


def nul_separated(items: Iterable[str]) -> bytes:
    return b"".join(os.fsencode(item) + b"\0" for item in items)
