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

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("name", help="the stream's name, and the session's id")
parser.add_argument("--url", default="http://127.0.0.1:8000")
given = parser.parse_args()

found = pylsl.resolve_byprop("name", given.name, timeout=30)
if not found:
    parser.error(f"there is no stream named {given.name!r}")
# LSL puts the times on this machine's clock, evens out their jitter, and keeps them rising.
inlet = pylsl.StreamInlet(found[0], processing_flags=pylsl.proc_ALL)
info = inlet.info()
labels = info.get_channel_labels() or [None] * info.channel_count()
channels = [label or str(number) for number, label in enumerate(labels, 1)]
to_unix, last = time.time() - pylsl.local_clock(), 0.0

with (
    Client(given.url, token=os.environ.get("PHASEWATCH_TOKEN")) as client,
    client.stream(
        given.name, channels=channels, rate=info.nominal_srate() or None, on_alarm=print
    ) as stream,
    suppress(KeyboardInterrupt, LostError),
):
    while True:
        rows, stamps = inlet.pull_chunk(timeout=0.1)
        if rows:
            # Rising allows equal times, which a session would refuse.
            times = [last := max(to_unix + stamp, last + 1e-6) for stamp in stamps]
            stream.send(rows, times=times)
