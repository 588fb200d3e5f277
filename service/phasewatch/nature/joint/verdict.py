"""The outcome for a table of more than one column."""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from phasewatch.nature.calibrated import CURVE_REFERENCES, CURVE_SAMPLES
from phasewatch.nature.curve import determinism
from phasewatch.nature.joint.lags import Lags
from phasewatch.nature.joint.response import response_test
from phasewatch.nature.joint.together import condition, together_test
from phasewatch.nature.options import AnalysisOptions, Step, SurrogateOptions
from phasewatch.nature.reporting import statistic_name
from phasewatch.nature.results import Embedding, Figures, verdict_at
from phasewatch.nature.textbook import compared, curve_table, filled, textbook_test
from phasewatch.nature.window import Inconclusive, Outcome, decimate
from phasewatch.signals.names import ONLY_CHANNEL, as_names
from phasewatch.signals.samples import Floats
from phasewatch.signals.table import Table, as_table

VERSION = 1
MAX_COLUMNS = 8
MAX_WORK = 1_600_000  # rows times the square of the columns
MAX_COPIES = 40_000_000  # rows times channels times surrogates, which are all held at once
CURVE_SURROGATES = 19


def with_inputs(table: Table, inputs: Any) -> Table:
    """The response, and then its inputs: columns of `table` by name, or samples of their own."""
    if _are_names(inputs):
        names: Sequence[str] = as_names(inputs)
        table = table.select([*(n for n in table.channels if n not in names), *names])
        responses = len(table.channels) - len(names)
    else:
        given, responses = as_table(inputs), len(table.channels)
        if len(given) != len(table):
            raise ValueError(f"{len(table):,} samples need as many inputs, not {len(given):,}")
        names = [f"input {name}".removesuffix(f" {ONLY_CHANNEL}") for name in given.channels]
        rows = np.column_stack([table.values, given.values])
        table = replace(table, values=rows, channels=(*table.channels, *names), units=None)
    if responses != 1:
        raise ValueError(f"a response to inputs is tested for one channel, not {responses}")
    return table


def _are_names(inputs: Any) -> bool:
    listed = isinstance(inputs, list | tuple) or getattr(inputs, "ndim", None) == 1
    return isinstance(inputs, str) or (
        listed and len(inputs) > 0 and all(isinstance(n, str) for n in inputs)
    )


def joint_outcome(
    rows: Floats,
    names: Sequence[str],
    response: bool,
    options: AnalysisOptions,
    cancel: threading.Event | None,
) -> Outcome:
    """With `response`, the columns after the first are its inputs."""
    means = np.column_stack([decimate(samples, options.decimation or 1) for samples in rows.T])
    try:
        outcome = _test(means, names, response, options, cancel)
    except Inconclusive as cause:
        outcome = Outcome(Figures(verdict="inconclusive"), str(cause))
    statistic = f"{'response' if response else 'joint'} {VERSION}, {statistic_name(options)}"
    return outcome._replace(figures=outcome.figures.model_copy(update={"statistic": statistic}))


def _test(
    rows: Floats,
    names: Sequence[str],
    response: bool,
    options: AnalysisOptions,
    cancel: threading.Event | None,
) -> Outcome:
    if len(names) > MAX_COLUMNS or len(rows) * len(names) ** 2 > MAX_WORK:
        raise ValueError(
            f"at most {MAX_COLUMNS} columns are tested together, and rows × columns² is at most "
            f"{MAX_WORK:,}; these are {len(rows):,} rows by {len(names):,}"
        )
    if response and (options.method == "textbook" or options.dimension or options.delay):
        raise ValueError("a test with inputs takes no method, dimension or delay")
    view = Embedding(dimension=options.dimension or 2, delay=options.delay or 1)
    lags = Lags(rows, names, view.dimension * view.delay)
    if options.method == "textbook":
        return textbook_test(rows, options, cancel)
    if (copies := (len(rows) if response else rows.size) * options.surrogates) > MAX_COPIES:
        raise ValueError(f"rows × channels × surrogates is at most {MAX_COPIES:,}, not {copies:,}")
    steps: list[Step] = []
    if response:
        found, notes = response_test(lags, options, cancel)
    else:
        steps, notes = condition(lags, options)
        found = together_test(lags, options, cancel)
    if left_out := np.isnan(rows).any(axis=1).sum():
        notes.append(f"Left out {left_out:,} rows with a missing sample, and those just after.")
    shape = options.curve(view.dimension, view.delay, CURVE_REFERENCES)
    few = SurrogateOptions(surrogates=CURVE_SURROGATES, seed=options.seed)
    table = curve_table(
        filled(lags.rows)[:, -CURVE_SAMPLES // len(names) :].copy(), shape, 1, few, cancel
    )
    figures = Figures(
        verdict=verdict_at(found.p_value),
        p_value=found.p_value,
        nonlinearity=found.nonlinearity,
        chance=found.chance,
        determinism=determinism(table[0].copy()),
        memory=lags.memory,
    )
    past = f"recent samples of {', '.join(names[:-1])} and {names[-1]} tell"
    if figures.verdict == "nonlinear":
        grounds = f"{past} which way a linear forecast of {names[found.target]} will miss"
    else:
        grounds = f"{past} nothing that a linear forecast does not already use"
    return Outcome(figures, grounds, view, notes, steps, list(lags.rows.T), compared(table, shape))
