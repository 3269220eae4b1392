"""The pattern of a sparse matrix, row by row."""

from collections.abc import Sequence
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np
from numpy.typing import NDArray

from upwell._kernels.jit import kernel, macro

Indices = NDArray[np.int64]
Codes = NDArray[np.uint32]  # unsigned, so that Numba adds no check for a negative index
Doubles = NDArray[np.float64]
Singles = NDArray[np.float32]
Flags = NDArray[np.bool_]
Values = TypeVar("Values", Codes, Singles, Indices, Doubles)


class Rows(NamedTuple):
    """Row `r` holds `columns[starts[r]:starts[r + 1]]`, in ascending order."""

    starts: Indices
    columns: Codes

    @property
    def height(self) -> int:
        return len(self.starts) - 1

    @property
    def lengths(self) -> Indices:
        return self.starts[1:] - self.starts[:-1]

    @property
    def owners(self) -> Indices:
        """The row of each entry."""
        return np.repeat(np.arange(self.height), self.lengths)


@macro
def span(rows: Rows, values: NDArray[Any], index: int) -> NDArray[Any]:
    """One row's part of `values`, which has a value for each entry."""
    return values[rows.starts[index] : rows.starts[index + 1]]


@macro
def row(rows: Rows, index: int) -> Codes:
    return rows.columns[rows.starts[index] : rows.starts[index + 1]]


def starts_of(lengths: NDArray[Any]) -> Indices:
    starts = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=starts[1:])
    return starts


def empty_rows(height: int) -> Rows:
    return Rows(np.zeros(height + 1, np.int64), np.zeros(0, np.uint32))


def diagonal(size: int) -> Rows:
    return Rows(np.arange(size + 1), np.arange(size, dtype=np.uint32))


def rows_from_pairs(rows: NDArray[Any], columns: NDArray[Any], height: int) -> Rows:
    """The pattern of distinct pairs that are sorted by row and then by column."""
    starts = np.searchsorted(rows, np.arange(height + 1, dtype=rows.dtype))
    return Rows(starts.astype(np.int64, copy=False), columns.astype(np.uint32))


def single_entries(columns: Indices) -> Rows:
    """A row for each column, or an empty one for -1."""
    present = np.flatnonzero(columns >= 0)
    return rows_from_pairs(present, columns[present], len(columns))


def stacked(parts: Sequence[Rows]) -> Rows:
    """One below the other."""
    lengths, columns = zip(*((part.lengths, part.columns) for part in parts), strict=True)
    return Rows(starts_of(np.concatenate(lengths)), np.concatenate(columns))


def subset(rows: Rows, kept: Flags) -> Rows:
    """Only the entries that are marked."""
    return Rows(starts_of(kept)[rows.starts], rows.columns[kept])


def take(rows: Rows, chosen: Indices) -> Rows:
    """The chosen rows, where -1 gives an empty one."""
    starts = starts_of(_lengths_of(rows, chosen))
    return Rows(starts, take_values(rows, rows.columns, chosen, starts[-1]))


def some_rows(rows: Rows, first: int, last: int) -> tuple[Rows, slice]:
    """A view of adjacent rows, and where their entries are."""
    entries = slice(rows.starts[first], rows.starts[last])
    return Rows(rows.starts[first : last + 1] - entries.start, rows.columns[entries]), entries


def one_row(rows: Rows, index: int) -> tuple[Rows, slice]:
    """A view of one row, and where its entries are."""
    start, end = rows.starts[index : index + 2].tolist()
    return Rows(np.array([0, end - start]), rows.columns[start:end]), slice(start, end)


def entries_of(rows: Rows, chosen: Indices) -> Indices:
    """Where the entries of `take` come from."""
    starts = starts_of(lengths := _lengths_of(rows, chosen))
    return np.asarray(np.repeat(rows.starts[chosen] - starts[:-1], lengths) + np.arange(starts[-1]))


def _lengths_of(rows: Rows, chosen: Indices) -> Indices:
    return np.where(chosen < 0, 0, rows.starts[chosen + 1] - rows.starts[chosen])


def take_values(rows: Rows, values: Values, chosen: Indices, count: int) -> Values:
    """The `count` values of the chosen rows' entries. They are copied as words, so one kernel serves every type."""
    words, out = values.itemsize // 4, np.empty(count, values.dtype)
    _copy_rows(rows.starts, words, values.view(np.uint32), chosen, out.view(np.uint32))
    return cast(Values, out)


@kernel
def _copy_rows(starts: Indices, words: int, values: Codes, chosen: Indices, out: Codes) -> None:
    start = 0
    for index in chosen:
        if index >= 0:
            source, target = values[words * starts[index] : words * starts[index + 1]], out[start:]
            for entry in range(len(source)):
                target[entry] = source[entry]
            start += len(source)


def keys_of(rows: Rows) -> Indices:
    """Each entry as one number, row << 32 | column. They ascend."""
    return rows.owners << 32 | rows.columns


def rows_from_keys(keys: Indices, height: int) -> Rows:
    """The inverse of `keys_of`, for keys in any order and with repeats."""
    keys = np.sort(keys)
    keys = keys[np.diff(keys, prepend=-1) != 0]
    return rows_from_pairs(keys >> 32, keys & 0xFFFFFFFF, height)


def places_of(keys: Indices, rows: Rows) -> Indices:
    """Each key's place among the entries, or -1. A negative key has none."""
    entries = np.append(keys_of(rows), np.iinfo(np.int64).max)
    places = np.searchsorted(entries, keys)
    return np.where(entries[places] == keys, places, -1)


def among(keys: Indices, rows: Rows) -> Flags:
    return places_of(keys, rows) >= 0


def listed_among(lists: Indices, rows: Rows) -> Flags:
    """Which places of the lists, a list for each row, hold an entry of that row. -1 is none."""
    return among(np.arange(len(lists))[:, None] << 32 | lists, rows)


def union(first: Rows, second: Rows) -> Rows:
    """Each row's entries from both."""
    if not len(first.columns):
        return second
    if not len(second.columns):
        return first
    return rows_from_keys(np.concatenate([keys_of(first), keys_of(second)]), first.height)


def merged(first: Rows, values: Doubles, second: Rows, more: Doubles) -> tuple[Rows, Doubles]:
    """`union` for rows that share no entry, each with its values."""
    keys = np.append(keys_of(first), keys_of(second))
    return rows_from_keys(keys, first.height), np.append(values, more)[np.argsort(keys, kind="stable")]


def transpose(rows: Rows, column_lengths: Indices) -> Rows:
    turned = Rows(starts_of(column_lengths), np.empty_like(rows.columns))
    _scatter(rows, turned.starts.copy(), turned.columns)
    return turned


@kernel
def _scatter(rows: Rows, next_free: Indices, out: Codes) -> None:
    for index in range(len(rows.starts) - 1):
        for column in row(rows, index):
            out[next_free[column]] = index
            next_free[column] += 1
