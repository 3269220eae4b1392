"""Diffusion for one query from an item-by-item matrix that is held whole. It pays in a server with a small catalogue.

A copy in 16 bits, rounded up, bounds every score at a quarter of the memory traffic. Only the items whose bound passes
the k-th best so far are summed exactly.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from upwell._kernels.best import Best, Queries, lean_of
from upwell._kernels.jit import kernel
from upwell._kernels.sparse import Codes, Doubles, Indices, Singles
from upwell._kernels.walk import Network, Scratch, Targets, collect, new_scratch, spread

_MARGIN = 1 + 2**-20


class Held(NamedTuple):
    exact: Doubles  # W
    ceilings: NDArray[np.uint16]  # the upper halves of singles


def held(network: Network) -> Held:
    size = network.by_item.height
    matrix = Held(np.empty((size, size)), np.empty((size, size), np.uint16))
    _build(network, np.arange(size, dtype=np.uint32), np.ones(1, np.float32), new_scratch(network), matrix)
    return matrix


@kernel
def _build(network: Network, items: Codes, unit: Singles, scratch: Scratch, matrix: Held) -> None:
    sums = scratch.item_sums
    for item in range(len(items)):
        spread(network, items[item : item + 1], unit, scratch)
        exact, ceilings = matrix.exact[item], matrix.ceilings[item]
        for other in range(len(sums)):
            exact[other], ceilings[other] = sums[other], (np.float32(sums[other]).view(np.uint32) + 0xFFFF) >> 16
            sums[other] = 0


@kernel
def top(matrix: Held, targets: Targets, order: Indices, queries: Queries, sums: Doubles, best: Best) -> None:
    """As `walk`, for the only query. `sums` is zero by item, and `order` has the likeliest first."""
    profile, weights = queries.profile.columns, queries.weights
    for entry in range(len(profile)):
        ceilings, weight = matrix.ceilings[profile[entry]], np.float64(weights[entry])
        for item in range(len(sums)):
            sums[item] += weight * np.uint32(np.uint32(ceilings[item]) << 16).view(np.float32)
    if not queries.repeats:
        for own in profile:
            sums[own] = 0
    lean = lean_of(queries, 0)
    for item in order:
        if sums[item] and sums[item] * _MARGIN * targets.scale[item] + lean * targets.bias[item] > best.floors[0]:
            total = 0.0
            for entry in range(len(profile)):
                total += weights[entry] * matrix.exact[profile[entry], item]
            sums[item] = total
            collect(sums, targets, item, queries, 0, best)
