"""What the fork server of `tests.forking` loads once, and what each of its children runs."""

import gc
import os
import sys

import phasewatch.api.app
import phasewatch.api.server
import phasewatch.api.warming
import phasewatch.cli.main


def run(words, environment, log):
    os.setsid()
    os.environ.clear()
    os.environ.update(environment)
    with log.open("a") as file:
        for stream in (1, 2):
            os.dup2(file.fileno(), stream)
    sys.argv[1:] = words
    phasewatch.cli.main.main()


phasewatch.api.warming.warm_up()
gc.freeze()
