"""Chng, Chen and Mulgrew, "Improving the radial basis function networks for homogeneous
nonstationary time series prediction", figures 3, 4 and 6.

This is the paper's offline network, with every training input as a candidate and its own node,
exp(−α‖x′ − c′‖²)(y + δ). The product's online network departs from it; see docs/models.md.
"""

import numpy as np
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from benchmarks.peers import lagged
from benchmarks.publishing import publish
from benchmarks.signals import mackey_glass

LAGS, DIMENSION, ALPHA = 50, 6, 1.0
TRAINING, VALIDATION = np.arange(100, 601), np.arange(601, 1101)
SIZES, STEPS = np.arange(1, 51), np.arange(1, 21)
SIZE_FOR_STEPS = 25
MODELS = {"L": LAGS, "L0": LAGS + len(TRAINING), "L01": LAGS + 2 * len(TRAINING)}


def terms(pasts, centres, targets):
    """Linear, RBF and first-order gradient terms, for rows of past samples (newest first)."""

    def gaussians(here, there):
        return np.exp(-ALPHA * cdist(here[:, :DIMENSION], there[:, :DIMENSION], "sqeuclidean"))

    local_predictions = pasts[:, :1] + targets - centres[:, 0]
    gradients = gaussians(np.diff(pasts), np.diff(centres)) * local_predictions
    return np.hstack([pasts, gaussians(pasts, centres), gradients])


def select(candidates, targets):
    """Orthogonal least squares: the columns in the order of their choice."""
    columns, floors, chosen = candidates.copy(), 1e-20 * (candidates**2).sum(axis=0), []
    for _ in SIZES:
        energies = (columns**2).sum(axis=0)
        savings = (targets @ columns) ** 2 / np.where(energies > floors, energies, np.inf)
        chosen.append(savings.argmax())
        direction = columns[:, chosen[-1]] / np.sqrt(energies[chosen[-1]])
        columns -= np.outer(direction, direction @ columns)
    return chosen


def trial(series):
    """NMSE in dB for each model: by size in training and in validation, then by steps ahead."""
    pasts = lagged(series, LAGS)
    centres, targets = pasts[TRAINING - 1], series[TRAINING]
    training, validation = (terms(pasts[i - 1], centres, targets) for i in (TRAINING, VALIDATION))

    def nmse(predictions, index):
        return 10 * np.log10(np.mean((series[index] - predictions) ** 2) / series[index].var())

    results = {}
    for name, width in MODELS.items():
        chosen = select(training[:, :width], targets)
        fits = [(chosen[:n], np.linalg.lstsq(training[:, chosen[:n]], targets)[0]) for n in SIZES]
        used, weights = fits[SIZE_FOR_STEPS - 1]
        window, ahead = pasts[VALIDATION - 1], []
        for step in STEPS:
            predictions = terms(window, centres, targets)[:, used] @ weights
            ahead.append(nmse(predictions, VALIDATION + step - 1))
            window = np.column_stack([predictions, window[:, :-1]])
        results[name] = (
            [nmse(training[:, used] @ weights, TRAINING) for used, weights in fits],
            [nmse(validation[:, used] @ weights, VALIDATION) for used, weights in fits],
            ahead,
        )
    return results


def reproduce(trials):
    rows, headings = [], (
        "Series", "Model", "Training, 25 terms", "Validation, 10 terms", "25 terms", "50 terms",
        "25 terms, 5 steps", "20 steps",
    )  # fmt: skip
    figure = Figure(figsize=(9, 5.6), layout="constrained")
    grid = figure.subplots(2, 3, sharey="row")
    time = np.arange(VALIDATION[-1] + STEPS[-1])
    drifts = {"plain": 0, "modified": 0.3 * np.sin(2 * np.pi * time / 3000)}
    views = (
        ("training", SIZES, "terms"),
        ("validation", SIZES, "terms"),
        (f"validation, {SIZE_FOR_STEPS} terms", STEPS, "steps ahead"),
    )
    for panels, (series, drift) in zip(grid, drifts.items(), strict=True):
        runs = [trial(mackey_glass(len(time), seed) + drift) for seed in range(trials)]
        for model in MODELS:
            curves = [np.median([run[model][view] for run in runs], axis=0) for view in range(3)]
            fitted, validated, ahead = curves
            picked = (fitted[24], *validated[[9, 24, 49]], *ahead[[4, 19]])
            rows.append((series, model, *(f"{value:.1f}" for value in picked)))
            for panel, curve, (title, axis, label) in zip(panels, curves, views, strict=True):
                panel.plot(axis, curve, label=model)
                panel.set_title(f"{series}, {title}", fontsize=10)
                panel.set_xlabel(label)
        panels[0].set_ylabel("NMSE, dB")
    grid[0, 0].legend(frameon=False)
    publish("paper: gradient nodes", headings, rows)
    return {"grbf": figure}
