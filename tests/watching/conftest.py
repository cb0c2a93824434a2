from tests.forges.conftest import github  # noqa: F401
