"""The linear model that conditioning leans on, and that the surrogates come from."""

import math
from typing import NamedTuple

import numpy as np

from phasewatch.kernels.arithmetic import solve
from phasewatch.kernels.cache import compiled
from phasewatch.signals.samples import Floats

MAX_ORDER = 16


class Autoregression(NamedTuple):
    """A least-squares fit: `whitener` convolved with the series is `errors` plus a constant."""

    whitener: Floats
    errors: Floats

    @property
    def order(self) -> int:
        """The lags used; `errors[0]` belongs to the sample at this index."""
        return self.whitener.size - 1

    @property
    def deviation(self) -> float:
        """That of the errors, whose mean is zero."""
        return math.sqrt(np.einsum("i,i", self.errors, self.errors) / self.errors.size)

    @property
    def log_likelihood(self) -> float:
        """Of the series under Gaussian errors, up to a constant."""
        return float(-self.errors.size * math.log(self.deviation + 1e-300))


def order_for(size: int) -> int:
    """The lags that a series of this length supports."""
    return min(MAX_ORDER, max(4, size // 25))


def fit(series: Floats) -> Autoregression:
    """Predict each sample from a constant and as many lags as the length supports."""
    order = order_for(series.size)
    products = _lagged_products(series, order)
    weights = solve(products[1:, 1:].copy(), products[0, 1:].copy())
    whitener = np.concatenate(([1.0], -weights[:order]))
    return Autoregression(whitener, np.convolve(series, whitener, "valid") - weights[order])


@compiled(fastmath={"reassoc", "contract"})
def _lagged_products(series: Floats, order: int) -> Floats:
    """The Gram matrix of lags 0 to `order` and a constant. Each diagonal follows from its top."""
    size, count = series.size, series.size - order
    products = np.empty((order + 2, order + 2))
    products[-1, -1] = count
    present = series[order:]
    for lag in range(order + 1):
        past = series[order - lag :]
        product = total = 0.0
        for i in range(count):
            product += present[i] * past[i]
            total += past[i]
        products[0, lag] = products[lag, 0] = product
        products[-1, lag] = products[lag, -1] = total
    for j in range(1, order + 1):
        for k in range(j, order + 1):
            ends = series[order - j] * series[order - k] - series[size - j] * series[size - k]
            products[j, k] = products[k, j] = products[j - 1, k - 1] + ends
    return products
