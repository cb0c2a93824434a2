import pytest

from tests.support.unprivileged import pass_as_nobody

pytestmark = [pytest.mark.sandbox, pytest.mark.timeout(600)]


def test_the_same_holds_for_an_unprivileged_user():
    pass_as_nobody("-m", "sandbox", "tests/isolation")
