"""Exact top-k of profile · W, scaled and shifted by item. Each query takes the cheaper of the walk and the tiles.

Both give the same lists, so the choice and the cost figures behind it affect only the time.
"""

import copy
from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise

import numpy as np

from upwell import progress
from upwell._kernels import batch, held, matrix, tiles, walk
from upwell._kernels.best import Best, Queries, Ranked, new_best, precedence_of, ranked
from upwell._kernels.reduce import row_maxima, row_sums
from upwell._kernels.sparse import Doubles, Flags, Indices, Rows, Singles, empty_rows, single_entries
from upwell._kernels.threads import share_out

# Rough costs, in links reached by the walk.
_TILE_COST_PER_LINK = 2.0
_TILE_COST_PER_QUERY = 10.0
_SPARSE_BUILD_COST = 3.0
_DENSE_BUILD_COST = 0.4
_WALK_TASK_COST = 2e6

_DEGREE_BAND = 4
_MOST_HELD, _MOST_HELD_STEPS = 5_000, 2e9  # items, which take 10 bytes a pair, and the steps to build W


class Diffuser:
    """`order` lists the items in the order that breaks ties."""

    def __init__(self, network: walk.Network, targets: walk.Targets, order: Indices) -> None:
        self.network, self.targets, self.order = network, targets, order
        self.precedence = precedence_of(order)
        self._held: held.Held | None = None

    def hold(self, always: bool) -> None:
        """Keep W whole, if it is small and dense enough that a single query gains by that."""
        size, steps = len(self.order), self._reach.sum()
        if always or (size <= _MOST_HELD and size**2 <= steps <= _MOST_HELD_STEPS):
            self._held = held.held(self.network)

    def times(self, factors: Doubles) -> "Diffuser":
        """The same, with each item's score multiplied by a factor."""
        other = copy.copy(self)
        other.targets = self.targets.times(factors)
        return other

    def strongest(self, sources: Indices, neighbours: int, threads: int) -> matrix.Matrix:
        """For `matrix.network_of`: these rows of W, each with only the items to which it adds most."""
        network, scale = self.network, self.targets.scale
        unbiased = Diffuser(network, walk.Targets(scale, np.zeros(len(scale))), self.order)
        queries = Queries(single_entries(sources), np.ones(len(sources), np.float32), empty_rows(len(sources)), True)
        items, scores = unbiased.top(queries, None, min(neighbours, len(scale)), threads)
        rows, targets = sources[np.nonzero(items >= 0)[0]], items[items >= 0]
        return matrix.entries(rows, targets, scores[items >= 0] / scale[targets] / network.source[rows], len(scale))

    def pruned(self, neighbours: int, threads: int) -> "Diffuser":
        kept = self.strongest(np.flatnonzero(self.network.sources_by_item.lengths), neighbours, threads)
        return Diffuser(matrix.network_of(kept, self.network.source), self.targets, self.order)

    def column(self, item: int) -> Doubles:
        """What a unit on each item adds to the score of `item`."""
        return walk.column(self.network, item) * float(self.targets.scale[item])

    def scores(self, queries: Queries) -> Singles:
        return batch.all_scores(self.network, self.targets, queries)

    def top(self, queries: Queries, eligible: Flags | None, k: int, threads: int) -> Ranked:
        """Of the items with a positive score. One that owes it all to the bias may be missing."""
        targets = self.targets if eligible is None else self.targets.times(eligible)
        best = new_best(queries.profile.height, k, self.precedence)
        if queries.profile.height == 1:
            if self._held:
                held.top(self._held, targets, queries, best)
            else:
                walk.walk(self.network, targets, queries, 0, 1, walk.new_scratch(self.network), best)
            return ranked(best, self.order)
        items = np.flatnonzero(targets.scale * self.network.by_item.lengths)
        walk_costs, tiled = self._route(queries.profile, items)
        # Tiled queries go first, by length, so that the CPU can predict their loops.
        arrangement = np.lexsort((-queries.profile.lengths, ~tiled))
        queries, split = queries.take(arrangement), int(tiled.sum())
        with progress.task("Scoring", total=len(tiled)) as advance:
            if split:
                self._tile(queries, split, self._columns(items, targets), best, threads, advance)
            self._walk(queries, split, walk_costs[arrangement[split:]], targets, best, threads, advance)
        best.heaps[arrangement] = best.heaps.copy()
        return ranked(best, self.order)

    @cached_property
    def _reach(self) -> Doubles:
        """By item, the links of all its users."""
        return row_sums(self.network.sources_by_item, self.network.by_user.lengths.astype(np.float64))

    def _route(self, profile: Rows, items: Indices) -> tuple[Doubles, Flags]:
        """What the walk would cost each query, and which queries should take the tiles."""
        walk_costs = np.minimum(row_sums(profile, self._reach), len(self.network.by_user.columns))
        tile_count = len(items) / (tiles.LANES * tiles.STRIPS) + 1
        savings = walk_costs - tile_count * (_TILE_COST_PER_LINK * profile.lengths + _TILE_COST_PER_QUERY)
        reach = row_sums(self.network.by_item, self.network.sources_by_user.lengths.astype(np.float64))[items]
        building = np.minimum(_SPARSE_BUILD_COST * reach, _DENSE_BUILD_COST * reach + len(self.order) / 2)
        worth_building = savings[savings > 0].sum() > building.sum()
        return walk_costs, (savings > 0) & worth_building

    def _columns(self, items: Indices, targets: walk.Targets) -> tiles.Columns:
        """Popular items first, to raise the floors early, and together if a busy user makes them share rows."""
        by_user, by_item = self.network.sources_by_user, self.network.by_item
        busiest_user = row_maxima(by_item, by_user.lengths << 32 | np.arange(by_user.height))[items]
        degrees = by_item.lengths[items]
        promise = targets.bias[items] if targets.bias[items].all() else degrees
        bands = np.floor(np.emath.logn(_DEGREE_BAND, promise))
        order = np.lexsort((-promise, -busiest_user, -bands))
        return tiles.columns_of(items[order], targets)

    def _tile(
        self, queries: Queries, count: int, columns: tiles.Columns, best: Best, threads: int, advance: progress.Advance
    ) -> None:
        strips = len(columns.target)

        def worker(tasks: Iterator[tuple[int, int]]) -> None:
            tile, shortlist = tiles.new_tile(self.network), tiles.new_shortlist(count)
            for first, last in tasks:
                while first < last:
                    built = tiles.build(self.network, columns, first, last, queries.repeats, tile)
                    items = columns.items[first * tiles.LANES : (first + built) * tiles.LANES]
                    tiles.scan(tile, items, queries, shortlist, best)
                    advance(count * built / strips)
                    first += built

        # The first tiles are narrow, because nothing can be skipped until the floors have risen.
        edges = [edge for edge in (0, 2, 4, 8, 16, *range(tiles.STRIPS, strips, tiles.STRIPS)) if edge < strips]
        share_out(list(pairwise([*edges, strips])), worker, threads)

    def _walk(
        self,
        queries: Queries,
        start: int,
        costs: Doubles,
        targets: walk.Targets,
        best: Best,
        threads: int,
        advance: progress.Advance,
    ) -> None:
        def worker(tasks: Iterator[tuple[int, int]]) -> None:
            scratch = walk.new_scratch(self.network)
            for first, last in tasks:
                walk.walk(self.network, targets, queries, start + first, start + last, scratch, best)
                advance(last - first)

        edges = np.flatnonzero(np.diff(np.cumsum(costs) // _WALK_TASK_COST, prepend=-1))
        share_out(list(pairwise([*edges.tolist(), len(costs)])), worker, threads)
