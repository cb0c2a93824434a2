import pytest

import gatewright
from gatewright.core.events import Paused
from gatewright.engine.site import Site


def test_looking_creates_nothing(project):
    assert gatewright.runs(cwd=project.root) == []
    assert not (project.root / ".git/gatewright").exists()


def test_what_is_rolled_back_leaves_no_trace_in_the_state(project):
    project.start()
    history = Site(project.root).history("fix")
    with pytest.raises(ZeroDivisionError), history.writing():
        history.append(Paused())
        raise ZeroDivisionError
    with history.reading() as state:
        assert not state.paused
