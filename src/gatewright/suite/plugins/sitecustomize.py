"""Python imports this module as it starts, in every process of a check. It attaches our plugins to test runners.

It imports nothing until a runner is imported, and it leaves `sys.path` and any other `sitecustomize` as they would be
without it. The project's Python may be any Python 3, so this file keeps to the oldest syntax.
"""

import os
import sys

TYPE_CHECKING = False  # `typing` is slow to import
if TYPE_CHECKING:
    from typing import Any

HERE = os.path.dirname(__file__)  # noqa: PTH120 (and so is pathlib)
# The import of each of these modules shows that a runner is starting.
PLUGINS = {"_pytest.config": "for_pytest", "unittest.runner": "for_unittest", "tox": "for_tox"}


class ImportHook:
    """This hook calls a plugin's `attach` once its runner's module has been executed."""

    def find_spec(self, name: str, path: object = None, target: object = None) -> "Any":
        plugin = PLUGINS.pop(name, None)
        if plugin is None:
            return None
        from importlib.util import find_spec

        spec = find_spec(name)
        if spec and hasattr(spec.loader, "exec_module"):
            spec.loader = Loader(spec.loader, plugin)  # type: ignore[assignment]
        return spec


class Loader:
    """A loader stands in for a module's own until that has been executed."""

    def __init__(self, loader: "Any", plugin: str) -> None:
        self._loader, self._plugin = loader, plugin

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        from importlib import import_module

        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        sys.path.append(HERE)
        try:
            import_module("gatewright_plugins." + self._plugin).attach(module)
        finally:
            sys.path.remove(HERE)


def import_the_next() -> None:
    """Import the `sitecustomize` that this one has taken the place of, if there is one."""
    ours = sys.modules.pop(__name__)
    try:
        __import__(__name__)
    except ImportError:
        sys.modules[__name__] = ours


sys.path[:] = [entry for entry in sys.path if entry != HERE]
if sys.version_info >= (3, 7):  # noqa: UP036
    sys.meta_path.insert(0, ImportHook())
import_the_next()
