"""Slow and obvious versions of the nature kernels. They import nothing from the product."""

import numpy as np


def dvv_curve(values, dimension, delay, span, points, references=None):
    """Equation 3 of the paper, one set at a time."""
    times = range(dimension * delay, len(values))
    rows = np.array([values[k - dimension * delay : k + 1 : delay] for k in times])
    rows = rows[~np.isnan(rows).any(axis=1)]
    vectors, targets = rows[:, :-1], rows[:, -1]
    chosen = np.linspace(0, len(rows) - 1, references or len(rows)).astype(int)
    apart = np.array([np.linalg.norm(vectors - vectors[k], axis=1) for k in chosen])
    others = np.concatenate([np.delete(row, k) for row, k in zip(apart, chosen, strict=True)])
    curve = []
    for radius in others.mean() + others.std(ddof=1) * np.linspace(-span, span, points):
        sets = [targets[row <= radius] for row in apart]
        variances = [members.var(ddof=1) for members in sets if members.size >= 30]
        curve.append(np.mean(variances) if variances and radius > 0 else np.nan)
    return np.array(curve) / np.nanvar(values, ddof=1)


def autoregression(series, order):
    """The weights of lags 1 to `order`, and the errors, by plain least squares."""
    rows = [[*series[t - order : t][::-1], 1] for t in range(order, len(series))]
    weights = np.linalg.lstsq(rows, series[order:])[0]
    return weights[:order], series[order:] - rows @ weights


def ramp_products(position, segments, whitener):
    ramps = [np.convolve(np.clip(position - k, 0, 1), whitener, "valid") for k in range(segments)]
    return np.cov(ramps, bias=True) * len(ramps[0])


def set_statistics(series, errors, weights, dimension, delay, horizon, squared_radius):
    """The mean and size statistics and the mean set size, for under 128 delay vectors."""
    newest = range((dimension - 1) * delay, len(series) - horizon)
    vectors = np.array([[series[t - j * delay] for j in range(dimension)] for t in newest])
    targets = []
    for t in newest:
        misses = [0.0] * len(weights)  # how far the forecast made at t has gone wrong so far
        for error in errors[t + 1 : t + horizon + 1]:
            misses.insert(0, error + np.dot(weights, misses[: len(weights)]))
        targets.append(misses[0])
    targets = np.clip(targets / np.mean(np.abs(targets)), -5, 5)
    sizes, targets = np.abs(targets) - np.abs(targets).mean(), targets - targets.mean()
    found = []
    references = 64 if dimension > 1 else 24
    for reference in range(references):
        centre = vectors[int((reference + 0.5) * len(vectors) / references)]
        inside = ((vectors - centre) ** 2).sum(axis=1) <= squared_radius * vectors[:, 0].var()
        mean = targets[inside].sum() ** 2 / ((targets[inside] ** 2).sum() + 1)
        size = sizes[inside].sum() ** 2 / inside.sum() * len(sizes) / ((sizes**2).sum() + 1)
        found.append((mean, size, inside.sum()))
    return np.mean(found, axis=0)
