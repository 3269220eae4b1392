"""`replay`: runs a log forward under each policy and budget, and scores each event on the list that its user held."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from typing import Any

import numpy as np

from upwell import progress
from upwell._kernels.sparse import Doubles, Indices, empty_rows, listed_among
from upwell._kernels.threads import thread_count
from upwell.arguments import checked_length, whole_number
from upwell.auto import method_for
from upwell.choosing import choose
from upwell.compare import contestant_for
from upwell.data.events import Events
from upwell.data.reading import Source, read
from upwell.data.times import DAY, NO_TIME, default_horizon, duration, spelled, spelled_duration
from upwell.declared import expand_spec
from upwell.errors import InputError, counted
from upwell.evaluation.contestants import Job
from upwell.evaluation.folds import Fold
from upwell.evaluation.splits import Log, cut_at
from upwell.models.base import Method
from upwell.models.lists import Lister, Lists, check_size
from upwell.refresh.policies import Policy
from upwell.refresh.registry import POLICIES
from upwell.refresh.report import Point, ReplayReport
from upwell.refresh.schedule import Budget, Schedule
from upwell.refresh.shelf import Moment, Shelf, depth_for

USUAL_BUDGETS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)

_MOST_TICKS = 2_000
_DAILY_SPANS = (10 * DAY, 400 * DAY)
_SHELF_COST = 4  # how many rows of a result a held item is worth, against the limit on those


@dataclass(eq=False)
class _Lane:
    """One policy at one budget."""

    schedule: Schedule
    shelf: Shelf
    hits: Doubles  # by user of the whole log
    work: Counter[str] = field(default_factory=Counter)


def replay(
    source: Source,
    budgets: Budget | Sequence[Budget] = USUAL_BUDGETS,
    *,
    policies: str | Policy | Sequence[str | Policy] = tuple(POLICIES.places),
    method: Any = "auto",
    every: str | timedelta | None = None,
    start: float = 0.6,
    max_age: str | timedelta | None = None,
    k: int = 10,
    horizon: str | timedelta | None = None,
    repeats: bool = False,
    rerank: bool = False,
    seed: int = 0,
    threads: int | None = None,
    **options: Any,
) -> ReplayReport:
    """What each refresh policy and budget would have earned on a log. Further options are those of `read`.

    Everyone gets a list once the share `start` of the links is in. From then on the job of `refresh_store` runs
    `every` so long, by default daily. `method` is anything that `evaluate` takes as one. Budget 1, always-fresh,
    is always among the results.
    """
    schedules, k, seed = _schedules(policies, budgets, max_age), checked_length(k), whole_number("seed", seed, 0)
    contestant = None if isinstance(method, str | Method) else contestant_for(method)
    named, cores, events = None if contestant else method_for(method), thread_count(threads), read(source, **options)
    events.check_for_lists()
    cuts, step = _cuts(events, start, every)
    first = events.up_to(cuts[0]).compacted()
    ahead = (named and named.own_horizon()) or (first.usual_horizon if horizon is None else duration(horizon))
    if contestant is None:
        named = (named or choose(first, ahead, True, seed, cores).method).with_horizon(ahead)
    depth, label = min(depth_for(k), len(events.items)), contestant.label if contestant else str(named)
    running = [schedule for schedule in schedules if schedule.budget != 1] + [schedules[-1]]
    check_size(len(events.users) * len(running), depth * _SHELF_COST)
    lanes = [
        _Lane(one, Shelf.empty(len(first.users), len(first.items), depth), np.zeros(len(events.users)))
        for one in running
    ]

    def lists_at(fold: Fold) -> tuple[Moment, Callable[[Indices], Lists]]:
        def outside(users: Indices) -> Lists:
            assert contestant
            asked = replace(fold, users=users, probe=empty_rows(len(users)))
            entries = contestant.answer(Job(asked, depth, cores, seed)).lists
            entries = np.where(entries < fold.graph.n_items, entries, -1)
            entries = np.take_along_axis(entries, np.argsort(entries < 0, axis=1, kind="stable"), 1)
            return Lists(entries, np.zeros(entries.shape, np.float32), entries >= 0)

        lister = Lister(fold.demand(ahead), named, cores) if named else None
        moment = Moment(
            fold.train, fold.demand(ahead), bool(repeats), lister.scorer.trend if lister else None, bool(rerank)
        )
        if rerank and moment.trend is None:
            raise InputError(f"--rerank follows the trend, and {label} has none. Use timely.")
        return moment, (
            lambda users: lister.top(lister.of_users(users, repeats), None, depth, cores)
        ) if lister else outside

    log, previous, scored = Log(events, seed, step, bool(repeats)), first, np.zeros(len(events.users))
    with progress.task("Replaying", total=len(cuts)) as advance:
        for cut in cuts:
            fold = cut_at(log, events, cut)
            _tick(lanes, previous, *lists_at(fold), k, counts=cut != cuts[0])
            users, previous = events.users.find(fold.train.users.at(fold.users)), fold.train
            scored[users] += fold.probe.lengths
            for lane in lanes:
                lane.hits[users] += listed_among(lane.shelf.lists.entries[fold.users, :k], fold.probe).sum(axis=1)
            advance(1)
    if not scored.any():
        raise InputError(f"No known user of {events.account.source} takes anything new after {spelled(cuts[0])}.")
    by_schedule = {(lane.schedule.policy.title, lane.schedule.budget): lane for lane in lanes}
    points = [
        Point(
            one.policy.title,
            one.budget,
            lane.hits,
            {name: count / (len(cuts) - 1) for name, count in lane.work.items()},
        )
        for one in schedules
        for lane in [by_schedule.get((one.policy.title, one.budget), lanes[-1])]
    ]
    description = (
        f"{label}, with {counted(len(cuts), 'tick')} of {spelled_duration(step)} from {spelled(cuts[0])}. "
        f"Scored: {counted(int(scored.sum()), 'link')} of {counted(int(np.count_nonzero(scored)), 'known user')}."
    )
    return ReplayReport(
        f"Refreshing the top {k} on {events.account.source}", description, points, scored, events.from_pandas
    )


def _schedules(policies: Any, budgets: Any, max_age: str | timedelta | None) -> list[Schedule]:
    """Each policy's last is budget 1."""
    policies, budgets = (
        [given] if isinstance(given, str | Policy) or not hasattr(given, "__iter__") else list(given)
        for given in (policies, budgets)
    )
    policies = [
        one
        for given in policies
        for one in ([v.spec for v in expand_spec(given)] if isinstance(given, str) else [given])
    ]
    schedules = [Schedule.of(policy, budget, max_age) for policy in policies for budget in (*budgets, 1)]
    if not schedules:
        raise InputError("There is no policy to replay.")
    labels = list(dict.fromkeys(one.policy.title for one in schedules))
    distinct = {(labels.index(one.policy.title), one.budget == 1, one.budget): one for one in schedules}
    return [distinct[key] for key in sorted(distinct)]


