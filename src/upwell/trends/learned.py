"""The default forecaster, which learns from the log's own earlier windows."""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from upwell._kernels.sparse import Doubles, Indices
from upwell.data.events import Events
from upwell.data.samples import on_sample, stride_for
from upwell.trends import cascades, intervals, mix
from upwell.trends.activity import Activity, Count
from upwell.trends.base import Forecast, Forecaster, Question
from upwell.trends.features import Snapshot, snapshots

_WINDOWS = 14
_LEAST_WINDOWS = 2
_LEAST_COUNT = 200
_MEMORY = 0.85  # the weight of a window, relative to the next newer one
_HEAD, _TAIL = 700, 500  # items learned from in each window: the likeliest, and a sample of the rest
_CALIBRATED_TOP = 100
_BINS = 63
_MOST_EVENTS = 4_000_000  # to learn from
_LATELY = 0.5  # a half-life, in horizons
_PRIOR_COUNT = 20.0  # from which the sample's verdict on an item outweighs the average
_TREES = {"max_iter": 150, "max_depth": 5, "learning_rate": 0.06, "max_features": 0.3, "l2_regularization": 300.0}


class Learned(Forecaster):
    """Learns from earlier windows, and gives an expected count with an 80% interval.

    A Poisson fit mixes an item's decayed counts into its share of the next window. Small boosted trees then correct
    that share, and the errors of both on the earlier windows give the interval.
    """

    name = "auto"

    def forecast(self, question: Question) -> Forecast:
        return cascades.forecast(question) if question.past.cascades else _forecast(question)


class _Lesson(NamedTuple):
    expected: Doubles
    errors: intervals.Errors
    windows: int  # with none to learn from, `expected` is only the total
    lately: Doubles | None = None  # of a sample


def _forecast(question: Question) -> Forecast:
    past, horizon = question.past, question.horizon
    stride = 1 if past.origin is None else stride_for(past.origin[0].size, _MOST_EVENTS, past.origin[0].n_users)
    if past.origin is None or (stride == 1 and past.parts is None):
        lesson: _Lesson | None = _learned(past.with_signals(), horizon)
    else:
        lesson = on_sample(past.origin[0], stride, 0, partial(_from_sample, past.origin[1], past.now, horizon))
    if lesson is None or not lesson.windows:
        faded = past.decayed([np.log(2) / (horizon / 4)], past.latest)[0]
        expected = faded * (lesson.expected.sum() * stride if lesson else past.recent(horizon).sum()) / faded.sum()
        caveat = "The log has too little history to learn from at this horizon, so the forecast is a decayed count."
        how = "a count that halves every quarter horizon"
        return Forecast(expected, how, expected, *intervals.Errors().bounds(expected), caveat)
    expected, how = lesson.expected, f"auto, learned from {lesson.windows} earlier windows"
    if stride > 1 and lesson.lately is not None:
        # The sample says how each item's future compares with its recent past, and the whole log says what that was.
        usual = expected.sum() / lesson.lately.sum()
        expected = _lately(past, horizon) * (expected + _PRIOR_COUNT * usual) / (lesson.lately + _PRIOR_COUNT)
        how += f" of one user in {stride:,}"
    low, high = lesson.errors.bounds(expected / stride)  # the errors are known only at the sample's scale
    return Forecast(expected, how, expected, low * stride, np.maximum(high * stride, expected))


def _from_sample(count: Count, now: int, horizon: int, sample: Events) -> _Lesson | None:
    if sample.period is None or not (past := Activity.of(sample, count, now)).size:
        return None
    return _learned(past.with_signals(), horizon)._replace(lately=_lately(past, horizon))


def _lately(past: Activity, horizon: int) -> Doubles:
    """About a horizon's count, mostly by the newest entries."""
    rate = np.log(2) / _LATELY
    return np.asarray(rate * past.decayed([rate / horizon])[0])


class _Moment(NamedTuple):
    items: Indices
    shares: Doubles
    traits: Doubles
    details: Doubles  # what else the trees see
    stands_for: Doubles
    rate: float


