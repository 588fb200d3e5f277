"""How long the service takes to start and to stop."""

import os
from tempfile import TemporaryDirectory
from unittest.mock import patch

from benchmarks.measuring import fresh_server, seconds, uncompiled
from benchmarks.publishing import publish


def starts():
    with fresh_server() as server:
        server.stop()
        yield ("Start to ready, kernels cached", f"{seconds(server.start):.1f} s")
        yield ("SIGTERM to exit", f"{seconds(server.stop):.1f} s")
        with TemporaryDirectory() as empty, patch.dict(os.environ, uncompiled(empty)):
            yield ("The very first start, which compiles", f"{seconds(server.start):.1f} s")


if __name__ == "__main__":
    publish("start", ("Work", "Time"), starts())
