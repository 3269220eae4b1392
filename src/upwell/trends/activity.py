"""What forecasters see: each item's counts in time, up to one moment."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
import polars as pl

from upwell._kernels.sparse import Doubles, Flags, Indices
from upwell.data.events import Events
from upwell.data.graph import Graph
from upwell.data.ids import NO_ID
from upwell.data.times import DAY, NO_TIME, Times
from upwell.errors import InputError

Count = Literal["links", "events", "quantity"]

_ENOUGH_STEPS = 10


class Stream(NamedTuple):
    """Entries in order of time."""

    time: Times
    item: Indices
    user: Indices  # NO_ID for a guest
    amount: Doubles

    @staticmethod
    def of(time: Times, item: Indices, user: Indices, amount: Doubles) -> "Stream":
        kept = np.flatnonzero((time != NO_TIME) & (amount > 0) & (item != NO_ID))
        order = kept[np.argsort(time[kept])]
        return Stream(time[order], item[order].astype(np.int64), user[order].astype(np.int64), amount[order])

    def between(self, after: int | None, until: int) -> "Stream":
        first = 0 if after is None else np.searchsorted(self.time, after, side="right")
        return self.part(slice(first, np.searchsorted(self.time, until, side="right")))

    def part(self, chosen: slice | Flags) -> "Stream":
        return Stream(self.time[chosen], self.item[chosen], self.user[chosen], self.amount[chosen])


@dataclass(frozen=True, eq=False)
class Activity:
    counted: Stream
    n_items: int
    now: int
    cascades: bool = False
    signals: tuple[Stream, ...] = field(default=())
    """Other activity that may foretell the counted kind, such as repeat purchases."""

    @property
    def time_unit(self) -> int:
        """What a decay rate is given in: minutes for cascades, and otherwise days."""
        return DAY // 1440 if self.cascades else DAY

    @property
    def start(self) -> int:
        return 0 if self.cascades else int(self.counted.time[0])

    @cached_property
    def resolution(self) -> int:
        """The step of the log's clock, such as a day where it has only dates."""
        steps = np.diff(self.counted.time)
        steps = steps[steps > 0]
        return int(np.gcd.reduce(steps)) if len(steps) >= _ENOUGH_STEPS else 1

    @cached_property
    def totals(self) -> Doubles:
        return self.gains(None, self.now)

    @cached_property
    def known_items(self) -> Indices:
        """Those with a count so far, which are the only ones that a forecast covers."""
        return np.flatnonzero(self.totals)

    def gains(self, after: int | None, until: int) -> Doubles:
        part = self.counted.between(after, until)
        return np.bincount(part.item, part.amount, self.n_items).astype(np.float64, copy=False)

    def recent(self, length: int) -> Doubles:
        return self.gains(self.now - length, self.now)

    def decayed(self, rate: float, origin: int | None = None) -> Doubles:
        """Σ exp(−rate · age), with ages in microseconds before `origin`. No exponent is positive, so none overflows."""
        ages = (self.now if origin is None else origin) - self.counted.time
        return np.bincount(self.counted.item, self.counted.amount * np.exp(-rate * ages), self.n_items).astype(
            np.float64
        )

    def until(self, moment: int) -> "Activity":
        signals = tuple(signal.between(None, moment) for signal in self.signals)
        return replace(self, counted=self.counted.between(None, moment), now=moment, signals=signals)

    def of_items(self, chosen: Flags) -> "Activity":
        return replace(self, counted=self.counted.part(chosen[self.counted.item]), signals=())

    @staticmethod
    def of(events: Events, count: Count, now: int) -> "Activity":
        """`events` end at or before `now`."""
        assert events.clock is not None
        item, user, ones = events.item.astype(np.int64), events.user.astype(np.int64), np.ones(len(events))
        everything = Stream.of(events.clock, item, user, ones)
        if count == "links" and len(events.users):
            graph = Graph.of(events)
            assert graph.times is not None
            links = graph.links
            counted = Stream.of(graph.times, links.columns.astype(np.int64), links.owners, np.ones(len(links.columns)))
        else:
            amounts = _kept_quantities(events) if count == "quantity" else events.favourable.astype(np.float64)
            tidy = np.lexsort((amounts, user, item, events.clock))  # so that the order of rows cannot change a sum
            counted = Stream.of(events.clock[tidy], item[tidy], user[tidy], amounts[tidy])
        signals = [everything] if len(everything.time) > len(counted.time) or count == "quantity" else []
        if events.rules.network and len(events.users):  # people who reach out are reached in turn
            signals.append(Stream.of(events.clock, np.append(events.own_items, NO_ID)[user], user, ones))
        return Activity(counted, len(events.items), now, events.rules.cascades, tuple(signals))


def _kept_quantities(events: Events) -> Doubles:
    """Purchases less their returns, so that a huge order that was cancelled never trends."""
    if events.quantity is None:
        raise InputError(f"{events.account.source} has no quantities to count. Name their column with --quantity-col.")
    # A return cancels the latest purchases before it. A purchase keeps whatever the stock never again falls below.
    pair, quantity, stock = ["user", "item"], pl.col("quantity"), pl.col("stock")
    table = pl.DataFrame({name: events.columns[name] for name in (*pair, "time", "quantity")}).with_row_index()
    table = table.sort(*pair, "time", "quantity", descending=[False, False, False, True])
    table = table.with_columns(stock=(quantity.cum_sum() - quantity.cum_sum().cum_min().clip(upper_bound=0)).over(pair))
    kept = (stock.cum_min(reverse=True).over(pair) - stock + quantity).clip(0, quantity.clip(0))
    return table.with_columns(kept=kept).sort("index")["kept"].to_numpy()
