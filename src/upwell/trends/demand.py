"""The trend that lists follow: each item's share of what people will take next.

It differs from `trending`'s forecast in whom it counts. A list is for one returning person, so a link counts for less
if it is one of many that its user made at about that time, or if the user had only just arrived.
"""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from upwell._kernels.reduce import alike_in_row, greatest_in_row
from upwell._kernels.sparse import Doubles, Indices, Singles
from upwell.data.graph import Graph
from upwell.data.times import NO_TIME, Times, mostly_known
from upwell.trends.activity import Activity, Stream
from upwell.trends.base import Question
from upwell.trends.learned import Learned

RELEARN_AFTER = 1 / 8  # of a horizon, of the links, or of the trend gone to new items

_HALF_LIVES = {0.25: 0.8, 2.0: 0.2}  # in horizons, each with its part of the count
_LEARNED_PART = 0.7
_ALL_TIME_PART = 1e-4  # keeps the items of long ago in order
_NEWCOMER_WEIGHT, _SETTLING_IN = 0.15, 0.25  # a first link's weight, and the horizons until half of the rest is gained
_OUTLIERS = 0.002  # the strongest links set no trend: this share of them count as the next strongest
_REPEAT_WEIGHT = 0.1  # of a first contact's
_SHORTEST_LULL, _LONGEST_LULL, _LULL_A_HORIZON_OF_TRAFFIC = 1 / 16, 2, 8  # all in horizons
_MOST_LINKS = 1_000_000  # to learn from
_MOST_PERIODS = 1 << 16


class Lesson(NamedTuple):
    """A learned forecast, and the log that it was learned from."""

    shares: Doubles  # two rows by item: the forecast, and the recent count at that time
    now: int
    links: int


class _Part(NamedTuple):
    """By link."""

    times: Times
    ages: Doubles
    weights: Doubles


