"""Completes short lists from one order that all queries share."""

import numpy as np

from upwell._kernels.best import Queries
from upwell._kernels.jit import helper, kernel
from upwell._kernels.sparse import Flags, Indices, row


def fill(lists: Indices, order: Indices, queries: Queries, n_items: int) -> None:
    """Replace the -1s that end each row of `lists` with the first items of `order` that its query may get."""
    _fill(lists, order, queries, np.zeros(n_items, np.bool_))


@kernel
def _fill(lists: Indices, order: Indices, queries: Queries, taken: Flags) -> None:
    for query in range(len(lists)):
        listed = lists[query]
        if listed[-1] >= 0:
            continue
        length = _mark(listed, queries, query, taken, np.True_)
        for item in order:
            if not taken[item]:
                listed[length] = item
                length += 1
                if length == len(listed):
                    break
        _mark(listed, queries, query, taken, np.False_)


@helper
def _mark(listed: Indices, queries: Queries, query: int, taken: Flags, mark: np.bool_) -> int:
    """Mark what a query has or may not get. Returns the length of its list."""
    for item in row(queries.barred, query):
        taken[item] = mark
    if not queries.repeats:
        for item in row(queries.profile, query):
            taken[item] = mark
    length = 0
    while length < len(listed) and listed[length] >= 0:
        taken[listed[length]] = mark
        length += 1
    return length
