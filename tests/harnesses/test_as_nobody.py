import pytest

from tests.support.unprivileged import pass_as_nobody

pytestmark = [pytest.mark.harnesses, pytest.mark.timeout(600)]


def test_each_cli_reaches_its_provider_and_renews_its_login_for_an_unprivileged_user():
    pass_as_nobody("-m", "harnesses", "tests/harnesses/test_providers.py", "-k", "over_tls or renews")
