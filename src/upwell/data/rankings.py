"""Reads lists that were made elsewhere."""

import os
import re
from typing import NamedTuple

import numpy as np
import polars as pl
from numpy.typing import NDArray

from upwell.data import files
from upwell.data.frames import frame_sheet
from upwell.data.ids import NO_ID, IdCodes, Ids, ids_in
from upwell.data.numbers import numbers_in
from upwell.data.reading import Source
from upwell.data.roles import best_named
from upwell.data.sheet import Cells
from upwell.errors import InputError

# The names of columns that order a list, the surest first, and whether less comes first in them.
_ORDERS = {"rank|position|pos": 1, "score|prediction|pred|similarity|probability|rating": -1}


class Rankings(NamedTuple):
    users: Ids
    user: IdCodes
    items: Ids
    item: IdCodes
    order: NDArray[np.float64]  # less comes first


def read_rankings(source: Source, encoding: str | None = None) -> Rankings:
    if isinstance(source, str | os.PathLike):
        sheets = [sheet for path in files.expand([source]) for sheet in files.sheets_in(path, encoding)]
        if len(sheets) != 1:
            raise InputError(f"{os.fspath(source)} must hold one table of lists, and holds {len(sheets)}.")
        sheet = sheets[0]
    else:
        sheet = frame_sheet(source)
    if sheet.header is None and sheet.width > 2:
        raise InputError(f"{sheet.name}: lists need a header, such as user_id,item_id,rank or user_id,item_id,score.")
    sides = (
        (best_named(sheet, "user", []), best_named(sheet, "item", []))
        if sheet.header
        else ([0], [1][: sheet.width - 1])
    )
    if any(len(side) != 1 for side in sides):
        raise InputError(f"{sheet.name}: lists need one column named user_id and one named item_id.")
    names = [name.strip().lower() for name in sheet.header or ()]
    keys = [(at, sign) for words, sign in _ORDERS.items() for at, name in enumerate(names) if re.fullmatch(words, name)]
    positions = [*sides[0], *sides[1], *(at for at, _ in keys[:1])]
    cells = [Cells(values, sheet, at) for values, at in zip(sheet.load(positions), positions, strict=True)]
    (users, user), (items, item) = ids_in(cells[0]), ids_in(cells[1])
    whole = (user != NO_ID) & (item != NO_ID)
    order = np.arange(len(user), dtype=np.float64)
    if keys:
        what = names[keys[0][0]]
        numbers = numbers_in(cells[2], what, cure="Put a number there.")
        cells[2].refuse_any(numbers.is_null() & pl.Series(whole), f"is not a {what}. Put a number there.")
        order = numbers.to_numpy() * keys[0][1]
    return Rankings(users, user[whole], items, item[whole], order[whole])
