"""Schemathesis calls every route with what the OpenAPI document allows and forbids."""

import subprocess
from pathlib import Path

from tests.forking import PYTHON
from tests.server import Server
from tests.streaming import changing_signal, stream

CHECKS = (
    "not_a_server_error,status_code_conformance,"
    "content_type_conformance,response_schema_conformance"
)


def test_no_request_fails_the_server_or_its_document(tmp_path, monkeypatch):
    # Hypothesis keeps its tables of Unicode there, which take a second to make.
    monkeypatch.setenv("HYPOTHESIS_STORAGE_DIRECTORY", str(Path(".hypothesis").resolve()))
    with Server(tmp_path) as server:
        stream(server, "pump-7", changing_signal())  # the document's example id
        # Deleting comes last, so that the other routes meet a session with something in it.
        for methods in ("--exclude-method", "--include-method"):
            command = [*PYTHON, "-m", "schemathesis.cli", "run", methods, "DELETE"]
            command += ["--checks", CHECKS, "--max-examples", "20", "--generation-deterministic"]
            command += ["--phases", "examples,coverage,fuzzing", f"{server.url}/openapi.json"]
            run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
            assert run.returncode == 0, run.stdout + run.stderr
    assert '"level":"error"' not in server.log
