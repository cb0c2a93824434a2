"""This module readies the workspace of an agent or a person. It stays warm: `setup` runs only when a manifest changes.

In the sandbox, agents share the packages that `setup` installs on the base, as a layer. The first workspace to need one
makes it, while the others wait. Each of those then runs `setup` on top of it, which installs only what its candidate
needs beyond the base. Wherever that does not work, a workspace gets packages of its own.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import BinaryIO

from gatewright import clock
from gatewright.deadline import LOCK_POLL_SECONDS
from gatewright.engine import step
from gatewright.engine.step import SetupFailed, StepContext
from gatewright.events.events import SettingUp
from gatewright.events.jobs import Candidate
from gatewright.inputs.detect import is_manifest
from gatewright.installs.layers import Layer
from gatewright.installs.npm import keeping_packages
from gatewright.isolation import home, steps
from gatewright.locks import try_lock
from gatewright.process.run import Exit
from gatewright.process.sandbox.bubblewrap import can_mount_overlays, home_in
from gatewright.repo import disk
from gatewright.repo.objects import tree_entries
from gatewright.repo.pruning import Fresh
from gatewright.repo.workspace import Workspace


def prepare(
    context: StepContext,
    workspace: Workspace,
    candidate: Candidate,
    hidden: Sequence[str] = (),
    *,
    is_for_person: bool = False,
) -> None:
    """Reset the workspace to the candidate, and run `setup` if that is due. A person works outside the sandbox."""
    setup = context.spec.config.setup or ""
    _Preparation(context, workspace, candidate, hidden, setup, context.is_sandboxed and not is_for_person).run()


@dataclass(frozen=True)
class _Preparation:
    context: StepContext
    workspace: Workspace
    candidate: Candidate
    hidden: Sequence[str]
    setup: str
    stays_in_sandbox: bool

    def run(self) -> None:
        context, workspace = self.context, self.workspace
        layer = Layer.under(workspace)
        if layer and not (layer.is_empty or (layer.is_made and self._can_share())):
            layer.leave(workspace)
        self._reset(self.candidate.commit)
        if not self.setup or workspace.prepared == (key := self._setup_key()):
            self._start_home()
            return
        workspace.mark_prepared(None)
        context.record(SettingUp(context.step))
        result = self._set_up_on_layer() or self._set_up_alone()
        if result.code == 0:
            workspace.mark_prepared(key)
            return
        self._reset(self.candidate.commit)  # What it left is not the agent's work.
        # With a change in place, that may be the cause, and this agent is the one to fix it. The checks will find out.
        if self.candidate.is_empty:
            how = "ran out of time" if result.ending == "timed-out" else f"failed (exit {result.code})"
            message = f"`setup` {how} in {workspace.path}: {self.setup}\n{result.output.strip()[-1500:]}"
            error = SetupFailed(message, step.reload_hint(context))
            error.refused_hosts = result.refused_hosts
            raise error

    def _set_up_alone(self) -> Exit:
        if (layer := Layer.under(self.workspace)) and not layer.is_empty:
            layer.leave(self.workspace)
            self._reset(self.candidate.commit)
        self._start_home()
        return step.set_up(self.context, self.workspace, self.setup, self.hidden)

    def _set_up_on_layer(self) -> Exit | None:
        """Return how `setup` ended, or None if the workspace has to install for itself."""
        context, workspace, commit = self.context, self.workspace, self.candidate.commit
        if not (layer := self._layer_of_base()):
            return None
        if (earlier := Layer.under(workspace)) and earlier != layer:
            earlier.leave(workspace)
            self._reset(commit)
        # Whoever has had to wait makes no layer, or a `setup` that fails slowly would be tried by each in turn.
        lock = first_turn = try_lock(layer.lock)
        if not (lock := lock or self._wait_for(layer)):
            return None
        with lock:
            on_base = self._make(layer) if first_turn and not layer.is_made else None
            if layer.is_made:
                layer.keep_for(workspace)
        if on_base and workspace.commit != commit:
            self._reset(commit)
        result = on_base if self.candidate.is_empty else None  # with no change, it need not run again
        if not Layer.under(workspace):
            return result if result and result.code != 0 else None
        if layer.is_empty:
            return result
        if not layer.fill(workspace, tree_entries(context.store.repo.git, commit)):
            return None
        result = result or step.set_up(context, workspace, keeping_packages(self.setup), self.hidden)
        return result if result.code == 0 or result.ending == "timed-out" else None

    def _make(self, layer: Layer) -> Exit:
        """Run `setup` on the base, with nothing that an agent has written, and make the layer of what it leaves."""
        workspace, base = self.workspace, self.candidate.base
        workspace.reset(base, fresh=Fresh())
        self._reset(base)
        disk.remove(home_in(workspace.folder))
        self._start_home()
        result = step.set_up(self.context, workspace, self.setup, self.hidden)
        if result.code == 0:
            workspace.mark_prepared("for a layer")  # which lists what it left
            try:
                layer.make(workspace, home.shared_caches(workspace))
            except OSError:  # such as a file that cannot be read
                disk.remove(layer.folder)
        return result

    def _wait_for(self, layer: Layer) -> BinaryIO | None:
        """Take the layer's lock. The engine that holds it may be frozen, so give up when `setup` would have."""
        deadline = clock.now() + self.context.timeout
        while not (lock := try_lock(layer.lock)) and clock.now() < deadline:
            self.context.action = "waiting for another step's setup"
            if self.context.stop.wait(LOCK_POLL_SECONDS):
                raise step.Stopped
        self.context.action = ""
        return lock

    def _layer_of_base(self) -> Layer | None:
        config, tree = self.context.spec.config, tree_entries(self.context.store.repo.git, self.candidate.base)
        manifests = [(path, tree[path].id) for path in tree if is_manifest(path)] if self.stays_in_sandbox else []
        if not (manifests and self._can_share()):
            return None
        # `setup` may build a hidden file, a copied one or a variable into what it leaves.
        inputs = self.setup, manifests, sorted(self.hidden), config.copy, config.pass_env
        return Layer.named(self.workspace, hashlib.sha256(ascii(inputs).encode()).hexdigest()[:24])

    def _can_share(self) -> bool:
        program = self.stays_in_sandbox and steps.bubblewrap(self.context.spec.config, self.context.store.repo.root)
        return bool(self.setup and program and can_mount_overlays(program, self.workspace.folder.parent))

    def _reset(self, commit: str) -> None:
        step.reset(self.context, self.workspace, commit, self.context.branches(self.candidate.base))

    def _start_home(self) -> None:
        if self.context.is_sandboxed and not self.hidden:  # the shared caches may hold what was built from hidden files
            home.start(self.workspace)

    def _setup_key(self) -> str:
        digest = hashlib.sha256(repr((self.setup, self.context.is_sandboxed)).encode())
        for path in filter(is_manifest, self.context.store.repo.files(self.candidate.commit)):
            file = self.workspace.path / path
            digest.update(repr((path, file.is_file() and file.read_bytes())).encode())
        return digest.hexdigest()
