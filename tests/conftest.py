import gc
import os
from contextlib import ExitStack
from unittest.mock import patch

import pytest
from hypothesis import HealthCheck, settings

from tests.server import Server
from tests.warm import fork_server

# These start first, so that the quick ones fill the cores at the end.
SLOW = (
    "tests/api/test_openapi.py",
    "tests/api/test_durability.py",
    "tests/clients/test_resuming.py",
    "tests/test_kernel_cache.py",
    "tests/api/",
    "tests/connectors/",
    "tests/dashboard/",
    "tests/clients/",
    "tests/sessions/",
    "tests/test_docs.py",
    "tests/cli/",
    "tests/nature/",
)

# Neither chance nor a busy machine may decide whether a test passes.
UNTIMED = {"deadline": None, "suppress_health_check": [HealthCheck.too_slow]}
settings.register_profile("seeded", derandomize=True, database=None, **UNTIMED)
settings.load_profile("seeded")
os.environ["OPENBLAS_NUM_THREADS"] = "1"  # the tests themselves fill the cores
Server.forked = True
gc.set_threshold(50_000)


def pytest_configure(config):
    if not hasattr(config, "workerinput"):
        stack = ExitStack()
        stack.enter_context(fork_server())
        config.add_cleanup(stack.close)


def pytest_xdist_auto_num_workers():
    """More than there are cores, since many tests wait for a timer or for another program."""
    return os.cpu_count() + 2


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: [not item.nodeid.startswith(start) for start in SLOW])
    gc.freeze()  # what has been imported stays, and need not be searched for garbage


@pytest.fixture(autouse=True)
def _own_environment():
    """A command that a test runs in this process sets variables for its helper processes."""
    with patch.dict(os.environ):
        yield


@pytest.fixture(scope="session")
def server(tmp_path_factory):
    """One default server for all tests that do not disturb it. Each uses its own session ids."""
    with Server(tmp_path_factory.mktemp("server")) as running:
        yield running


def pytest_sessionfinish(session):
    """With REQUIRE_ALL_TESTS set, a skipped test fails the run."""
    reporter = session.config.pluginmanager.get_plugin("terminalreporter")
    if os.environ.get("REQUIRE_ALL_TESTS") and reporter.stats.get("skipped"):
        reporter.write_line("\nREQUIRE_ALL_TESTS is set, but tests were skipped", red=True)
        session.exitstatus = pytest.ExitCode.TESTS_FAILED
