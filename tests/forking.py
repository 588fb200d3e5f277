"""Runs a command in a fork of a process that has its imports and kernels, which saves seconds."""

import multiprocessing
import os
from pkgutil import resolve_name

_forks = multiprocessing.get_context("forkserver")
_forks.set_forkserver_preload(["tests.warm"])


def _run(*arguments):
    resolve_name("tests.warm:run")(*arguments)


class Forked:
    """As much of `subprocess.Popen` as the tests use."""

    def __init__(self, words, environment, log):
        self._process = _forks.Process(target=_run, args=(words, environment, log))
        self._process.start()
        self.pid, self.terminate = self._process.pid, self._process.terminate

    def poll(self):
        return self._process.exitcode

    def wait(self, timeout=None):
        self._process.join(timeout)
        assert self.poll() is not None, "the process has not ended"
        return self.poll()

    def send_signal(self, number):
        os.kill(self.pid, number)
