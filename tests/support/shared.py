"""The reference documents that may lie beside the checkout. They are read in place."""

from pathlib import Path

import pytest

PROJECT = Path(__file__).parents[2]


def shared(relative):
    path = PROJECT.parent / "shared" / relative
    if not path.exists():
        pytest.skip(f"../shared/{relative} is not beside this checkout")
    return path
