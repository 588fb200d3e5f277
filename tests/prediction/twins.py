"""Slow and obvious versions of the kernels. They import nothing from the product."""

import numpy as np
from scipy.optimize import nnls


def rls(inputs, targets, prior, forgetting):
    """Textbook recursive least squares: the prediction made before each target."""
    weights, covariance, predictions = np.zeros(len(prior)), np.diag(prior), []
    for x, y in zip(inputs, targets, strict=True):
        predictions.append(weights @ x)
        gain = covariance @ x / (1 + x @ covariance @ x)
        weights = weights + gain * (y - predictions[-1])
        covariance = (covariance - np.outer(gain, x @ covariance)) / forgetting
    return np.array(predictions)


def pipeline_step(weights, outputs, samples, activation):
    """Every neuron's next output. `samples` is newest first; `weights` has a row a neuron."""
    modules, neurons = outputs.shape
    taps = weights.shape[1] - 1 - neurons
    outputs = outputs.copy()
    for module in reversed(range(modules)):
        feedback = outputs[module].copy()
        if module < modules - 1:
            feedback[0] = outputs[module + 1, 0]
        outputs[module] = activation(weights @ [*samples[module : module + taps], 1, *feedback])
    return outputs


def pipeline(weights, modules, windows, activation):
    outputs = np.zeros((modules, len(weights)))
    for samples in windows:
        outputs = pipeline_step(weights, outputs, samples, activation)
    return outputs


def logistic(v):
    return 1 / (1 + np.exp(-v))


def kalman_update(weights, covariance, derivatives, error, noise):
    """The measurement step of an extended Kalman filter: the new weights and their covariance."""
    gain = covariance @ derivatives / (noise + derivatives @ covariance @ derivatives)
    return weights + gain * error, covariance - np.outer(gain, derivatives @ covariance)


def echo(errors, deviations, nearest, forgetting):
    """The correction after each error, from those more than `nearest` samples before the next.

    Past errors are held in twelfths, and correlations in 4,096ths.
    """
    scaled = np.clip(np.divide(errors, deviations), -10, 10)
    held, correlations, corrections = np.rint(12 * scaled) / 12, np.zeros(len(scaled)), []
    summed = product = energy = 0.0
    for t, error in enumerate(scaled):
        product, energy = 0.997 * product + summed * error, 0.997 * energy + summed**2
        lags = np.arange(nearest + 1, t + 1)
        correlations[lags] += (1 - forgetting) * (error * held[t - lags] - correlations[lags])
        summed = correlations[lags] ** 3 @ held[t + 1 - lags]
        correlations = np.rint(4096 * correlations) / 4096
        corrections.append(np.clip(product / (energy + 1e-30), 0, 30) * summed * deviations[t])
    return corrections


def forward_selection(columns, target, size):
    """Add, each time, the column that leaves the least squared error after a full refit."""

    def error(chosen):
        return np.sum(
            (target - columns[:, chosen] @ least_squares(columns[:, chosen], target)) ** 2
        )

    chosen = []
    for _ in range(size):
        rest = [c for c in range(columns.shape[1]) if c not in chosen]
        chosen.append(min(rest, key=lambda c: error([*chosen, c])))
    return chosen


def least_squares(columns, target):
    return np.linalg.lstsq(columns, target)[0]


def node(values, centre_values, order, dimension, sharpness):
    """A Gaussian node on differences. Both stretches of values are oldest first."""
    here, there = (np.diff(v, order)[-dimension:] for v in (values, centre_values))
    return np.exp(-sharpness * np.sum((here - there) ** 2))


def analogue_step(values, neighbours, forgetting, spread):
    """The weighted mean of the steps that followed the past moments most like the present.

    A distance is held in spreads, and cut to eight bits after each sample.
    """
    steps = np.diff(values)
    ends = np.arange(40, len(steps))
    distances = np.zeros(len(ends))
    for age in range(40, 0, -1):
        gaps = (steps[ends - age] - steps[-age]) / spread
        fraction, exponent = np.frexp(forgetting * distances + gaps**2)
        distances = np.ldexp(np.floor(256 * fraction) / 256, exponent)
    nearest = np.argsort(distances)[:neighbours]
    return np.average(steps[ends[nearest]], weights=distances[nearest] ** -2)


def best_convex_weights(errors):
    """The non-negative weights, adding up to one, under which the mixed error is least."""
    weights, _ = nnls(np.vstack([errors, np.full(errors.shape[1], 1e6)]), [*0 * errors[:, 0], 1e6])
    return weights
