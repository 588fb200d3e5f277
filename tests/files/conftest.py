import pytest

from phasewatch.files import reader


@pytest.fixture
def in_process(monkeypatch):
    """Spares sound files the start of a process. `test_isolation` reads each kind in a real one."""
    monkeypatch.setattr(reader, "read_isolated", lambda kind, *given: kind.reader()(*given))
