"""Step one of the learned forecast: a Poisson fit of each item's share of the next window.

share ∝ (Σ weight[kind] · share of that kind of count)^exponent · exp(Σ effect[trait] · trait)
"""

from typing import NamedTuple

import numpy as np

from upwell._kernels.sparse import Doubles, Indices

_FLOOR = 1e-12
_ITERATIONS = 40
_PULL = 1.0  # towards an exponent of 1 and no effects, in units of one link's evidence


class Rows(NamedTuple):
    """Items at several moments. Each moment's rows are adjacent."""

    shares: Doubles  # [kind, row]
    traits: Doubles  # [trait, row]
    moment: Indices
    stands_for: Doubles  # how many items a sampled row represents


def predicted(parameters: Doubles, rows: Rows) -> tuple[Doubles, Doubles]:
    """Each row's share of its moment, and its mix of counts."""
    kinds = len(rows.shares)
    mixed = np.einsum("k,kr->r", parameters[:kinds], rows.shares) + _FLOOR
    values = np.exp(parameters[kinds] * np.log(mixed) + np.einsum("t,tr->r", parameters[kinds + 1 :], rows.traits))
    return values / np.bincount(rows.moment, values * rows.stands_for)[rows.moment], mixed


def loss(parameters: Doubles, rows: Rows, counts: Doubles) -> tuple[float, Doubles]:
    """The negative log-likelihood of weighted counts, for each unit of them, and its gradient."""
    kinds, (share, mixed) = len(rows.shares), predicted(parameters, rows)
    excess = share * rows.stands_for * np.bincount(rows.moment, counts)[rows.moment] - counts
    drift = np.concatenate([np.zeros(kinds), [parameters[kinds] - 1], parameters[kinds + 1 :]])
    slopes = [
        np.einsum("kr,r->k", rows.shares, excess * parameters[kinds] / mixed),
        [(excess * np.log(mixed)).sum()],
        np.einsum("tr,r->t", rows.traits, excess),
    ]
    value = _PULL * (drift**2).sum() - (counts * np.log(share)).sum()
    return float(value / counts.sum()), (np.concatenate(slopes) + 2 * _PULL * drift) / counts.sum()


def fitted(rows: Rows, counts: Doubles) -> Doubles:
    from scipy.optimize import minimize

    kinds, traits = len(rows.shares), len(rows.traits)
    start = np.concatenate([np.full(kinds, 1 / kinds), [1], np.zeros(traits)])
    bounds = [(0, 100)] * (kinds - 1) + [(1e-5, 100), (0.5, 2)] + [(-5, 5)] * traits
    found = minimize(loss, start, (rows, counts), "L-BFGS-B", True, bounds=bounds, options={"maxiter": _ITERATIONS})
    return np.asarray(found.x)
