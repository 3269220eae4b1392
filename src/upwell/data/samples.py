"""Bounded samples of a log. They depend on its ids and times alone, so every engine draws the same."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
import polars as pl

from upwell._kernels.sparse import Indices
from upwell.data.events import Events, joined
from upwell.data.ids import NO_ID, scrambled
from upwell.data.parts import Result

_LEAST_USERS = 100


def stride_for(size: int, most: int, users: int) -> int:
    """One in how many users to take, for about `most` of `size` entries or fewer."""
    return max(1, min(-(-size // most), users // _LEAST_USERS if users else size))


def on_sample(events: Events, stride: int, seed: int, use: Callable[[Events], Result]) -> Result:
    """Use all the events of one user in `stride`, and that share of the guests' events, as a log on one machine."""
    rules = events.settled_rules

    def take(part: Events) -> Events:
        if stride > 1:
            part = part.select(_lots(part) % stride == seed % stride)
            users, user = part.users.compacted(part.user)
            part = replace(part, users=users, user=user)
        return part if part.rules == rules or rules.rating_top is None else replace(part, rules=rules)

    return events.gathered(take, lambda pieces: use(joined(pieces)))


def guest_lots(part: Events) -> Indices:
    """By event, a lot that its item and its time decide."""
    return scrambled(part.items.lots[part.item] + (0 if part.time is None else part.time))


def _lots(part: Events) -> Indices:
    lots = np.append(part.users.lots, 0)[part.user]
    if (guest := part.user == NO_ID).any():
        # Those of one item and moment take turns, or a log of dates would keep or lose an item's whole day.
        table = pl.DataFrame((guests := part.select(guest)).columns)
        turns = table.select(
            pl.int_range(pl.len()).over(sorted({"item", "time"} & set(table.columns)), order_by=table.columns)
        )
        lots[guest] = guest_lots(guests) + turns.to_series().to_numpy()
    return lots
