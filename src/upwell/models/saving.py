"""A saved model: its method, its reading rules and its events. Everything else is derived on loading."""

from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from upwell import storage
from upwell.data.account import Account
from upwell.data.events import ABSENT, Events
from upwell.data.ids import NO_ID, Ids
from upwell.data.options import Rules
from upwell.models.base import Method
from upwell.models.registry import RECOMMENDERS

FORMAT_VERSION = 1

_KIND = "model"
_ID_TYPES = {
    str(dtype): dtype
    for dtype in (
        pl.String,
        pl.Int8,
        pl.Int16,
        pl.Int32,
        pl.Int64,
        pl.Int128,
        pl.UInt8,
        pl.UInt16,
        pl.UInt32,
        pl.UInt64,
        pl.UInt128,
    )
}
_ARRAY_TYPES = {"user": np.int32, "item": np.int32} | {name: np.asarray(value).dtype for name, value in ABSENT.items()}


def save(path: Path, events: Events, method: Method) -> None:
    content = {
        "method": str(method),
        "rules": events.settled_rules.model_dump(mode="json"),
        "from_pandas": events.from_pandas,
        **{name: {"type": str(ids.values.dtype), "ids": ids.values.to_list()} for name, ids in _ids(events).items()},
    }
    storage.write(path, _KIND, FORMAT_VERSION, content, events.columns)


def restore(path: Path) -> tuple[Events, Method]:
    _, content, arrays = storage.read(path, _KIND, FORMAT_VERSION)
    with storage.refusing_damage(path, _KIND):
        users, items = (
            Ids(pl.Series(content[name]["ids"], dtype=_ID_TYPES[content[name]["type"]])) for name in ("users", "items")
        )
        columns: dict[str, Any] = {
            name: array.astype(_ARRAY_TYPES[name], casting="equiv", copy=False) for name, array in arrays.items()
        }
        rules, account = Rules.model_validate(content["rules"]), Account((str(path),))
        events = Events(users, items, rules=rules, account=account, from_pandas=bool(content["from_pandas"]), **columns)
        _check(events)
        return events, RECOMMENDERS.parse(content["method"])


def _ids(events: Events) -> dict[str, Ids]:
    return {"users": events.users, "items": events.items}


def _check(events: Events) -> None:
    """The kernels trust their indices, so a file's must be in range."""
    sound = (
        all(len(array) == len(events) for array in events.columns.values())
        and all(ids.values.drop_nulls().n_unique() == len(ids) for ids in _ids(events).values())
        and NO_ID <= events.user.min() <= events.user.max() < len(events.users)
        and 0 <= events.item.min() <= events.item.max() < len(events.items)
        and all(np.isfinite(amounts).all() for amounts in (events.quantity, events.weight) if amounts is not None)
    )
    if not sound:
        raise ValueError("the arrays do not fit the ids")
