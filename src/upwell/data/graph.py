"""The links of a log at one moment. Every rule here but the cap on strengths looks at one user's events only."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from upwell._kernels.best import Queries
from upwell._kernels.pairs import earliest, pairs_of, visit
from upwell._kernels.sparse import (
    Doubles,
    Flags,
    Indices,
    Rows,
    Singles,
    empty_rows,
    entries_of,
    stacked,
    subset,
    take,
    transpose,
    union,
)
from upwell.data.events import Events
from upwell.data.histogram import Histogram
from upwell.data.ids import Ids, merged
from upwell.data.parts import Divisible
from upwell.data.times import NO_TIME, Times

_CANCELLED = 1e-9  # what rounding may leave of amounts such as 0.1 + 0.2 - 0.3
_STRONGEST = 4  # times the median


class Visits(NamedTuple):
    counts: Doubles
    latest: Times | None


class Received(NamedTuple):
    """In a network, the links that reach some people. All are items here."""

    people: Indices
    keys: Indices  # receiver << 32 | sender, ascending
    times: Times | None


@dataclass(frozen=True, eq=False)
class Graph(Divisible):
    """Each pair of a user and an item that the log has is in one of `links`, `returned` and `barred`."""

    n_items: int
    links: Rows
    returned: Rows  # seen, and so offered again only with repeats
    barred: Rows  # disliked, or a self-link in a network: never offered
    times: Times | None = None  # by link: its first event
    strengths: Singles | None = None  # by link, where weights were asked for
    own_items: Indices | None = None  # in a network, by user: the item that is the same person, or NO_ID
    repeated: Visits | None = None  # where a pair has several events
    users: Ids | None = None
    received: Received | None = None  # in a part of a divided network: what all parts send to its people

    @cached_property
    def item_degrees(self) -> Indices:
        return self.total(lambda part: np.bincount(part.links.columns, minlength=part.n_items))

    @cached_property
    def n_links(self) -> int:
        return int(self.item_degrees.sum())

    @cached_property
    def item_strengths(self) -> Doubles:
        """The degrees, with each link counted by its strength."""
        if self.strengths is None:
            return self.item_degrees.astype(np.float64)
        return self.total(lambda part: np.bincount(part.links.columns, part.strengths, part.n_items).astype(np.float64))

    @cached_property
    def strengths_by_item(self) -> Singles:
        """In the order of `by_item`."""
        return self.weights[np.argsort(self.links.columns, kind="stable")]

    @cached_property
    def by_item(self) -> Rows:
        return transpose(self.links, self._own.item_degrees)

    @cached_property
    def item_order(self) -> Indices:
        """The order that breaks ties: the more linked item, then the smaller id."""
        return np.argsort(-self.item_degrees, kind="stable")

    def ordered_by(self, scores: Singles) -> Indices:
        return self.item_order[np.argsort(-scores[self.item_order], kind="stable")]

    @cached_property
    def visits(self) -> Visits:
        """How often each link was used, and when last. Events of one moment are one visit, and a return is none."""
        return self.repeated or Visits(np.ones(len(self.links.columns)), self.times)

    @cached_property
    def _unlinked(self) -> Rows:
        return union(self.barred, self.returned)

    @cached_property
    def weights(self) -> Singles:
        return np.ones(len(self.links.columns), np.float32) if self.strengths is None else self.strengths

    def queries(self, users: Indices | None, repeats: bool = False) -> Queries:
        """What these users start from and may not get, where -1 is an unknown user. None is all of them."""
        queries = Queries(self.links, self.weights, self.barred if repeats else self._unlinked, bool(repeats))
        return queries if users is None else queries.take(users)

    def of_users(self, users: Indices) -> "Graph":
        """Only these users, in this order."""
        entries = entries_of(self.links, users)

        def some(values: Any, chosen: Indices = entries) -> Any:
            return None if values is None else values[chosen]

        return Graph(
            self.n_items,
            take(self.links, users),
            take(self.returned, users),
            take(self.barred, users),
            some(self.times),
            some(self.strengths),
            some(self.own_items, users),
            self.repeated and Visits(*map(some, self.repeated)),
            None if self.users is None else Ids(self.users.at(users)),
        )

    def sent(self) -> Received:
        """In a network, the links whose sender is an item too. Undivided, these are all that anyone receives."""
        assert self.own_items is not None
        senders = self.own_items[self.links.owners]
        known = np.flatnonzero(senders >= 0)
        keys = self.links.columns[known].astype(np.int64) << 32 | senders[known]
        order = np.argsort(keys)
        return Received(np.arange(self.n_items), keys[order], None if self.times is None else self.times[known[order]])

    def matrix(self, dtype: DTypeLike) -> Any:
        """The links as a SciPy CSR matrix of ones."""
        from scipy import sparse

        data = np.ones(len(self.links.columns), dtype), self.links.columns.astype(np.int32), self.links.starts.copy()
        return sparse.csr_matrix(data, (self.links.height, self.n_items))

    @staticmethod
    def of(events: Events) -> "Graph":
        graph = events.each(partial(_graph_of, log=events), keep=True)
        if graph.parts is not None and events.rules.network:
            graph = replace(graph, parts=graph.parts.connected(events.items.lots))
        if events.weight is None or not (weights := graph.total(lambda part: Histogram.of_amounts(part.weights))).size:
            return graph
        # So that no huge weight drowns the rest.
        most = _STRONGEST * (weights.amount_at((weights.size - 1) // 2) + weights.amount_at(weights.size // 2)) / 2
        return graph.each(lambda part: replace(part, strengths=part.weights.clip(max=most)))

    @staticmethod
    def joined(parts: Sequence["Graph"]) -> "Graph":
        """The users of several parts, in the order of their ids."""
        if len(parts) == 1:
            return parts[0]

        def chained(values: Sequence[Any]) -> Any:
            return None if values[0] is None else np.concatenate(values)

        graph = Graph(
            parts[0].n_items,
            stacked([part.links for part in parts]),
            stacked([part.returned for part in parts]),
            stacked([part.barred for part in parts]),
            *(chained([getattr(part, name) for part in parts]) for name in ("times", "strengths", "own_items")),
        )
        graph = replace(graph, repeated=Visits(*map(chained, zip(*(part.visits for part in parts), strict=True))))
        names = [part.users for part in parts if part.users is not None]
        _, codes = merged([(ids, np.arange(len(ids), dtype=np.int32)) for ids in names])
        return graph.of_users(np.argsort(codes))


def _graph_of(part: Events, log: Events) -> Graph:
    """`log` is the whole, which decides the scale of ratings and which times are strays."""
    pairs, clock = _Pairs(part), log.clock_of(part)
    pattern, clock = pairs.pattern, None if clock is None else clock.take(pairs.order)
    times = None if clock is None else pairs.earliest(clock)
    barred, cancelled = np.zeros((2, len(pattern.columns)), np.bool_)
    if part.rating is not None:
        barred |= log.dislikes(pairs.latest(part.rating, clock))
    if log.rules.network:
        barred |= part.own_items[pattern.owners] == pattern.columns
    for amounts in (part.quantity, part.weight):
        if amounts is not None:
            cancelled |= pairs.total(amounts) <= _CANCELLED * pairs.total(np.abs(amounts))
    linked = ~(barred | cancelled)
    kept = slice(None) if linked.all() else linked
    return Graph(
        n_items=len(part.items),
        links=_only(pattern, linked),
        returned=_only(pattern, cancelled & ~barred),
        barred=_only(pattern, barred),
        times=None if times is None else times[kept],
        strengths=None if part.weight is None else _strengths(pairs.total(part.weight)[linked]),
        own_items=part.own_items if log.rules.network else None,
        repeated=None if pairs.single else pairs.visits(clock, times, log.favourable_in(part), kept),
        users=part.users,
    )


def _strengths(weights: Doubles) -> Singles:
    """log2(1 + weight), so that 1 stays 1."""
    return np.asarray(np.log2(1 + weights.clip(1e-9, 1e18)), np.float32)


def _only(pattern: Rows, kept: Flags) -> Rows:
    if kept.all():
        return pattern
    return subset(pattern, kept) if kept.any() else empty_rows(pattern.height)


class _Pairs:
    """Reduces a column of events to one value for each pair. A `clock` is in `order` already."""

    def __init__(self, events: Events) -> None:
        self.pattern, self.order, self.starts = pairs_of(events.user, events.item, len(events.users))
        self.single = len(self.order) == len(self.pattern.columns)

    def _reduced(self, how: np.ufunc, in_order: NDArray[Any]) -> NDArray[Any]:
        return in_order if self.single else how.reduceat(in_order, self.starts[:-1])

    def total(self, amounts: Doubles) -> Doubles:
        return self._reduced(np.add, amounts.take(self.order))

    def earliest(self, clock: Times) -> Times:
        earliest(clock, self.starts, NO_TIME, times := np.empty(len(self.starts) - 1, np.int64))
        return times

    def latest(self, ratings: Doubles, clock: Times | None) -> Doubles:
        """The last rating, or NaN if there is none. Of those given at one moment, the lowest."""
        ratings = ratings.take(self.order)
        if not self.single and clock is not None:
            times = np.where(np.isnan(ratings), NO_TIME, clock)
            ratings = np.where(
                times == np.repeat(self._reduced(np.maximum, times), np.diff(self.starts)), ratings, np.nan
            )
        return self._reduced(np.fmin, ratings)

    def visits(self, clock: Times | None, first: Times | None, favourable: Flags, kept: Flags | slice) -> Visits:
        times = np.arange(len(self.order)) if clock is None else clock  # without times, each event is a visit
        times = times if favourable.all() else np.where(favourable.take(self.order), times, NO_TIME)
        counts, latest = np.empty(len(self.starts) - 1), np.empty(len(self.starts) - 1, np.int64)
        while not visit(times, self.starts, NO_TIME, counts, latest):
            table = pl.DataFrame({"pair": np.repeat(np.arange(len(counts)), np.diff(self.starts)), "time": times})
            times = table.sort(pl.all())["time"].to_numpy(writable=True)
        if first is not None and (unknown := latest == NO_TIME).any():
            latest[unknown] = first[unknown]
        return Visits(counts[kept].clip(1), None if clock is None else latest[kept])
