"""Both clients behind one interface, recording all that their callbacks are given."""

import json
import shutil
import subprocess
import threading
from pathlib import Path
from queue import Queue

import numpy as np
import pytest

from phasewatch_client import Client, PhasewatchError
from phasewatch_client.samples import as_table

FIELDS = ("values", "next", "lower", "upper", "score")
HERE = Path(__file__).parent


def require_node():
    if not shutil.which("node"):
        pytest.skip("Node is not installed")


class Record:
    def __init__(self):
        self.parts, self.readings, self.events, self.alarms = [], [], [], []

    @property
    def answered(self):
        return sum(len(part["next"]) for part in self.parts)

    def column(self, field):
        return np.array([value for part in self.parts for value in part[field]], dtype=float)

    def note(self, predictions):
        self.parts.append({field: getattr(predictions, field) for field in ("index", *FIELDS)})


class PythonProducer(Record):
    """Given `viewer`, the options of `watch`, it watches instead."""

    def __init__(self, url, name, token=None, viewer=None, **options):
        super().__init__()
        self._stream = None
        client = Client(url, token=token)
        if viewer is not None:
            frames = client.watch(name, **viewer)
            self._thread = threading.Thread(target=self._watch, args=[frames], daemon=True)
            self._thread.start()
            return
        callbacks = {"on_nature": self.readings.append, "on_drift": self.events.append}
        callbacks["on_alarm"] = self.alarms.append
        self._stream = client.stream(name, on_predictions=self.note, **callbacks, **options)
        self.send, self.flush = self._stream.send, self._stream.flush
        self.close = self._stream.close

    def abort(self):
        if self._stream:
            self._stream.abort()

    def failure(self):
        self._thread.join(60)
        return self._failure

    def _watch(self, frames):
        lists = {"nature": self.readings, "drift": self.events, "alarm": self.alarms}
        try:
            for frame in frames:
                if frame["type"] == "predictions":
                    self.note(frame["predictions"])
                lists.get(frame["type"], []).append(frame)
        except PhasewatchError as error:
            self._failure = error.code


class NodeProducer(Record):
    def __init__(self, url, name, **options):
        super().__init__()
        command = [
            "node",
            HERE / "producer.mjs",
            url,
            name,
            json.dumps({"alarms": True, **options}),
        ]
        self._node = subprocess.Popen(
            command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        )
        self._results, self._failures = Queue(), Queue()
        threading.Thread(target=self._listen, daemon=True).start()
        if "viewer" not in options:
            try:
                self._call("ready")
            except PhasewatchError:
                self.abort()
                raise

    def send(self, values, times=None):
        frame = as_table(values, times).as_json()
        self._call("send", frame.pop("values"), frame)

    def flush(self):
        self._call("flush")

    def close(self):
        self._call("close")

    def failure(self):
        return self._failures.get(timeout=60)

    def abort(self):
        """Node must then exit by itself: a client that has ended holds no timer or socket."""
        self._node.stdin.close()
        try:
            assert self._node.wait(20) == 0
        finally:
            self._node.kill()

    def _call(self, *command):
        print(json.dumps(command), file=self._node.stdin, flush=True)
        if error := self._results.get(timeout=120):
            raise PhasewatchError(**error)

    def _listen(self):
        sinks = {
            "predictions": self.parts.append,
            "nature": self.readings.append,
            "drift": self.events.append,
            "alarm": self.alarms.append,
            "result": self._results.put,
            "failed": self._failures.put,
        }
        with self._node.stdout as lines:
            for line in lines:
                kind, content = json.loads(line)
                sinks[kind](content)
