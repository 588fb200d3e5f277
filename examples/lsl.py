"""Stream Lab Streaming Layer into a session: python examples/lsl.py STREAM_NAME

Needs `pip install pylsl ./clients/python`. It runs until Ctrl-C, or until the stream is lost.
"""

import argparse
import os
import time
from contextlib import suppress

import pylsl
from pylsl.util import LostError

from phasewatch_client import Client

DROPOUT_SECONDS = 0.25  # a stamp that is less late than this is taken for jitter
SETTLING_SECONDS = 10

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", help="the stream's name, and the session's id")
parser.add_argument("--url", default="http://127.0.0.1:8000")
given = parser.parse_args()

found = pylsl.resolve_byprop("name", given.name, timeout=30)
if not found:
    parser.error(f"there is no stream named {given.name!r}")
# LSL puts the times on this machine's clock. Its own smoothing would also smooth a dropout away.
inlet = pylsl.StreamInlet(found[0], processing_flags=pylsl.proc_clocksync)
info = inlet.info()
labels = info.get_channel_labels() or [None] * info.channel_count()
channels = [label or str(number) for number, label in enumerate(labels, 1)]
to_unix, last, rate = time.time() - pylsl.local_clock(), 0.0, info.nominal_srate()


def following(last: float, stamp: float) -> float:
    """A row's time: one step on and a little towards its stamp, unless rows were lost."""
    if not rate:
        return max(stamp, last + 1e-6)
    error = stamp - last - 1 / rate
    if error > max(DROPOUT_SECONDS, 0.5 / rate):
        return stamp
    return last + (1 + min(max(error / SETTLING_SECONDS, -0.1), 0.1)) / rate


with (
    Client(given.url, token=os.environ.get("PHASEWATCH_TOKEN")) as client,
    client.stream(given.name, channels=channels, rate=rate or None, on_alarm=print) as stream,
    suppress(KeyboardInterrupt, LostError),
):
    while True:
        rows, stamps = inlet.pull_chunk(timeout=0.1)
        if rows:
            times = [last := following(last, to_unix + stamp) for stamp in stamps]
            stream.send(rows, times=times)
