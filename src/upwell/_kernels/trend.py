"""Joins diffusion's lists with what a trend and settled scores add to them.

An item's score is its settled score if it has one, and otherwise the greater of diffusion's and `least` · bias.
"""

import numpy as np

from upwell._kernels.best import Best, Queries, Ranked, offer
from upwell._kernels.jit import helper, kernel
from upwell._kernels.sparse import Doubles, Flags, Indices, row, span


@kernel
def join(
    found: Ranked, queries: Queries, least: Doubles, bias: Doubles, by_bias: Indices, taken: Flags, best: Best
) -> None:
    """`found` holds no settled item. `by_bias` descends, and an item whose bias is zero is left out."""
    for query in range(len(least)):
        settled, scores = row(queries.settled, query), span(queries.settled, queries.settled_scores, query)
        for place, item in enumerate(found.items[query]):
            if item >= 0:
                score = max(found.scores[query, place], least[query] * bias[item])
                offer(best, queries.barred, query, item, score)
        for entry in range(len(settled)):
            if bias[settled[entry]] > 0:
                offer(best, queries.barred, query, settled[entry], scores[entry])
        _mark(found, queries, query, taken, np.True_)
        for item in by_bias:
            if least[query] * bias[item] <= best.floors[query]:
                break
            if not taken[item]:
                offer(best, queries.barred, query, item, least[query] * bias[item])
        _mark(found, queries, query, taken, np.False_)


@helper
def _mark(found: Ranked, queries: Queries, query: int, taken: Flags, mark: np.bool_) -> None:
    for item in found.items[query]:
        if item >= 0:
            taken[item] = mark
    for own in row(queries.profile, query):
        taken[own] = mark
    for settled in row(queries.settled, query):
        taken[settled] = mark
