import pytest

from tests.support.unprivileged import pass_as_nobody

pytestmark = [pytest.mark.sandbox, pytest.mark.timeout(600)]


def test_the_same_holds_for_an_unprivileged_user():
    pass_as_nobody("-m", "sandbox", "tests/isolation")


def test_a_folder_that_may_not_be_entered_hides_no_edit():
    pass_as_nobody("tests/repo/test_handover.py")
