"""Intervals for counts, from the errors of earlier forecasts."""

import numpy as np

from upwell._kernels.sparse import Doubles, Flags
from upwell.trends.base import INTERVAL

_NORMAL_TAIL = 1.2816
_SPREADS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8)
_USUAL_SPREAD = 0.5  # of a count about its forecast, relative to it, beyond counting noise


def _spread(expected: Doubles, relative: float) -> Doubles:
    """The standard deviation of a count's square root: Poisson's, plus a share of the count."""
    return np.sqrt(1 + relative**2 * expected) / 2


def _bounds(expected: Doubles, relative: float, width: float) -> tuple[Doubles, Doubles]:
    low, high = ((np.sqrt(expected) + edge * _spread(expected, relative)).clip(0) ** 2 for edge in (-width, width))
    return np.minimum(np.ceil(low), np.floor(expected)), np.maximum(np.floor(high), expected)


def usual(expected: Doubles) -> tuple[Doubles, Doubles]:
    """For a log with no earlier forecasts to go by."""
    return _bounds(expected, _USUAL_SPREAD, _NORMAL_TAIL)


def learned(expected: Doubles, earlier: Doubles, outcomes: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    """Both sides get one width, since the sign of the last few errors says little about the next."""
    errors, large = np.abs(np.sqrt(outcomes) - np.sqrt(earlier)), earlier >= np.quantile(earlier, 0.75)

    def edge(relative: float, among: Flags | slice) -> float:
        scaled = errors[among] / _spread(earlier[among], relative)
        return float(np.quantile(scaled, INTERVAL, weights=weights[among], method="inverted_cdf"))

    # The spread under which large counts need the same multiple of it as all do.
    relative = min(
        _SPREADS, key=lambda relative: abs(edge(relative, large) / max(edge(relative, slice(None)), 1e-9) - 1)
    )
    return _bounds(expected, relative, edge(relative, slice(None)))