def _moment(snapshot: Snapshot, sampled: bool) -> _Moment:
    units = 1 / snapshot.counts.sum(axis=1).clip(1e-300)
    items = np.flatnonzero(snapshot.counts[-1] > 0)
    stands_for = np.ones(len(items))
    if sampled and len(items) > _HEAD + _TAIL:
        promise = np.einsum("k,ki->i", units, snapshot.counts)[items].astype(np.float32)
        items = np.sort(-promise.view(np.int32).astype(np.int64) << 32 | items) & 0xFFFFFFFF  # a fast stable sort
        stride = -(-(len(items) - _HEAD) // _TAIL)
        items = np.append(items[:_HEAD], items[_HEAD + stride // 2 :: stride])
        stands_for = np.where(np.arange(len(items)) < _HEAD, 1.0, stride)
    age, shared = (
        snapshot.age[items],
        [trait[items] for trait in (snapshot.saturation, snapshot.growth, snapshot.company)],
    )
    traits, details = (
        np.vstack([np.exp(-age), np.exp(-4 * age), *shared]),
        np.vstack([age, snapshot.idle[items], *shared]),
    )
    return _Moment(items, snapshot.counts[:, items] * units[:, None], traits, details, stands_for, snapshot.rate)


def _rows(moments: list[_Moment]) -> mix.Rows:
    shares, traits, stands_for = (
        np.hstack([getattr(one, name) for one in moments]) for name in ("shares", "traits", "stands_for")
    )
    return mix.Rows(shares, traits, np.repeat(np.arange(len(moments)), [len(one.items) for one in moments]), stands_for)


def _seen_by_trees(moments: list[_Moment], rows: mix.Rows, share: Doubles) -> Doubles:
    """Each count relative to the forecast, since only their proportions carry over between windows."""
    expected = share * np.array([one.rate for one in moments])[rows.moment]
    return np.vstack([rows.shares / share, np.hstack([one.details for one in moments]), expected])


def _binned(earlier: Doubles, current: Doubles, weights: Doubles) -> tuple[Doubles, Doubles]:
    """Each feature's weighted quantile, a row an item. The booster takes longer to find them than its trees."""
    binned = []
    for then, now in zip(earlier.astype(np.float32), current.astype(np.float32), strict=True):
        order = np.argsort(then)
        reached = weights[order].cumsum()
        edges = then[order[np.searchsorted(reached, reached[-1] * np.arange(1, _BINS) / _BINS)]]
        binned.append((np.searchsorted(edges, then), np.searchsorted(edges, now)))
    then, now = (np.column_stack(columns).astype(np.float64) for columns in zip(*binned, strict=True))
    return then, now


def _training_cuts(past: Activity, horizon: int) -> Iterator[int]:
    for step in reversed(range(_WINDOWS)):
        cut = past.now - horizon - step * horizon // 2
        if cut >= past.start + horizon // 2 and len(past.counted.between(cut, cut + horizon).time):
            yield cut


def _learned(past: Activity, horizon: int) -> _Lesson:
    from threadpoolctl import threadpool_limits

    cuts = list(_training_cuts(past, horizon))
    *earlier, current = (
        _moment(snapshot, sampled=place < len(cuts))
        for place, snapshot in enumerate(snapshots(past, horizon, [*cuts, past.now]))
    )
    truths = [past.gains(cut, cut + horizon)[one.items] for cut, one in zip(cuts, earlier, strict=True)]
    expected = np.zeros(past.n_items)
    if len(cuts) < _LEAST_WINDOWS or sum(truth.sum() for truth in truths) < _LEAST_COUNT:
        return _Lesson(np.array([current.rate]), intervals.Errors(), 0)

    from sklearn.ensemble import HistGradientBoostingRegressor

    rows, now, truth = _rows(earlier), _rows([current]), np.concatenate(truths)
    recency = (_MEMORY ** ((cuts[-1] - np.array(cuts)) / (horizon / 2)))[rows.moment]
    totals = np.bincount(rows.moment, truth * rows.stands_for)[rows.moment]
    # A burst must not drown the other windows, so a window's weight grows only as the root of its count.
    weights = recency * rows.stands_for * np.sqrt(np.median(totals[totals > 0]) / totals.clip(1))
    with threadpool_limits(1):  # these fits are small, and one thread makes them the same everywhere
        parameters = mix.fitted(rows, truth * weights)
        share, share_now = (mix.predicted(parameters, part)[0] for part in (rows, now))
        base = (share * totals).clip(1e-12)
        seen, seen_now = _binned(_seen_by_trees(earlier, rows, share), _seen_by_trees([current], now, share_now), base)
        trees = HistGradientBoostingRegressor(loss="poisson", early_stopping=False, random_state=0, **_TREES)
        trees.fit(seen, truth / base, sample_weight=base * weights)
        share_now = share_now * trees.predict(seen_now)
        # The trees have seen the earlier outcomes, so only half their correction counts towards the errors there.
        share = share * np.sqrt(trees.predict(seen))
    # Some of the traffic will go to items that do not exist yet, and on a news site that is most of it.
    gains = [past.counted.between(cut, cut + horizon).amount.sum() for cut in cuts]
    firsts = np.searchsorted(rows.moment, np.arange(len(cuts)))
    known = np.average(totals[firsts] / gains, weights=recency[firsts])
    expected[current.items] = share_now * (known * current.rate / share_now.sum())

    then = known * share * np.array([one.rate for one in earlier])[rows.moment]
    order = np.lexsort((-then, rows.moment))
    top = order[np.arange(len(order)) - np.searchsorted(rows.moment, rows.moment) < _CALIBRATED_TOP]
    return _Lesson(expected, intervals.learned(then[top], truth[top], recency[top]), len(cuts))
