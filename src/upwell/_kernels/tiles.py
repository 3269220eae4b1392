"""Diffusion for many queries at once. The item-by-item matrix W is never held whole.

A strip is 8 columns of W, so that each of its rows is one line of doubles. A tile is up to 16 strips.
`build` makes a tile, and notes for each row the greatest value in each strip: one line of singles.
`scan` sums those ceilings over a query's items, which bounds 128 scores at once, and works out exact
scores only in the strips where the bound passes the query's k-th best so far.
"""

from typing import NamedTuple

import numpy as np
from numba.cpython.unsafe.numbers import trailing_zeros
from numpy.typing import NDArray

from upwell._kernels import lines
from upwell._kernels.best import Best, Queries, offer
from upwell._kernels.jit import helper, kernel
from upwell._kernels.sparse import Codes, Doubles, Indices, Singles, row, span
from upwell._kernels.walk import Network

LANES = 8
STRIPS = 16

_POOL_LINES = 1 << 20
_ROUNDING = np.float32(2**-22)  # more than one step of a single-precision sum can lose


class Columns(NamedTuple):
    """The items to score, in the order of their strips."""

    items: Codes
    target: Doubles  # a line a strip: the factor of each item's column


class Tile(NamedTuple):
    """A strip stores only the rows that it touches. The others point at line 0 of the pool, which stays zero."""

    pool: Doubles
    slots: Codes  # [strip, row]: the line of the pool that holds it
    owners: Codes  # the row of each line of the pool
    ends: Indices  # strip `s` owns the lines from ends[s] up to ends[s + 1]
    ceilings: Singles  # [row, strip]
    lanes: NDArray[np.uint8]  # by user, while a strip is built: which of its items they link to
    users: Codes


class Shortlist(NamedTuple):
    """One thread's memory for a scan."""

    queries: Codes
    strips: NDArray[np.uint16]  # beside `queries`: a bit for each strip that may improve the list
    chosen: Codes
    scores: Doubles


