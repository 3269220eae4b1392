"""Diffusion on a cluster, where no machine holds all the links, or all of the item-by-item matrix W.

Items are dealt into stripes, and blocks of users into groups. A task is one stripe and one group: it sums its stripe
of W from the links that stream past, and then scores its group's queries against that stripe.
"""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np
from pyspark import RDD
from scipy import sparse

from upwell import progress
from upwell._kernels import matrix
from upwell._kernels.best import Queries, Ranked
from upwell._kernels.diffusion import Diffuser
from upwell._kernels.matrix import Matrix
from upwell._kernels.reduce import column_sums
from upwell._kernels.sparse import Doubles, Flags, Indices, starts_of
from upwell._kernels.walk import Network, Targets
from upwell.data.graph import Graph
from upwell.data.histogram import Histogram
from upwell.errors import counted
from upwell.models.diffusion import Diffusing, Paths
from upwell.spark.blocks import RECORD_BYTES, Blocks, dealt, within
from upwell.spark.budget import in_waves

_BUSY = 1_000  # links, from which a user's ties are a million
_BUSY_SHARE, _LINKS_SHARE = 1 / 8, 1 / 6  # of a task's room
_A_TIE, _A_LINK = 12, 12  # bytes that travel


@dataclass(frozen=True, eq=False)
class Grid:
    stripe_of: Indices  # by item, or -1 if it has no ties
    ties: Doubles  # by item: about how many it has
    stripes: int
    groups: int

    @staticmethod
    def of(ties: Doubles, links: int, blocks: int, room: int, cores: int) -> "Grid":
        """More stripes move the links more often, and more groups move W. Either keeps more cores busy."""
        needed = max(1, math.ceil(ties.sum() / room))
        groups = min(blocks, -(-cores // needed))
        stripes = in_waves(needed, cores)
        if groups > 1 and 3 * groups * ties.sum() * _A_TIE < (stripes - needed) * links * _A_LINK:
            stripes = needed
        else:
            groups = 1
        stripe_of = np.full(len(ties), -1)
        tied = np.argsort(-ties, kind="stable")[: np.count_nonzero(ties)]
        stripe_of[tied] = np.arange(len(tied)) % stripes
        return Grid(stripe_of, ties, stripes, groups)

    @property
    def size(self) -> int:
        return self.stripes * self.groups

    def cells(self, block: int) -> range:
        """Those of a block's group, by stripe."""
        return range(block % self.groups * self.stripes, (block % self.groups + 1) * self.stripes)

    def sliced(
        self, stripe: int, rows: Matrix, busy: list[tuple[Matrix, Matrix]]
    ) -> Iterator[tuple[tuple[int, int], "_Slice"]]:
        """A stripe in records that Spark can hold."""
        reached = (self.ties * (self.stripe_of == stripe)).cumsum() * _A_TIE // (2 * RECORD_BYTES)
        edges = [0, *(np.flatnonzero(np.diff(reached)) + 1).tolist(), len(reached)]
        for first, last in pairwise(edges):
            yield (stripe, first), _Slice(rows[first:last], [] if first else busy)

    def shared(self, slices: RDD[Any]) -> RDD[Any]:
        """Sum the slices from all tasks, and hand the sums to their stripe's tasks."""
        sums = slices.reduceByKey(lambda one, other: _Slice(one.rows + other.rows, one.busy + other.busy), self.size)
        return dealt(
            sums.flatMap(lambda pair: ((cell, pair) for cell in range(pair[0][0], self.size, self.stripes))), self.size
        )


class _Slice(NamedTuple):
    """Some rows of a stripe, which has a row for each of its items, and empty rows for the others."""

    rows: Matrix
    busy: list[tuple[Matrix, Matrix]]  # users who are not multiplied out: their links to the stripe, and all of them


class _Links(NamedTuple):
    """Some users' links, on their way to a stripe."""

    links: Matrix  # strengths
    weights: Doubles


@dataclass(frozen=True)
class _Reaching:
    """The users with a link to a stripe. They are picked only as they are sent, so one stripe's are held at a time."""

    users: _Links
    stripes: Indices  # by link
    stripe: int

    def __reduce__(self) -> tuple[Any, ...]:
        links, weights = self.users
        chosen = np.flatnonzero(np.diff(starts_of(self.stripes == self.stripe)[links.indptr]))
        return _Links, (links[chosen], weights[chosen])


class Cluster:
    """Stands in for a scorer's diffuser. `room` is how many ties a task may hold."""

    def __init__(self, scorer: Diffusing, neighbours: int | None, room: int, cores: int) -> None:
        paths, graph = scorer.paths, scorer.paths.graph
        busy, blocks = _least_busy(graph, room), Blocks.behind(graph).count
        ties = _distinct(graph.total(lambda part: _reach(part, busy)))
        self.grid = Grid.of(ties, graph.n_links, blocks, room, cores)
        progress.note(f"Scoring {counted(blocks, 'block')} of users against {counted(self.grid.stripes, 'stripe')}")
        self.source, self.order = paths.source, scorer.diffuser.order
        self.slices = _summed(self.grid, paths, busy, room, by_source=neighbours is not None)
        if neighbours is not None:
            kept = graph.item_degrees * (np.minimum(ties, neighbours).sum() / max(graph.n_links, 1))
            wide, self.grid = self.grid, Grid.of(kept.clip(max=graph.n_items), graph.n_links, blocks, room, cores)
            self.slices = self._pruned(wide, scorer.diffuser.targets, neighbours)

    def _pruned(self, wide: Grid, targets: Targets, neighbours: int) -> RDD[Any]:
        grid, source, order = self.grid, self.source, self.order

        def pruned(cell: int, slices: Iterable[Any]) -> Iterator[Any]:
            rows, busy = _whole(list(slices))
            network = matrix.network_of(rows.T.tocsr(), source, busy)
            sources = np.flatnonzero(wide.stripe_of == cell % wide.stripes)[cell // wide.stripes :: wide.groups]
            kept = Diffuser(network, targets, order).strongest(sources, neighbours, 1)
            for stripe in range(grid.stripes):
                yield from grid.sliced(stripe, sparse.diags_array(1.0 * (grid.stripe_of == stripe)) @ kept, [])

        return grid.shared(self.slices.mapPartitionsWithIndex(pruned))

    def top(
        self, blocks: Blocks, ask: Callable[[int, Any], Queries], targets: Targets, eligible: Flags | None, k: int
    ) -> RDD[Ranked]:
        """A partition for each block, with its queries' best items from each stripe."""
        grid, source, order = self.grid, self.source, self.order

        def asked(block: int, graph: Any) -> Iterator[tuple[int, tuple[int, Queries]]]:
            queries = ask(block, graph)
            return ((cell, (block, queries)) for cell in grid.cells(block))

        def scored(_: int, letters: Iterable[Any]) -> Iterator[tuple[int, Ranked]]:
            slices: list[Any] = []
            diffuser = None
            for key, letter in letters:
                if isinstance(letter, _Slice):
                    slices.append((key, letter))
                    continue
                diffuser = diffuser or Diffuser(_network(slices, source), targets, order)
                items, scores = diffuser.top(letter, eligible, k, 1)
                yield key, Ranked(items.astype(np.int32), scores)

        cells = self.slices.union(dealt(blocks.emitted(asked), grid.size))
        return dealt(cells.mapPartitionsWithIndex(scored), blocks.count)


def _least_busy(graph: Graph, room: int) -> int:
    """From how many links a user stays a row. One who has most items would fill W, and as a row costs little."""
    lengths = graph.total(lambda part: Histogram.of(part.links.lengths))
    above = (lengths.last * lengths.counts)[::-1].cumsum()[::-1]
    return max(_BUSY, int(lengths.last[above > _BUSY_SHARE * room].max(initial=0)) + 1)


def _reach(part: Graph, busy: int) -> Doubles:
    lengths = part.links.lengths
    return column_sums(part.links, np.where(lengths < busy, lengths, 1.0), part.n_items)


def _distinct(reach: Doubles) -> Doubles:
    """How many items so many paths would reach at random. Tastes only make that fewer."""
    draws, shares = np.geomspace(1, reach.max(initial=1) + 1, 40), reach / (reach.sum() or 1)
    return np.where(reach > 0, np.interp(reach, draws, [-np.expm1(-count * shares).sum() for count in draws]), 0)


def _batched(letters: Iterable[_Links], most: float) -> Iterator[_Links]:
    """Adding to a stripe copies it, so small letters are added together."""
    waiting: list[_Links] = []
    for letter in chain(letters, [None]):
        waiting += [letter] if letter else []
        if waiting and (letter is None or sum(one.links.nnz for one in waiting) > most):
            links, weights = zip(*waiting, strict=True)
            waiting = []
            yield _Links(sparse.vstack(links, format="csr"), np.concatenate(weights))


def _summed(grid: Grid, paths: Paths, busy: int, room: int, by_source: bool) -> RDD[Any]:
    """For each task, its stripe of Wᵀ, or of W."""
    size = len(grid.stripe_of)

    def sent(block: int, part: Graph) -> Iterator[tuple[int, _Reaching]]:
        users = _Links(matrix.matrix_of(part.links, part.weights, size), paths.user_weights(part))
        stripes = grid.stripe_of[part.links.columns]
        return ((cell, _Reaching(users, stripes, stripe)) for stripe, cell in enumerate(grid.cells(block)))

    def summed(cell: int, letters: Iterator[_Links]) -> Iterator[Any]:
        stripe, total, kept = cell % grid.stripes, sparse.csr_array((size, size)), []
        for links, weights in _batched(letters, _LINKS_SHARE * room):
            lengths = np.diff(links.indptr)
            ones, amounts = (
                sparse.csr_array((values, links.indices, links.indptr), links.shape)
                for values in (np.ones(links.nnz), links.data * np.repeat(weights, lengths))
            )
            near, far = (ones, amounts) if by_source else (amounts, ones)
            near = near @ sparse.diags_array(1.0 * (grid.stripe_of == stripe))
            if (heavy := lengths >= busy).any():
                kept.append((near[heavy], far[heavy]))
                near, far = near[~heavy], far[~heavy]
            total = total + near.T.tocsr() @ far if total.nnz else near.T.tocsr() @ far
        return grid.sliced(stripe, total, kept)

    slices = within(dealt(Blocks.behind(paths.graph).emitted(sent), grid.size), summed)
    return slices if grid.groups == 1 else grid.shared(slices.map(lambda pair: pair))


def _whole(slices: list[Any]) -> tuple[Matrix, list[tuple[Matrix, Matrix]]]:
    slices.sort(key=lambda pair: pair[0])
    whole = sparse.vstack([one.rows for _, one in slices], format="csr"), slices[0][1].busy
    slices.clear()
    return whole


def _network(slices: list[Any], source: Doubles) -> Network:
    rows, busy = _whole(slices)
    return matrix.network_of(rows, source, [(far, near) for near, far in busy])
