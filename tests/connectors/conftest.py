import pytest

from tests.postgres import Postgres, find_binaries


@pytest.fixture
def postgres():
    if not find_binaries():
        pytest.skip("PostgreSQL is not installed")
    with Postgres() as running:
        yield running
