import pytest

from tests.support import engines


@pytest.fixture(scope="session")
def full_lake(tmp_path_factory):
    lake = tmp_path_factory.mktemp("engines") / "lake"
    engines.fill(lake)
    return lake


@pytest.fixture(scope="session")
def wanted(full_lake):
    return engines.tables_of(full_lake)
