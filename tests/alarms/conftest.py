import numpy as np
import pytest

from phasewatch import Predictor
from phasewatch.alarms.legacy_detectors import Detectors


class Recording:
    """A signal with the predictor's rows for it."""

    def __init__(self, values, times=None):
        self.values = np.ascontiguousarray(values, float).reshape(len(values), -1)
        self.names = ["flow", *"bcdefgh"][: self.values.shape[1]]
        predictor = Predictor(channels=self.names)
        self.times = times
        self.skipped = None if times is None else predictor.clock.advance(times)
        self.rows = predictor.take(self.values, self.skipped)

    def part(self, start=0, stop=None):
        parts = self.values, self.rows, self.times, self.skipped
        return [None if part is None else part[start:stop] for part in parts]

    def news(self, sensitivity="normal"):
        return Detectors(self.names, sensitivity).take(*self.part())

    def alarms(self, sensitivity="normal"):
        return list({alarm.key: alarm for alarm in self.news(sensitivity)}.values())


@pytest.fixture(scope="session")
def recording():
    return Recording


@pytest.fixture
def noise():
    return np.random.default_rng(1).normal
