"""The trend that lists follow: each item's share of what people will take next.

It differs from `trending`'s forecast in whom it counts. A list is for one returning person, so a link counts for less
if it is one of many that its user made at about that time, or if the user had only just arrived.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from upwell._kernels.reduce import alike_in_row, greatest_in_row
from upwell._kernels.sparse import Doubles, Indices
from upwell.data.graph import Graph
from upwell.data.times import NO_TIME, Times
from upwell.trends.activity import Activity, Stream
from upwell.trends.base import Question
from upwell.trends.learned import Learned

RELEARN_AFTER = 1 / 8  # of a horizon, or of the links

_HALF_LIVES = {0.25: 0.8, 2.0: 0.2}  # in horizons, each with its part of the count
_LEARNED_PART = 0.7
_ALL_TIME_PART = 1e-4  # keeps the items of long ago in order
_NEWCOMER_WEIGHT, _SETTLING_IN = 0.15, 0.25  # a first link's weight, and the horizons until half of the rest is gained
_OUTLIERS = 0.002  # the strongest links set no trend: this share of them count as the next strongest
_LONGEST_LULL = 0.5  # horizons
_MOST_PERIODS = 1 << 16


class Lesson(NamedTuple):
    """A learned forecast, and the log that it was learned from."""

    shares: Doubles
    now: int
    links: int


class Clock:
    """Ages in horizons. A lull in the whole log is cut short, so that a closure or a late event wipes out no trend."""

    def __init__(self, times: Times, horizon: int) -> None:
        times = np.sort(times[times != NO_TIME])
        gaps = np.diff(times)
        longest = int(
            max(_LONGEST_LULL * horizon, np.quantile(gaps[gaps > 0], 0.5, method="lower") if gaps.any() else 0)
        )
        self.now, self.horizon = int(times[-1]) if len(times) else 0, horizon
        self._lull_ends = times[1:][gaps > longest]
        self._cut_since = np.append((gaps[gaps > longest] - longest)[::-1].cumsum()[::-1], 0)

    def closed(self, times: Times) -> Times:
        """The times, moved towards now by what was cut from the lulls after them."""
        if not len(self._lull_ends):
            return times
        cut = self._cut_since[np.searchsorted(self._lull_ends, times, side="right")]
        return np.where(times == NO_TIME, NO_TIME, times + cut)

    def ages(self, times: Times) -> Doubles:
        """An unknown time, or one after now, counts as now."""
        return np.where(times == NO_TIME, 0, self.now - self.closed(times).clip(max=self.now)) / self.horizon


class Demand:
    """Each part is worked out on first use. `lesson` is an earlier one, which is kept while it is fresh."""

    def __init__(self, graph: Graph, horizon: int, lesson: Lesson | None = None, learning: bool = True) -> None:
        self.graph, self.horizon, self._learning = graph, horizon, learning
        self.timed = graph.times is not None and bool((graph.times != NO_TIME).any())
        self.lesson = lesson if lesson and self.timed and self._is_fresh(lesson) else None

    def _is_fresh(self, lesson: Lesson) -> bool:
        moved = abs(self.clock.now - lesson.now) / self.horizon, abs(len(self.graph.links.columns) / lesson.links - 1)
        return max(moved) < RELEARN_AFTER

    @cached_property
    def clock(self) -> Clock:
        first, latest = self.graph.times, self.graph.visits.latest
        if first is None or latest is None:
            return Clock(np.zeros(0, np.int64), self.horizon)
        return Clock(first if latest is first else np.append(first, latest[latest != first]), self.horizon)

    @cached_property
    def ages(self) -> Doubles:
        """By link."""
        times = self.graph.times
        return np.zeros(len(self.graph.links.columns)) if times is None else self.clock.ages(times)

    @cached_property
    def _weights(self) -> Doubles:
        links, ages = self.graph.links, self.ages
        tenure = greatest_in_row(links, ages) - ages
        crowding = alike_in_row(links, ages.clip(max=_MOST_PERIODS).astype(np.uint32))
        weights = (_NEWCOMER_WEIGHT + tenure / (tenure + _SETTLING_IN)) / np.sqrt(crowding)
        if (strengths := self.graph.strengths) is not None and len(strengths):
            weights *= strengths.clip(max=np.quantile(strengths, 1 - _OUTLIERS, method="higher"))
        return np.asarray(weights * (self.graph.times != NO_TIME))

    @cached_property
    def recent(self) -> Doubles:
        """Shares of a count that fades with age. Without times, shares of all links."""
        all_time = _shares(self.graph.item_strengths)
        if not self.timed:
            return all_time
        items, ages = self.graph.links.columns.astype(np.intp), self.ages
        faded = (
            part * _shares(np.bincount(items, self._weights * np.exp2(-(ages / life).clip(max=200)), len(all_time)))
            for life, part in _HALF_LIVES.items()
        )
        return _shares(sum(faded, _ALL_TIME_PART * all_time))

    @cached_property
    def order(self) -> Indices:
        """Items by `recent`. It is the fallback list."""
        return self.graph.ordered_by(self.recent.astype(np.float32))

    @cached_property
    def forecast(self) -> Doubles:
        """Mostly the learned forecast. The rest is `recent`, so that new events and items count at once."""
        if self.lesson is None and self.timed and self._learning:
            self.lesson = self._learn()
        if self.lesson is None:
            return self.recent
        learned = _shares(self.lesson.shares * (self.recent > 0))
        return _shares(_LEARNED_PART * learned + (1 - _LEARNED_PART) * self.recent)

    def _learn(self) -> Lesson | None:
        graph, links = self.graph, self.graph.links
        assert graph.times is not None
        weights = self._weights / self._weights.mean()
        counted = Stream.of(self.clock.closed(graph.times), links.columns.astype(np.int64), links.owners, weights)
        plain = counted._replace(amount=np.ones(len(counted.time)))
        signals = [plain]
        if graph.own_items is not None:  # people who reach out are reached in turn
            signals.append(Stream.of(plain.time, graph.own_items[plain.user], plain.user, plain.amount))
        past = Activity(counted, graph.n_items, self.clock.now, signals=tuple(signals))
        forecast = Learned().forecast(Question(past, self.horizon, self.horizon))
        return None if forecast.caveat else Lesson(_shares(forecast.score), self.clock.now, len(links.columns))


def _shares(amounts: Doubles | Indices) -> Doubles:
    return np.asarray(amounts / (amounts.sum() or 1))
