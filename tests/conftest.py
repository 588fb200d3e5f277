import os
from unittest.mock import patch

import pytest
from hypothesis import settings

from tests.forking import Forked
from tests.server import Server

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tests themselves fill the cores
Server.launch = Forked  # benchmarks, and servers that set `workers`, start afresh as a user's would


@pytest.fixture(autouse=True)
def _own_environment():
    """A command that a test runs in this process sets variables for its helper processes."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One default server for all tests that do not disturb it. Each uses its own session ids."""
    with Server(tmp_path_factory.mktemp("server"), workers=1) as running:
        yield running


def pytest_sessionfinish(session):
    """With REQUIRE_ALL_TESTS set, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("REQUIRE_ALL_TESTS") and reporter.stats.get("skipped"):
        reporter.write_line("\nREQUIRE_ALL_TESTS is set, but tests were skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
