"""Runs Python in a fork of a process that has its imports and kernels, which saves seconds.

That process is `tests.warm`, and one serves all of pytest's workers. Run as a script, this file
stands for the interpreter in `python -m MODULE ...` and `python -c CODE`.
"""

import marshal
import os
import select
import signal
import socket
import sys

ADDRESS = "TESTS_FORK_SERVER"
"""The variable that holds the path of its socket."""
NUMBER = 4  # bytes; it answers with the process id, and later with the exit status
PYTHON = [sys.executable, "-I", "-S", __file__]
PHASEWATCH = [*PYTHON, "-m", "phasewatch"]


class Forked:
    """As much of `subprocess.Popen` as the tests use. The process dies with this object."""

    def __init__(self, words, environment, streams):
        self._socket = socket.socket(socket.AF_UNIX)
        self._socket.connect(os.environ[ADDRESS])
        socket.send_fds(self._socket, [b"!"], streams)
        self._socket.sendall(marshal.dumps((words, dict(environment), os.getcwd())))  # noqa: PTH109
        self.pid = self._number()

    def __del__(self):
        self._socket.close()

    def poll(self, timeout=0):
        ended, _, _ = select.select([self._socket], [], [], timeout)
        return self._number(socket.MSG_PEEK) if ended else None

    def wait(self, timeout=None):
        assert self.poll(timeout) is not None, "the process has not ended"
        return self.poll()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def _number(self, flags=0):
        answer = self._socket.recv(NUMBER, flags)
        assert answer, "the fork server has died"
        return int.from_bytes(answer, signed=True)


if __name__ == "__main__":
    sys.exit(Forked(sys.argv[1:], os.environ, [0, 1, 2]).wait())
