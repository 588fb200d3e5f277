"""A throwaway PostgreSQL server on loopback."""

import os
import shutil
import subprocess
import tempfile
from contextlib import contextmanager
from pathlib import Path

from tests.server import free_port


def find_binaries():
    found = shutil.which("initdb") or max(
        Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None
    )
    return found and Path(found).parent


def find_pgbouncer():
    return shutil.which("pgbouncer") or shutil.which("pgbouncer", path="/usr/sbin")


class Postgres:
    def __init__(self):
        self.port = free_port()
        self.url = f"postgresql://tester@127.0.0.1:{self.port}/postgres"
        self._folder = Path(tempfile.mkdtemp(prefix="phasewatch-postgres-"))
        self._user = "nobody" if os.geteuid() == 0 else None  # it refuses to run as root

    def __enter__(self):
        if self._user:
            shutil.chown(self._folder, self._user)
        self._run("initdb", "--no-sync", "--auth=trust", "--username=tester", "--encoding=UTF8")
        self.start()
        return self

    def __exit__(self, *_):
        self.stop()
        shutil.rmtree(self._folder)

    @property
    def pid(self):
        return int((self._folder / "data/postmaster.pid").read_text().split()[0])

    def start(self):
        options = f"-h 127.0.0.1 -p {self.port} -k {self._folder}"
        self._run("pg_ctl", "start", "--wait", "--log", self._folder / "log", "-o", options)

    def stop(self):
        self._run("pg_ctl", "stop", "--wait", "--mode", "fast")

    @contextmanager
    def pooled(self, database):
        """The URL of a database through PgBouncer in transaction mode."""
        port, config, users = free_port(), self._folder / "pooler.ini", self._folder / "users"
        users.write_text('"tester" ""\n')
        config.write_text(
            f"[databases]\n* = host=127.0.0.1 port={self.port}\n[pgbouncer]\n"
            f"listen_addr = 127.0.0.1\nlisten_port = {port}\nunix_socket_dir =\n"
            f"auth_type = trust\nauth_file = {users}\npool_mode = transaction\n"
            "default_pool_size = 3\n"
        )
        command = [find_pgbouncer(), config]
        with subprocess.Popen(command, user=self._user, stderr=subprocess.PIPE) as pooler:
            try:
                assert any(b"process up" in line for line in pooler.stderr)
                yield f"postgresql://tester@127.0.0.1:{port}/{database}"
            finally:
                pooler.kill()

    def _run(self, program, *arguments):
        command = [find_binaries() / program, "-D", self._folder / "data", *arguments]
        subprocess.run(command, user=self._user, cwd=self._folder, check=True, capture_output=True)
