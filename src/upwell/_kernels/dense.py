"""Lists and ranks from whole rows of scores. Only a few rows exist at any time."""

from collections.abc import Callable, Iterator

import numpy as np

from upwell import progress
from upwell._kernels.best import Best, Queries, Ranked, new_best, offer, precedence_of, ranked
from upwell._kernels.jit import helper, kernel
from upwell._kernels.sparse import Doubles, Flags, Indices, Rows, Singles, row, span
from upwell._kernels.threads import share_out

RowScores = Callable[[Indices], Singles]
"""Given the places of some queries, a new array with their scores for every item. It holds no NaN."""

_BLOCK_CELLS = 1 << 18
_ROW_GROUP = 8


def _each_block(
    scores_of: RowScores, count: int, items: int, threads: int, use: Callable[[Singles, int], None]
) -> None:
    height = _ROW_GROUP * max(1, _BLOCK_CELLS // (_ROW_GROUP * items))

    def worker(starts: Iterator[int]) -> None:
        for first in starts:
            block = scores_of(np.arange(first, min(first + height, count)))
            use(block, first)
            advance(len(block))

    with progress.task("Scoring", total=count) as advance:
        share_out(range(0, count, height), worker, threads)


def top(scores_of: RowScores, queries: Queries, eligible: Flags | None, order: Indices, k: int, threads: int) -> Ranked:
    """Each query's k best items, whatever the sign of their scores. `order` breaks ties."""
    best = new_best(queries.profile.height, k, precedence_of(order))
    allowed = np.ones(len(order), np.bool_) if eligible is None else eligible
    _each_block(
        scores_of,
        len(best.floors),
        len(order),
        threads,
        lambda block, first: _top(block, first, queries, allowed, best),
    )
    return ranked(best, order)


def relative_ranks(scores_of: RowScores, queries: Queries, probe: Rows, items: int, threads: int) -> Doubles:
    """For each probe entry, its rank among the items that its query may get, over their number.

    Ties take the middle rank. An entry past the last item has no rank, and gives NaN.
    """
    ranks = np.full(len(probe.columns), np.nan)
    _each_block(
        scores_of, probe.height, items, threads, lambda block, first: _rank(block, first, queries, probe, ranks)
    )
    return ranks


@helper
def _strike_out(scores: Singles, queries: Queries, query: int) -> None:
    """NaN, which no comparison counts, for what the query may not get."""
    for item in row(queries.barred, query):
        scores[item] = np.nan
    if not queries.repeats:
        for item in row(queries.profile, query):
            scores[item] = np.nan


@kernel
def _top(block: Singles, first: int, queries: Queries, eligible: Flags, best: Best) -> None:
    for place in range(len(block)):
        scores = block[place]
        _strike_out(scores, queries, first + place)
        for item in range(len(scores)):
            if eligible[item] and not np.isnan(scores[item]):
                offer(best, queries.barred, first + place, item, scores[item])


@kernel
def _rank(block: Singles, first: int, queries: Queries, probe: Rows, ranks: Doubles) -> None:
    for place in range(len(block)):
        scores, query = block[place], first + place
        _strike_out(scores, queries, query)
        candidates = 0
        for item in range(len(scores)):
            candidates += not np.isnan(scores[item])
        wanted, found = row(probe, query), span(probe, ranks, query)
        for entry in range(len(wanted)):
            if wanted[entry] < len(scores):
                own, ahead = scores[wanted[entry]], np.uint32(0)
                for item in range(len(scores)):  # a better item counts twice, and a tie once
                    ahead = np.uint32(ahead + np.uint32(scores[item] > own) + np.uint32(scores[item] >= own))
                found[entry] = (ahead + 1) / (2 * candidates)


def weighted_rows(matrix: Doubles, queries: Queries) -> Singles:
    """profile · matrix. Unlike BLAS, it sums a row the same way whichever others come with it."""
    out = np.zeros((queries.profile.height, matrix.shape[1]))
    _add_rows(matrix, queries, out)
    return out.astype(np.float32)


@kernel
def _add_rows(matrix: Doubles, queries: Queries, out: Doubles) -> None:
    for query in range(len(out)):
        items, weights, total = row(queries.profile, query), span(queries.profile, queries.weights, query), out[query]
        for entry in range(len(items)):
            addend, weight = matrix[items[entry]], weights[entry]
            for item in range(len(total)):
                total[item] += weight * addend[item]
