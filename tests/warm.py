"""The fork server of `tests.forking`. It loads nothing until it has a job."""

import atexit
import gc
import marshal
import os
import runpy
import select
import signal
import socket
import subprocess
import sys
import threading
from contextlib import contextmanager, suppress
from functools import cache
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.forking import ADDRESS, NUMBER

MODULES = """
alembic.command alembic.config loky matplotlib.backends.backend_agg matplotlib.figure
sqlalchemy.dialects.sqlite uvicorn.lifespan.on uvloop bs4.dammit
phasewatch.api.app phasewatch.api.server phasewatch.nature.surrogates phasewatch_client
phasewatch.cli.analyze phasewatch.cli.commands phasewatch.cli.main phasewatch.cli.scan
phasewatch.cli.serve
"""


@contextmanager
def fork_server():
    """Have one serve this process, and those that it starts."""
    with TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as listener:
        os.environ[ADDRESS] = f"{folder}/forks"
        listener.bind(os.environ[ADDRESS])
        listener.listen()
        server = subprocess.Popen(
            [sys.executable, "-m", __name__, str(listener.fileno())],
            cwd=Path(__file__).parents[1],
            stdin=subprocess.PIPE,
            pass_fds=[listener.fileno()],
            start_new_session=True,
        )
        listener.close()  # so that callers notice if it dies
        with server:
            yield
            server.kill()


@cache
def warm_up():
    for name in MODULES.split():
        import_module(name)
    warming = import_module("phasewatch.api.warming")
    warming.warm_up()
    warming._run_kernels = lambda: None  # the forks have them
    gc.freeze()
    gc.set_threshold(50_000)


def next_caller(listener):
    """Returns once for each caller, in a fork. Standard input closes when pytest ends."""
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        warm_up()
        with suppress(ChildProcessError):
            while os.waitpid(-1, os.WNOHANG)[0]:
                pass
        caller, _ = listener.accept()
        if not os.fork():
            listener.close()
            return caller
        caller.close()
    os._exit(0)


def supervise(pid, caller):
    """Tell the caller how its process ended, or kill that if the caller goes first."""

    def kill_when_alone():
        with suppress(OSError):
            caller.recv(1)
        with suppress(ProcessLookupError):
            os.killpg(pid, signal.SIGKILL)

    threading.Thread(target=kill_when_alone, daemon=True).start()
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    with suppress(OSError):
        caller.sendall(status.to_bytes(NUMBER, signed=True))
    os._exit(0)


def run(caller):
    _, streams, *_ = socket.recv_fds(caller, 1, 3)
    with caller.makefile("rb") as job:
        (option, target, *words), environment, folder = marshal.load(job)
    if pid := os.fork():
        for stream in streams:
            os.close(stream)
        supervise(pid, caller)
    os.setsid()
    with caller:
        caller.sendall(os.getpid().to_bytes(NUMBER))
    for number, stream in enumerate(streams):
        os.dup2(stream, number)
        os.close(stream)
    sys.stdin, sys.stdout, sys.stderr = (
        os.fdopen(number, mode, buffering=1, closefd=False) for number, mode in enumerate("rww")
    )
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv[1:] = words
    if option == "-m":
        runpy.run_module(target, run_name="__main__", alter_sys=True)
    else:
        exec(target, {"__name__": "__main__"})


def main():
    status = 1

    @atexit.register
    def leave():
        """After all other exit handlers. Freeing the modules would copy every shared page."""
        with suppress(OSError):
            sys.stdout.flush()
        os._exit(status)

    try:
        run(next_caller(socket.socket(fileno=int(sys.argv[1]))))
        status = 0
    except SystemExit as stop:
        status = 1 if isinstance(stop.code, str) else stop.code or 0
        raise


if __name__ == "__main__":
    main()
