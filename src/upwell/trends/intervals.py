"""Intervals for counts, from the errors of earlier forecasts."""

import numpy as np

from upwell._kernels.sparse import Doubles
from upwell.trends.base import INTERVAL

_NORMAL_TAIL = 1.2816
_USUAL_SPREAD = 0.5  # of a count about its forecast, relative to it, beyond counting noise


def _spread(expected: Doubles, relative: float) -> Doubles:
    """The standard deviation of a count's square root: Poisson's, plus a share of the count."""
    return np.sqrt(1 + relative**2 * expected) / 2


def _bounds(expected: Doubles, relative: float, below: float, above: float) -> tuple[Doubles, Doubles]:
    low, high = ((np.sqrt(expected) + edge * _spread(expected, relative)).clip(0) ** 2 for edge in (below, above))
    return np.minimum(low.round(), np.floor(expected)), np.maximum(high.round(), expected)


def usual(expected: Doubles) -> tuple[Doubles, Doubles]:
    """For a log with no earlier forecasts to go by."""
    return _bounds(expected, _USUAL_SPREAD, -_NORMAL_TAIL, _NORMAL_TAIL)


def learned(expected: Doubles, earlier: Doubles, outcomes: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    errors = np.sqrt(outcomes) - np.sqrt(earlier)
    relative = float(
        np.sqrt(max(0.01, np.average(4 * errors**2 - 1, weights=weights) / np.average(earlier, weights=weights)))
    )
    # Both sides get one width, since the sign of the last few errors says little about the next.
    edge = np.quantile(np.abs(errors) / _spread(earlier, relative), INTERVAL, weights=weights, method="inverted_cdf")
    return _bounds(expected, relative, -float(edge), float(edge))
