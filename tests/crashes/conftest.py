import pytest

pytest.register_assert_rewrite("tests.crashes.outcome", "tests.crashes.sweep")
