"""Which of a batch's events a log does not have yet."""

from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray

from upwell.data.events import ABSENT, Events
from upwell.data.ids import NO_ID

_UNKNOWN = -2


def beyond(batch: Events, log: Events) -> Events:
    """Events are the same if all the batch's columns agree. One that it has more often than the log is new that often.

    They are compared by 64-bit hashes.
    """
    theirs = batch.columns
    for name, ids, known in (("user", batch.users, log.users), ("item", batch.items, log.items)):
        found = known.find(ids.values)
        theirs[name] = np.append(np.where(found == NO_ID, _UNKNOWN, found), NO_ID).astype(np.int32)[theirs[name]]
    ours = {name: log.columns[name] if name in log.columns else np.full(len(log), ABSENT[name]) for name in theirs}
    given, held = (pl.DataFrame(columns).hash_rows().to_numpy() for columns in (theirs, ours))
    start = _shared_start(given, held)  # all of the log, where the batch is the same file, grown
    order = start + np.argsort(given[start:])
    given, held = given[order], np.sort(held[start:])
    places = np.searchsorted(held, given) + np.arange(len(given)) - np.searchsorted(given, given)
    new = places >= np.searchsorted(held, given, side="right")
    return batch.select(np.sort(order[new])).compacted()


def _shared_start(first: NDArray[Any], second: NDArray[Any]) -> int:
    length = min(len(first), len(second))
    return int(np.append(first[:length] != second[:length], True).argmax())
