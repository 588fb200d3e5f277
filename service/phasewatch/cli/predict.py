"""`phasewatch predict`."""

import sys
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from phasewatch.cli.sources import Source, blaming
from phasewatch.cli.terminal import Bar, check_plot, compiling, numbered, save_plot, show_json, tell
from phasewatch.files.options import Request
from phasewatch.prediction.options import ModelOptions
from phasewatch.prediction.predictions import FIELDS, csv_header, csv_rows
from phasewatch.signals.names import ChannelKind, Columns
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, TimeAxis
from phasewatch.signals.times import iso_dates

if TYPE_CHECKING:
    from phasewatch.prediction.predictor import Predictor

BLOCK_SAMPLES = 20_000


def predict_file(
    path: str,
    reading: Request,
    model: ModelOptions,
    kinds: Mapping[str, ChannelKind],
    as_json: bool,
    plot: Path | None,
) -> None:
    check_plot(plot)
    source = Source(path, reading)
    whole = source.whole() if as_json or plot else None
    tell(*source.introduction())

    # Imported only now, so that a mistake about the file is reported without waiting for Numba.
    from phasewatch.prediction.predictor import Predictor, warm_up

    with compiling():
        warm_up(everything=False)
    first, axis = source.first, TimeAxis()
    named = len(first.channels) > 1
    with blaming(source.name):
        columns = Columns(channels=source.channels, inputs=source.inputs, rate=first.rate)
        predictor = Predictor(**columns.model_dump(), **model.model_dump(), kinds=kinds)
    if not as_json:
        header = csv_header(source.channels, source.inputs) if named else csv_header()
        sys.stdout.buffer.write(header[:-1] + b",time" * (first.clock(0, 1) is not None) + b"\n")

    kept, start = [], 0
    top, top_row = np.zeros(len(source.channels)), np.zeros(len(source.channels), int)
    with Bar("Predicting", first.total, hidden=sys.stdout.isatty() and not as_json) as bar:
        for block in _short_blocks(source):
            axis.extend(block)
            rows = predictor.run(block).rows
            if whole is not None:
                kept.append(rows)
            if not as_json:
                sys.stdout.buffer.write(_lines(start, block, rows))
            scores = np.nan_to_num(rows[:, :, FIELDS.index("score")])
            top_row = np.where(scores.max(0) > top, start + scores.argmax(0), top_row)
            top, start = np.maximum(top, scores.max(0)), start + len(block)
            bar.advance(len(block))
    sys.stdout.buffer.flush()

    report = predictor.report()
    for channel, score, row in zip(report.channels, top, top_row.tolist(), strict=True):
        prefix = f"{channel.name}: " * named
        if channel.gain is not None and channel.baseline_gain is not None:
            tell(
                f"{prefix}Gain at the end: {channel.gain:.1f} dB with {model.kind}, "
                f"{channel.baseline_gain:.1f} dB by repeating the last value."
            )
        if score:
            tell(f"{prefix}Most surprising: {axis.moment(row)}, with a score of {score:.1f}.")
    if whole is not None:
        rows = np.concatenate(kept)
        if as_json:
            _show_all(source, predictor, whole, rows)
        if plot:
            _draw(source.channels, whole.values, rows, axis, plot)


def _short_blocks(source: Source) -> Iterator[Table]:
    size = max(1, BLOCK_SAMPLES // len(source.channels))
    for block in source.blocks():
        for start in range(0, len(block), size):
            times = block.clock(start, start + size)
            yield replace(
                block,
                values=block.values[start : start + size],
                times=None if block.times is None else times,
                start=0.0 if times is None else times[0],
            )


def _lines(start: int, block: Table, rows: Floats) -> bytes:
    """The time comes last, so that the other columns have the same places with any file."""
    times, cells = block.clock(), rows.reshape(len(rows), -1)
    if times is None:
        return csv_rows(start, block.values, cells)
    if not block.dated:  # without the last digits, which are those of the division by the rate
        return csv_rows(start, block.values, np.column_stack([cells, times.round(12)]))
    dates = iso_dates(times, block.zone, (block.rate or 2) > 1).astype("S")
    lines = csv_rows(start, block.values, cells).splitlines()
    return b"".join(b"%b,%b\n" % pair for pair in zip(lines, dates, strict=True))


def _show_all(source: Source, predictor: "Predictor", table: Table, rows: Floats) -> None:
    values, rows = (
        (table.values, rows) if len(table.channels) > 1 else (table.values[:, 0], rows[:, 0])
    )
    arrays = {name: rows[..., place].copy() for place, name in enumerate(FIELDS)}
    report = predictor.report().model_dump()
    show_json({**source.facts(), **report, "values": values, "times": table.clock(), **arrays})


def _draw(
    channels: tuple[str, ...], values: Floats, rows: Floats, axis: TimeAxis, plot: Path
) -> None:
    from phasewatch.monitor.plots import mark_clock
    from phasewatch.plots.predictions import Run, draw

    for place, name in enumerate(channels):
        figure = draw([Run(name, values[:, place], rows[:, place])], None, False)
        mark_clock(figure, len(values), axis.label)
        save_plot(
            figure, numbered(plot, place + 1, len(channels), name) if len(channels) > 1 else plot
        )
