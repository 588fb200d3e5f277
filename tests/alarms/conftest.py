import numpy as np
import pytest

from phasewatch import Predictor
from phasewatch.alarms.detectors.bank import Detectors
from phasewatch.monitor.options import MonitorOptions, Setup
from phasewatch.monitor.watch import Rows, Watch


class Recording:
    """A signal with the predictor's rows for it. Its last columns may be inputs."""

    def __init__(self, values, times=None, inputs=0):
        self.values = np.ascontiguousarray(values, float).reshape(len(values), -1)
        self.names = ["flow", *"bcdefgh"][: self.values.shape[1] - inputs]
        self.inputs = list("uvw"[:inputs])
        predictor = Predictor(channels=self.names, inputs=self.inputs)
        self.times = times
        self.skipped = None if times is None else predictor.clock.advance(times)
        self.rows = predictor.take(self.values, self.skipped)

    def part(self, start=0, stop=None):
        parts = self.values, self.rows, self.times, self.skipped
        return [None if part is None else part[start:stop] for part in parts]

    def news(self, sensitivity="normal", **options):
        monitor = MonitorOptions(sensitivity=sensitivity, **options)
        kinds = dict.fromkeys(self.names, "analog")
        setup = Setup(channels=self.names, inputs=self.inputs, monitor=monitor, kinds=kinds)
        return Watch(setup).take(Rows(*self.part()))

    def alarms(self, sensitivity="normal", **options):
        return list({alarm.key: alarm for alarm in self.news(sensitivity, **options)}.values())

    def detectors(self, **options):
        return Detectors(len(self.names), len(self.inputs), **options)

    def feed(self, detectors, stop=None, scores=None):
        """The news of the rows from where the detectors are, up to `stop`."""
        stop, news = stop or len(self.values), []
        while (start := detectors.count) < stop:
            own = None if scores is None else scores[start:stop]
            news += detectors.take(*self.part(start, stop), scores=own)
        return news


@pytest.fixture(scope="session")
def recording():
    return Recording


@pytest.fixture
def noise():
    return np.random.default_rng(1).normal