def _cuts(events: Events, start: float, every: str | timedelta | None) -> tuple[list[int], int]:
    """The start of each tick that has events, and the length of a tick."""
    if not isinstance(start, int | float) or not 0 < start < 1:
        raise InputError(f"--start is the share of the links before the replay, between 0 and 1, not {start!r}.")
    times = Log(events).graph.times
    if events.clock is None or times is None or not len(times := times[times != NO_TIME]):
        raise InputError(
            f"{events.account.source} has no times, which a replay needs. Name their column with --time-col."
        )
    first = int(np.quantile(times, start, method="lower"))
    span = int(events.clock.max()) - first
    usual = DAY if _DAILY_SPANS[0] <= span <= _DAILY_SPANS[1] else default_horizon(span)
    step = usual if every is None else duration(every)
    ticks = np.unique((events.clock[events.clock > first] - first - 1) // step)
    if not 2 <= len(ticks) <= _MOST_TICKS:
        raise InputError(
            f"--every {spelled_duration(step)} makes {counted(len(ticks), 'tick')} with events after {spelled(first)}. "
            f"A replay takes 2 to {_MOST_TICKS:,}, so change --every or --start."
        )
    return (first + ticks * step).tolist(), step


def _tick(
    lanes: Sequence[_Lane], previous: Events, moment: Moment, make: Callable[[Indices], Lists], k: int, counts: bool
) -> None:
    """Each list is made once, for all the lanes that want it."""
    for lane in lanes:
        lane.shelf = lane.shelf.moved(previous, moment.events)
    wanted = [lane.shelf.due(moment, lane.schedule) for lane in lanes]
    users = np.flatnonzero(np.logical_or.reduce(wanted))
    lists = make(users)
    for lane, due in zip(lanes, wanted, strict=True):
        before, new, own = lane.shelf.lists.entries[:, :k].copy(), lane.shelf.sizes == 0, due[users]
        lane.shelf.renew(moment, users[own], lists.part(own))
        changed = (before != lane.shelf.lists.entries[:, :k]).any(axis=1)
        if counts:
            work = {"recomputed": due, "new_users": new, "patched": changed & ~due, "written": changed}
            lane.work.update({name: int(flags.sum()) for name, flags in work.items()})
