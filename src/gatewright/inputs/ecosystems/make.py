"""The targets of a makefile."""

import re
from pathlib import Path

from gatewright.inputs.ecosystems import peek

RULE = re.compile(r"^([\w-][\w -]*+):(?!:?=).*((?:\n\t.*)*)", re.MULTILINE)


def recipes(root: Path) -> dict[str, str]:
    """Return each target with the commands of its recipe."""
    makefile = peek(root / "GNUmakefile") or peek(root / "makefile") or peek(root / "Makefile")
    rules = RULE.findall(makefile.replace("\\\n", " "))
    return {target: re.sub(r"\n\t[@+-]*", "\n", recipe) for targets, recipe in rules for target in targets.split()}
