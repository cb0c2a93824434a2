"""More generated histories than `make test` has time for, and some in which the real npm's packages are reused."""

import pytest
from hypothesis import given

from tests.support.differential import IGNORED, NAMES, Npm, Shell, compare, histories, seeded

pytestmark = [pytest.mark.setups, pytest.mark.timeout(900)]


@seeded(30)
@given(ignored=IGNORED, history=histories())
def test_checks_agree_with_a_fresh_clone(tmp_path, ignored, history):
    compare(Shell(), tmp_path, ignored, history)


def test_checks_with_reused_packages_agree_with_a_fresh_clone(tmp_path, registry):
    for name in (*NAMES, "c"):
        registry.add_npm_package(name, {"index.js": ""})

    @seeded(6)
    @given(ignored=IGNORED, history=histories())
    def checks_agree(ignored, history):
        compare(Npm(), tmp_path, ignored, history)

    checks_agree()
