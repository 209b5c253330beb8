import pytest

from tests.policy.machine import Machine


@pytest.fixture(scope="session")
def machine(tmp_path_factory):
    """Shared, so no test may change its files."""
    return Machine(tmp_path_factory.mktemp("machine").resolve())


@pytest.fixture
def own_machine(tmp_path):
    return Machine(tmp_path.resolve())
