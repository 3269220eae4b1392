"""The links of a log at one moment. Every rule here but the cap on strengths looks at one user's events only."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import polars as pl
from numpy.typing import DTypeLike, NDArray

from upwell._kernels.best import Queries
from upwell._kernels.pairs import pair_order
from upwell._kernels.sparse import (
    Doubles,
    Flags,
    Indices,
    Rows,
    Singles,
    empty_rows,
    places_of,
    rows_from_pairs,
    subset,
    transpose,
    union,
)
from upwell.data.events import Events
from upwell.data.ids import NO_ID
from upwell.data.times import NO_TIME, Times

_CANCELLED = 1e-9  # what rounding may leave of amounts such as 0.1 + 0.2 - 0.3
_STRONGEST = 4  # times the median


class Visits(NamedTuple):
    counts: Doubles
    latest: Times | None


@dataclass(frozen=True, eq=False)
class Graph:
    """Each pair of a user and an item that the log has is in one of `links`, `returned` and `barred`."""

    n_items: int
    links: Rows
    returned: Rows  # seen, and so offered again only with repeats
    barred: Rows  # disliked, or a self-link in a network: never offered
    times: Times | None = None  # by link: its first event
    strengths: Singles | None = None  # by link, where weights were asked for
    own_items: Indices | None = None  # in a network, by user: the item that is the same person, or NO_ID
    events: Events | None = None  # where a pair has several

    @cached_property
    def item_degrees(self) -> Indices:
        return np.bincount(self.links.columns, minlength=self.n_items)

    @cached_property
    def item_strengths(self) -> Doubles:
        """The degrees, with each link counted by its strength."""
        if self.strengths is None:
            return self.item_degrees.astype(np.float64)
        return np.bincount(self.links.columns, self.strengths, self.n_items).astype(np.float64)

    @cached_property
    def strengths_by_item(self) -> Singles:
        """In the order of `by_item`."""
        return self.weights[np.argsort(self.links.columns, kind="stable")]

    @cached_property
    def by_item(self) -> Rows:
        return transpose(self.links, self.item_degrees)

    @cached_property
    def item_order(self) -> Indices:
        """The order that breaks ties: the more linked item, then the smaller id."""
        return np.argsort(-self.item_degrees, kind="stable")

    def ordered_by(self, scores: Singles) -> Indices:
        return self.item_order[np.argsort(-scores[self.item_order], kind="stable")]

    @cached_property
    def visits(self) -> Visits:
        """How often each link was used, and when last. Events of one moment are one visit, and a return is none."""
        count = len(self.links.columns)
        if self.events is None:
            return Visits(np.ones(count), self.times)
        events = self.events
        link = places_of(events.user.astype(np.int64) << 32 | events.item, self.links)
        counted = (link >= 0) & events.favourable
        if events.clock is None or self.times is None:
            return Visits(np.bincount(link[counted], minlength=count).clip(1.0), None)
        table = pl.DataFrame({"link": link[counted], "time": events.clock[counted]}).unique()
        latest = self.times.copy()
        np.maximum.at(latest, table["link"].to_numpy(), table["time"].to_numpy())
        return Visits(np.bincount(table["link"].to_numpy(), minlength=count).clip(1.0), latest)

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

    def matrix(self, dtype: DTypeLike) -> Any:
        """The links as a SciPy CSR matrix of ones."""
        from scipy import sparse

        data = np.ones(len(self.links.columns), dtype), self.links.columns.astype(np.int32), self.links.starts.copy()
        return sparse.csr_matrix(data, (self.links.height, self.n_items))

    @staticmethod
    def of(events: Events) -> "Graph":
        pairs = _Pairs(events)
        pattern = rows_from_pairs(pairs.first(events.user), pairs.first(events.item), len(events.users))
        times = None if events.clock is None else pairs.earliest(events.clock)
        barred, cancelled = np.zeros((2, len(pattern.columns)), np.bool_)
        if events.rating is not None:
            barred |= events.dislikes(pairs.latest(events.rating, events.clock))
        if events.rules.network:
            barred |= events.own_items[pattern.owners] == pattern.columns
        for amounts in (events.quantity, events.weight):
            if amounts is not None:
                cancelled |= pairs.total(amounts) <= _CANCELLED * pairs.total(np.abs(amounts))
        linked = ~(barred | cancelled)
        strengths = None if events.weight is None else _strengths(pairs.total(events.weight)[linked])
        return Graph(
            n_items=len(events.items),
            links=_only(pattern, linked),
            returned=_only(pattern, cancelled & ~barred),
            barred=_only(pattern, barred),
            times=None if times is None else times[linked],
            strengths=strengths,
            own_items=events.own_items if events.rules.network else None,
            events=None if pairs.starts is None else events,
        )


def _strengths(weights: Doubles) -> Singles:
    """log2(1 + weight), so that 1 stays 1, with a cap, so that no huge weight drowns the rest."""
    strengths = np.log2(1 + weights.clip(1e-9, 1e18))
    return np.asarray(strengths.clip(max=_STRONGEST * np.median(strengths)) if len(weights) else weights, np.float32)


def _only(pattern: Rows, kept: Flags) -> Rows:
    if kept.all():
        return pattern
    return subset(pattern, kept) if kept.any() else empty_rows(pattern.height)


class _Pairs:
    """Reduces a column of events to one value for each pair, in the order of user and then item."""

    def __init__(self, events: Events) -> None:
        user, item = events.user, events.item
        self.order: NDArray[Any] | slice = slice(None)
        self.starts: Indices | None = None  # None where no pair repeats
        if len(user) and user[0] != NO_ID and _ascending(user, item):
            return
        # Guests sort first, as user 0 of one more, and are then cut off.
        order = pair_order(user + np.int32(1), item, len(events.users) + 1, len(events.items))
        self.order = order[np.count_nonzero(user == NO_ID) :].astype(np.intp)
        user, item = user[self.order], item[self.order]
        new = (user[1:] != user[:-1]) | (item[1:] != item[:-1])
        if not new.all():
            self.starts = np.flatnonzero(np.append(True, new))

    def _reduced(self, how: np.ufunc, in_order: NDArray[Any]) -> NDArray[Any]:
        return in_order if self.starts is None else how.reduceat(in_order, self.starts)

    def first(self, values: NDArray[Any]) -> NDArray[Any]:
        return values[self.order] if self.starts is None else values[self.order][self.starts]

    def total(self, amounts: Doubles) -> Doubles:
        return self._reduced(np.add, amounts[self.order])

    def earliest(self, times: Times) -> Times:
        # Taking one away wraps NO_TIME round to the greatest value, so that any real time wins.
        return np.asarray(self._reduced(np.minimum, times[self.order] - 1) + 1)

    def latest(self, ratings: Doubles, times: Times | None) -> Doubles:
        """The last rating, or NaN if there is none. Of those given at one moment, the lowest."""
        ratings = ratings[self.order]
        if self.starts is not None and times is not None:
            times = np.where(np.isnan(ratings), NO_TIME, times[self.order])
            last = np.repeat(self._reduced(np.maximum, times), np.diff(self.starts, append=len(times)))
            ratings = np.where(times == last, ratings, np.nan)
        return self._reduced(np.fmin, ratings)


def _ascending(user: NDArray[Any], item: NDArray[Any]) -> bool:
    return bool(((user[1:] > user[:-1]) | ((user[1:] == user[:-1]) & (item[1:] > item[:-1]))).all())
