"""Reading a large CSV beside Polars and pandas, and scanning a day of EEG.

`python -m benchmarks.files RATE` also scans a day at 256 Hz, and one at RATE samples a second
with all alarms and every window, which takes minutes for each hertz.
"""

import io
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import edfio
import numpy as np
import pandas as pd
import polars as pl
import psutil

from benchmarks.measuring import medians
from benchmarks.publishing import publish
from benchmarks.signals import ar
from phasewatch.files.reader import read_table

CHANNELS = 32
DAY = 86_400
SPARSE = ("--drift-only", "--hop", "1h")  # every sample is read, and few are analysed


def write_csv(path, rows, dated):
    noise = np.random.default_rng(0).standard_normal((7, rows)).round(6)
    seconds = np.arange(rows) / 1000
    clock = {"time": np.datetime64("2024-02-01", "ms") + np.arange(rows)}
    columns = {f"channel {number}": values for number, values in enumerate(noise, 1)}
    pl.DataFrame((clock if dated else {"time_s": seconds}) | columns).write_csv(path)


def reading(path):
    for rows, dated in (100_000, False), (1_000_000, False), (1_000_000, True):
        write_csv(path, rows, dated)
        ours, polars, pandas = medians(
            5,
            lambda: read_table(path),
            lambda: pl.read_csv(path, try_parse_dates=dated),  # noqa: B023
            lambda: pd.read_csv(path, parse_dates=["time"] if dated else None),  # noqa: B023
        )
        times = (f"{1000 * seconds:,.0f}" for seconds in (ours, polars, pandas))
        yield f"{rows:,}", "dates" if dated else "seconds", *times, f"{ours / polars:.2f}"


def write_edf(path, seconds, rate):
    """Coloured noise, of which some minutes are repeated."""
    span = min(seconds, 300_000 // rate // 60 * 60)
    noise = ar(span * rate + 1000 * CHANNELS)
    signals = [
        edfio.EdfSignal(noise[1000 * number :][: span * rate], rate, label=f"EEG {number + 1}")
        for number in range(CHANNELS)
    ]
    edfio.Edf(signals).write(stretch := io.BytesIO())
    data, header = stretch.getvalue(), 256 * (CHANNELS + 1)
    with path.open("wb") as file:
        file.write(data[:236] + b"%-8d" % seconds + data[244:header])
        for done in range(0, seconds, span):
            file.write(data[header:][: (seconds - done) * 2 * rate * CHANNELS])


def scan(path, *words):
    """The seconds, and the most megabytes that the command and its helper processes held."""
    command = [sys.executable, "-m", "phasewatch", "scan", path, "--column", "*", "--json", *words]
    started, peak = time.perf_counter(), 0
    with psutil.Popen(command, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                family = [process, *process.children(recursive=True)]
                peak = max(peak, sum(member.memory_info().rss for member in family))
            time.sleep(0.1)
    assert process.returncode == 0
    return time.perf_counter() - started, peak / 1e6


def scanning(path, whole_rates):
    cases = [(DAY // 10, 64, SPARSE), (DAY, 64, SPARSE), (DAY // 40, 1, ())]
    cases += [(DAY, 256, SPARSE)] if whole_rates else []
    for seconds, rate, words in cases + [(DAY, rate, ()) for rate in whole_rates]:
        write_edf(path, seconds, rate)
        took, peak = scan(path, *words)
        size = f"{path.stat().st_size / 1e6:,.1f}"
        options = f"`{' '.join(words)}`" if words else "none"
        yield f"{seconds / 3600:g}", rate, size, options, f"{took:,.0f}", f"{peak:,.0f}"


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        headings = "Rows", "First column", "`read_table`, ms", "Polars, ms", "pandas, ms"
        publish("files-csv", (*headings, "Times Polars"), reading(Path(folder, "table.csv")))
        headings = "Hours", "Hz", "File, MB", "Options", "Seconds", "Peak memory, MB"
        publish("files-edf", headings, scanning(Path(folder, "day.edf"), [*map(int, sys.argv[1:])]))