class Clock:
    """Ages in horizons. A lull in the whole log counts only as far as the traffic since has made up for it.

    So a closure, a late event or a trickle of them wipes out no trend.
    """

    def __init__(self, times: Times, horizon: int) -> None:
        times = np.sort(times)
        times = times[np.searchsorted(times, NO_TIME, side="right") :]
        self.now, self.horizon = int(times[-1]) if len(times) else 0, horizon
        gaps = np.diff(times)
        lulls = np.flatnonzero(gaps > _SHORTEST_LULL * horizon)
        left = gaps[lulls]
        if len(lulls):
            some = times[:: len(times) // 1_000 + 1]
            usual = np.median(np.searchsorted(times, some, side="right") - np.searchsorted(times, some - horizon))
            earned = (_LULL_A_HORIZON_OF_TRAFFIC * (len(gaps) - lulls) / usual).clip(max=_LONGEST_LULL) * horizon
            step = np.quantile(gaps[gaps > 0], 0.5, method="lower")  # such as a day, in a log of dates
            left = left.clip(max=earned.astype(np.int64).clip(step))
        cut = left < gaps[lulls]
        self._lull_ends = times[lulls[cut] + 1]
        self._cut_since = np.append((gaps[lulls] - left)[cut][::-1].cumsum()[::-1], 0)

    @property
    def skipped(self) -> int:
        return int(self._cut_since[0])

    def closed(self, times: Times) -> Times:
        """The times, moved towards now by what was cut from the lulls after them."""
        if not len(self._lull_ends):
            return times
        cut = self._cut_since[np.searchsorted(self._lull_ends, times, side="right")]
        return np.where(times == NO_TIME, NO_TIME, times + cut)

    def ages(self, times: Times) -> Doubles:
        """An unknown time, or one after now, counts as now."""
        ages = np.subtract(float(self.now), self.closed(times), dtype=np.float64)
        ages[(times == NO_TIME) | (ages < 0)] = 0
        ages /= self.horizon
        return ages


class Demand:
    """Each part is worked out on first use. `lesson` is an earlier one, which is kept while it is fresh."""

    def __init__(self, graph: Graph, horizon: int, lesson: Lesson | None = None, learning: bool = True) -> None:
        self.graph, self.horizon, self._learning = graph, horizon, learning
        self.timed = mostly_known(graph.times)
        self.lesson = lesson if lesson and self.timed and self._is_fresh(lesson) else None

    def _is_fresh(self, lesson: Lesson) -> bool:
        moved = abs(self.clock.now - lesson.now) / self.horizon, abs(len(self.graph.links.columns) / lesson.links - 1)
        return max(moved) < RELEARN_AFTER and self.recent[lesson.shares[0] == 0].sum() < RELEARN_AFTER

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
    def _parts(self) -> list[_Part]:
        """First contacts, and the latest visits of the links that had several. Those carry any strength above one."""
        graph, (counts, latest) = self.graph, self.graph.visits
        assert graph.times is not None
        strengths, oldest = graph.weights, greatest_in_row(graph.links, self.ages)
        if graph.strengths is not None and len(strengths):
            strengths = strengths.clip(max=np.quantile(strengths, 1 - _OUTLIERS, method="higher"))

        def part(times: Times, ages: Doubles, amounts: Doubles | Singles) -> _Part:
            crowding = alike_in_row(graph.links, ages.clip(max=_MOST_PERIODS).astype(np.uint32))
            settled = _NEWCOMER_WEIGHT + (oldest - ages) / (oldest - ages + _SETTLING_IN)
            return _Part(times, ages, amounts * settled / np.sqrt(crowding, dtype=np.float64) * (times != NO_TIME))

        if latest is None or not (again := counts > 1).any():
            return [part(graph.times, self.ages, strengths)]
        first = np.where(again, strengths.clip(max=1), strengths)
        later = (strengths - first + _REPEAT_WEIGHT * first) * again
        return [part(graph.times, self.ages, first), part(latest, self.latest_ages, later)]

    @cached_property
    def latest_ages(self) -> Doubles:
        """By link, since its latest visit."""
        latest = self.graph.visits.latest
        return self.ages if latest is None or latest is self.graph.times else self.clock.ages(latest)

    @cached_property
    def recent(self) -> Doubles:
        """Shares of a count that fades with age. Without times, shares of all links."""
        all_time = _shares(self.graph.item_strengths)
        if not self.timed:
            return all_time
        items, total = self.graph.links.columns.astype(np.intp), _ALL_TIME_PART * all_time
        for life, share in _HALF_LIVES.items():
            faded = sum(part.weights * np.exp2(-(part.ages / life).clip(max=200)) for part in self._parts)
            total += share * _shares(np.bincount(items, faded, len(all_time)))
        return _shares(total)

    @cached_property
    def order(self) -> Indices:
        """Items by `recent`. It is the fallback list."""
        return self.graph.ordered_by(self.recent.astype(np.float32))

    @cached_property
    def forecast(self) -> Doubles:
        """Mostly the learned forecast, and partly `recent`."""
        if self.lesson is None and self.timed and self._learning:
            self.lesson = self._learn()
        if self.lesson is None:
            return self.recent
        (learned, then), now = self.lesson.shares, self.recent
        # Since the lesson, an item has lost in proportion to its count, or gained what its count has.
        learned = _shares(np.where(now < then, learned * now / then.clip(1e-300), learned + (now - then)) * (now > 0))
        return _shares(_LEARNED_PART * learned + (1 - _LEARNED_PART) * self.recent)

    def _learn(self) -> Lesson | None:
        graph, links = self.graph, self.graph.links
        if (stride := round(len(links.columns) / _MOST_LINKS)) > 1 and links.height >= stride**2:
            # `forecast` makes up for where the sample's counts differ from the whole log's.
            lesson = Demand(graph.of_users(np.arange(0, links.height, stride)), self.horizon)._learn()
            return lesson and lesson._replace(now=self.clock.now, links=len(links.columns))
        times = np.concatenate([self.clock.closed(part.times) for part in self._parts])
        weights = np.concatenate([part.weights for part in self._parts]) / self._parts[0].weights.mean()
        items, users = (np.tile(ids, len(self._parts)) for ids in (links.columns.astype(np.int64), links.owners))
        counted = Stream.of(times, items, users, weights)
        plain = counted._replace(amount=np.ones(len(counted.time)))
        signals = [plain]
        if graph.own_items is not None:  # people who reach out are reached in turn
            signals.append(Stream.of(plain.time, graph.own_items[plain.user], plain.user, plain.amount))
        past = Activity(counted, graph.n_items, self.clock.now, signals=tuple(signals))
        forecast = Learned().forecast(Question(past, self.horizon, self.horizon))
        return (
            None
            if forecast.caveat
            else Lesson(np.stack([_shares(forecast.score), self.recent]), self.clock.now, len(links.columns))
        )


def _shares(amounts: Doubles | Indices) -> Doubles:
    return np.asarray(amounts / (amounts.sum() or 1))
