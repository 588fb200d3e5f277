"""What the watch needs of the detectors, over the kernel that is being replaced."""

from typing import Any

import numpy as np

from phasewatch.alarms.detectors import bank

_Base: Any = bank.Detectors


class _Stepping(_Base):  # type: ignore[misc]
    _open: Any

    def take(self, values: Any, rows: Any, times: Any, skipped: Any, **more: Any) -> Any:
        old: Any = bank
        values = np.ascontiguousarray(values[:, : len(self._memory)])
        times = np.empty(0) if times is None else times
        skipped = np.empty(0, np.int64) if skipped is None else skipped
        plans = old._plans(self.sensitivity)
        taken = old.engine.run(self._memory, plans, self.count, values, rows, times, skipped)
        self.count += taken or len(values)
        channels = self._memory["episode"]["news"].nonzero()[0].tolist() if taken else []
        return [episode for channel in channels for episode in self._news(channel)]

    def prime(self, values: Any, rows: Any) -> None:
        self.count = 0
        while self.count < len(values):
            self.take(values[self.count :], rows[self.count :], None, None)
        self.count, self._open = 0, {}

    def forget(self, channel: int) -> None:
        self._memory[channel] = 0

    def sent_on_change(self, channel: int) -> None:
        pass

    def forget_errors(self) -> None:
        pass

    @classmethod
    def from_sections(cls, *given: Any, resume: Any = (), **options: Any) -> Any:
        detectors = super().from_sections(*given, **options)
        detectors._open.update({episode.channel: episode for episode in resume})
        return detectors


Detectors: Any = _Stepping if hasattr(_Base, "_news") else _Base
