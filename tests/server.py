"""A real `phasewatch serve` process on loopback, for tests and benchmarks."""

import os
import signal
import socket
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import httpx
from websockets.sync.client import connect

from tests import forking

PHASEWATCH = [sys.executable, "-m", "phasewatch"]


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


class Server:
    """Keeps its port and store across restarts. `settings` are those of `phasewatch serve`."""

    forked = False
    """Whether it starts as a fork. With `workers` it always starts afresh, as a user's would."""

    def __init__(self, folder, **settings):
        self.folder = Path(folder)
        self.port = free_port()
        self.database = self.folder / "store.db"
        self.settings = {"port": self.port, "store": f"sqlite:///{self.database}", **settings}
        self.address = f"127.0.0.1:{self.port}"
        self.url = f"http://{self.address}"
        self.ws_url = f"ws://{self.address}"
        token = settings.get("token")
        self.headers = {"Authorization": f"Bearer {token}"} if token else {}
        # It speaks no TLS, and loading the certificates takes longer than most tests.
        self.http = httpx.Client(base_url=self.url, headers=self.headers, timeout=120, verify=False)
        self.process = None
        self._log = self.folder / f"server-{self.port}.log"

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.kill()
        self.http.close()

    @property
    def log(self):
        return self._log.read_text()

    @property
    def environment(self):
        others = {k: v for k, v in os.environ.items() if not k.startswith("PHASEWATCH_")}
        return others | {f"PHASEWATCH_{k.upper()}": str(v) for k, v in self.settings.items()}

    def command(self, *words):
        """What another command prints when it has this server's settings."""
        command = [*(forking.PHASEWATCH if self.forked else PHASEWATCH), *words]
        run = subprocess.run(command, env=self.environment, capture_output=True, text=True)
        assert run.returncode == 0, run.stdout + run.stderr
        return run.stdout.strip()

    def start(self):
        """Start, and wait until ready."""
        self.process = self._launch()
        deadline = time.monotonic() + 300
        while not self.is_ready():
            if self.process.poll() is not None or time.monotonic() > deadline:
                self.kill()
                raise RuntimeError(f"the server did not start:\n{self.log}")
            time.sleep(0.02)
        return self

    def _launch(self):
        command, environment = [*PHASEWATCH, "serve"], self.environment
        with self._log.open("a") as log, Path(os.devnull).open() as nothing:
            if self.forked and "workers" not in self.settings:
                streams = [nothing.fileno(), log.fileno(), log.fileno()]
                return forking.Forked(command[1:], environment, streams)
            return subprocess.Popen(
                command, env=environment, stdout=log, stderr=log, start_new_session=True
            )

    def is_ready(self):
        try:
            return self.http.get("/readyz").status_code == 200
        except httpx.TransportError:
            return False

    def stop(self):
        """SIGTERM, and wait."""
        self.process.terminate()
        self.process.wait(60)

    def kill(self):
        """SIGKILL, for the workers too."""
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, signal.SIGKILL)
        self.process.wait()

    def connect(self, path, **options):
        """A socket, as in `connect("pump/stream?model=prnn")`."""
        options = {"additional_headers": self.headers, "max_queue": None, **options}
        return connect(f"{self.ws_url}/v1/sessions/{path}", **options)
