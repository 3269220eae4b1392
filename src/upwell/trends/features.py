"""What the learned forecaster knows of each item, at a series of moments half a horizon apart."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from upwell._kernels.sparse import Doubles
from upwell.trends.activity import Activity, Stream

HALF_LIVES = 2.0 ** np.arange(3, -5, -1)  # in horizons; each is half the one before
_SOME = (1, 3, 5)  # the half-lives that other streams get


class Snapshot(NamedTuple):
    counts: Doubles  # [kind, item]: the decayed counts, then those of other streams, then the total
    age: Doubles  # by item, in horizons since its first entry
    idle: Doubles  # the same, since its last
    saturation: Doubles  # by item, the share of the users' recent activity that is by users who have it
    rate: float  # the whole log's recent count per horizon


class _Fading:
    """Decayed counts that move forward in time, so that each entry is visited once."""

    def __init__(self, size: int, horizon: int, kinds: Sequence[int]) -> None:
        self.horizon, self.kinds, self.values = horizon, list(kinds), np.zeros((len(kinds), size))

    def advance(self, elapsed: int, moment: int, part: Stream, keys: np.ndarray, amount: Doubles) -> None:
        self.values *= np.exp2(-elapsed / (self.horizon * HALF_LIVES[self.kinds]))[:, None]
        weights = np.exp2((part.time - moment) / (self.horizon * HALF_LIVES[0]))
        for kind in range(max(self.kinds) + 1):
            if kind in self.kinds:
                self.values[self.kinds.index(kind)] += np.bincount(keys, weights * amount, self.values.shape[1])
            weights = (weights * weights).clip(1e-100)


def snapshots(past: Activity, horizon: int, moments: Sequence[int]) -> Iterator[Snapshot]:
    """`moments` ascend. Each snapshot rests only on entries up to its moment."""
    items, users = past.n_items, int(past.counted.user.max()) + 2  # the last user stands for guests
    plain, by_light_users = _Fading(items, horizon, range(len(HALF_LIVES))), _Fading(items, horizon, _SOME)
    others, by_user = [_Fading(items, horizon, _SOME) for _ in past.signals], _Fading(users, horizon, [3])
    totals, degrees = np.zeros(items), np.zeros(users)
    first, last = np.full(items, past.now), np.full(items, past.start)
    for previous, moment in zip([None, *moments], moments, strict=False):
        elapsed, new = 0 if previous is None else moment - previous, past.counted.between(previous, moment)
        who = new.user % users
        totals = totals + np.bincount(new.item, new.amount, items)
        degrees += np.bincount(who, minlength=users)
        degrees[-1] = 1
        np.minimum.at(first, new.item, new.time)
        np.maximum.at(last, new.item, new.time)
        plain.advance(elapsed, moment, new, new.item, new.amount)
        by_light_users.advance(elapsed, moment, new, new.item, new.amount / np.sqrt(degrees[who]))
        by_user.advance(elapsed, moment, new, who, (new.user >= 0).astype(np.float64))
        for fading, signal in zip(others, past.signals, strict=True):
            part = signal.between(previous, moment)
            fading.advance(elapsed, moment, part, part.item, part.amount)
        activity, so_far = np.sqrt(by_user.values[0]), past.counted.between(None, moment)
        yield Snapshot(
            counts=np.vstack([plain.values, by_light_users.values, *(fading.values for fading in others), totals]),
            age=((moment - first) / horizon).clip(0),
            idle=((moment - last) / horizon).clip(0),
            saturation=np.bincount(so_far.item, activity[so_far.user], items) / (activity.sum() or 1),
            rate=_rate(plain.values[4].sum(), (moment - past.start) / horizon, HALF_LIVES[4]),
        )


def _rate(decayed: float, span: float, half_life: float) -> float:
    """A decayed count over the decayed length of time that it covers."""
    return float(decayed * np.log(2) / (half_life * -np.expm1(-np.log(2) * max(span, 1e-9) / half_life)))
