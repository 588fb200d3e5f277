"""Debian's servers, on loopback."""

import re
import shutil
import socket
import subprocess
from pathlib import Path

import pytest

from tests.server import free_port
from tests.streaming import wait_for

DEPLOY = Path(__file__).parents[1] / "deploy"


class Program:
    """Keeps its port and folder across restarts."""

    def __init__(self, folder, name):
        self.folder, self.port = folder, free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.command = [shutil.which(name) or shutil.which(name, path="/usr/sbin")]
        if not self.command[0]:
            pytest.skip(f"{name} is not installed")
        self.options = {}

    def __enter__(self):
        return self.start()

    def __exit__(self, *_):
        self.stop()

    def configure(self, name, replacements):
        """The shipped file, with this test's addresses and folders."""
        text = (DEPLOY / name).read_text()
        for shipped, own in replacements.items():
            assert shipped in text
            text = text.replace(shipped, own)
        (self.folder / name).write_text(text)
        return self.folder / name

    def start(self):
        with (self.folder / f"{self.port}.log").open("a") as log:
            self.process = subprocess.Popen(self.command, stdout=log, stderr=log, **self.options)
        wait_for(self._listens)
        return self

    def stop(self):
        self.process.terminate()
        self.process.wait(60)

    def _listens(self):
        assert self.process.poll() is None, (self.folder / f"{self.port}.log").read_text()
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", self.port)) == 0


def nginx(folder, *servers):
    program = Program(folder, "nginx")
    kinds = ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
    replacements = {
        "listen 8080": f"listen 127.0.0.1:{program.port}",
        "replica-1:8000": servers[0].address,
        "replica-2:8000": servers[-1].address,
        "/dev/stdout paths;": "off;" + "".join(f"{k}_temp_path {folder}/{k};" for k in kinds),
    }
    settings = f"daemon off; pid {folder}/nginx.pid;"
    program.command += ["-e", "stderr", "-g", settings, "-c"]
    program.command.append(program.configure("nginx.conf", replacements))
    return program


def mosquitto(folder):
    program = Program(folder, "mosquitto")
    replacements = {
        # Started by root, it would become an account that cannot write to the folder.
        "listener 1883": f"user root\nlistener {program.port} 127.0.0.1",
        "/mosquitto/data/": f"{folder}/",
    }
    program.command += ["-c", program.configure("mosquitto.conf", replacements)]
    return program


def alertmanager(folder, receiver=None):
    """On the shipped route. With a `receiver` it calls that, after shorter waits."""
    program, config = Program(folder, "prometheus-alertmanager"), DEPLOY / "alertmanager.yml"
    if receiver:
        route = re.sub(r"(group_wait|group_interval): \w+", r"\1: 1s", config.read_text())
        config = folder / config.name
        config.write_text(f"{route}    webhook_configs: [{{url: '{receiver}'}}]\n")
    program.command += [
        f"--config.file={config}",
        f"--storage.path={folder}/alertmanager",
        f"--web.listen-address=127.0.0.1:{program.port}",
        "--cluster.listen-address=",
    ]
    return program
