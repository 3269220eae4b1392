"""Every score of a few queries: the walk's two passes, for 8 queries at once in the lanes of a line."""

import numpy as np

from upwell._kernels import lines
from upwell._kernels.best import Queries
from upwell._kernels.jit import kernel
from upwell._kernels.sparse import Doubles, Singles, row, span
from upwell._kernels.walk import Network

LANES = 8


def all_scores(network: Network, target: Doubles, queries: Queries) -> Singles:
    """profile · W · diag(target), a row a query."""
    out = np.empty((queries.profile.height, len(target)), np.float32)
    _score(network, target, queries, lines.table(network.by_user.height, np.float64), lines.table(1, np.float64), out)
    return out


@kernel
def _score(network: Network, target: Doubles, queries: Queries, sums: Doubles, line: Doubles, out: Singles) -> None:
    for first in range(0, len(out), LANES):
        width = min(LANES, len(out) - first)
        for user in range(len(sums)):
            lines.store(sums, user, lines.zeros(sums))
        for lane in range(width):
            items, weights = row(queries.profile, first + lane), span(queries.profile, queries.weights, first + lane)
            for entry in range(len(items)):
                amount = weights[entry] * network.source[items[entry]]
                for user in row(network.by_item, items[entry]):
                    sums[user, np.uint64(lane)] += amount
        for user in range(len(sums)):
            lines.store(sums, user, lines.scale(lines.load(sums, user), network.user_weights[user]))
        for item in range(len(target)):
            users = row(network.by_item, item)
            even = lines.load(sums, users[-1]) if len(users) & 1 else lines.zeros(sums)
            odd = lines.zeros(sums)
            for pair in range(len(users) >> 1):
                even = lines.add(even, lines.load(sums, users[2 * pair]))
                odd = lines.add(odd, lines.load(sums, users[2 * pair + 1]))
            lines.store(line, 0, lines.scale(lines.add(even, odd), target[item]))
            for lane in range(width):
                out[np.uint64(first + lane), item] = line[0, lane]