def columns_of(items: Indices, target: Doubles) -> Columns:
    factors = lines.table(-(-len(items) // LANES), np.float64)
    factors.reshape(-1)[: len(items)] = target[items]
    return Columns(items.astype(np.uint32), factors)


def new_tile(network: Network) -> Tile:
    users, items = network.by_user.height, network.by_item.height
    size = min(STRIPS * items, max(2 * items, _POOL_LINES)) + 2
    return Tile(
        pool=lines.table(size, np.float64),
        slots=np.zeros((STRIPS, items), np.uint32),
        owners=np.empty(size, np.uint32),
        ends=np.ones(STRIPS + 1, np.int64),
        ceilings=lines.table(items, np.float32),
        lanes=np.zeros(users, np.uint8),
        users=np.empty(users + 1, np.uint32),
    )


def new_shortlist(queries: int) -> Shortlist:
    places, chosen = np.empty((2, queries + 1), np.uint32)
    return Shortlist(places, np.empty(queries + 1, np.uint16), chosen, lines.table(1, np.float64))


@kernel
def build(network: Network, columns: Columns, first: int, last: int, repeats: bool, tile: Tile) -> int:
    """Replace the tile with the strips from `first` towards `last`. Returns how many had room."""
    _clear(tile)
    count = 0
    while count < min(STRIPS, last - first) and tile.ends[count] + len(tile.ceilings) < len(tile.pool):
        items = columns.items[(first + count) * LANES :][:LANES]
        _build_strip(network, items, lines.load(columns.target, first + count), count, tile)
        if not repeats:  # sinks an item's score for exactly the queries that hold it
            for lane in range(len(items)):
                tile.pool[tile.slots[count, items[lane]], lane] = -np.inf
        for line in range(tile.ends[count], tile.ends[count + 1]):
            tile.ceilings[tile.owners[line], count] = max(0.0, lines.largest(lines.load(tile.pool, line)))
        count += 1
    tile.ends[count:] = tile.ends[count]
    return count


@helper
def _clear(tile: Tile) -> None:
    for strip in range(STRIPS):
        slots = tile.slots[strip]
        for line in range(tile.ends[strip], tile.ends[strip + 1]):
            lines.store(tile.pool, line, lines.zeros(tile.pool))
            slots[tile.owners[line]] = 0
    for item in range(len(tile.ceilings)):
        lines.store(tile.ceilings, item, lines.zeros(tile.ceilings))


@helper
def _build_strip(network: Network, items: Codes, target: lines.Line, strip: int, tile: Tile) -> None:
    pool, slots, owners, lanes = tile.pool, tile.slots[strip], tile.owners, tile.lanes
    reached = work = 0
    for lane in range(len(items)):
        for user in row(network.by_item, items[lane]):
            tile.users[reached] = user
            reached += lanes[user] == 0
            lanes[user] |= 1 << lane
            work += len(row(network.by_user, user))
    start = free = np.uint64(tile.ends[strip])
    dense = work > 2 * len(slots)  # most rows will be touched, so spare the loop its look-ups
    if dense:
        for item in range(len(slots)):
            slots[item], owners[free] = free, item
            free += np.uint64(1)
    for user in tile.users[:reached]:
        addend = lines.keep(lines.scale(target, network.user_weights[user]), lanes[user])
        lanes[user] = 0
        if dense:
            for item in row(network.by_user, user):
                lines.store(pool, start + item, lines.add(lines.load(pool, start + item), addend))
        else:
            for item in row(network.by_user, user):
                new = np.uint64(slots[item] == 0)  # arithmetic, since a branch here cannot be predicted
                line = slots[item] + new * free
                slots[item], owners[free] = line, item
                free += new
                lines.store(pool, line, lines.add(lines.load(pool, line), addend))
    tile.ends[strip + 1] = free


@helper
def _bounds(ceilings: Singles, items: Codes, weights: Singles) -> lines.Line:
    """Σ weights[j] · ceilings[items[j]], in two sums that do not wait for each other."""
    even = odd = lines.zeros(ceilings)
    for pair in range(len(items) >> 1):
        even = lines.add(even, lines.scale(lines.load(ceilings, items[2 * pair]), weights[2 * pair]))
        odd = lines.add(odd, lines.scale(lines.load(ceilings, items[2 * pair + 1]), weights[2 * pair + 1]))
    if len(items) & 1:
        even = lines.add(even, lines.scale(lines.load(ceilings, items[-1]), weights[-1]))
    return lines.add(even, odd)


@helper
def strip_scores(pool: Doubles, slots: Codes, items: Codes, weights: Doubles) -> lines.Line:
    """As `_bounds`, for the rows of one strip."""
    even = odd = lines.zeros(pool)
    for pair in range(len(items) >> 1):
        even = lines.add(even, lines.scale(lines.load(pool, slots[items[2 * pair]]), weights[2 * pair]))
        odd = lines.add(odd, lines.scale(lines.load(pool, slots[items[2 * pair + 1]]), weights[2 * pair + 1]))
    if len(items) & 1:
        even = lines.add(even, lines.scale(lines.load(pool, slots[items[-1]]), weights[-1]))
    return lines.add(even, odd)


@kernel
def scan(tile: Tile, items: Codes, queries: Queries, rough_weights: Singles, short: Shortlist, best: Best) -> None:
    """Offer the tile's items to as many of the first queries as the shortlist was made for."""
    listed = 0
    for query in range(len(short.queries) - 1):
        profile = row(queries.profile, query)
        bounds = _bounds(tile.ceilings, profile, span(queries.profile, rough_weights, query))
        margin = np.float32(1) + np.float32(len(profile) + 4) * _ROUNDING
        passed = lines.above(lines.scale(bounds, margin), best.floors[query])
        short.queries[listed], short.strips[listed] = query, passed
        listed += passed != 0
    for strip in range(-(-len(items) // LANES)):
        chosen = 0
        for place in range(listed):
            short.chosen[chosen] = short.queries[place]
            chosen += short.strips[place] >> strip & 1
        for query in short.chosen[:chosen]:
            weights = span(queries.profile, queries.weights, query)
            scores = strip_scores(tile.pool, tile.slots[strip], row(queries.profile, query), weights)
            lanes = lines.above(scores, best.floors[query])
            lines.store(short.scores, 0, scores)
            while lanes:
                lane = trailing_zeros(lanes)
                lanes &= lanes - 1
                offer(best, queries.barred, query, items[strip * LANES + lane], short.scores[0, lane])
