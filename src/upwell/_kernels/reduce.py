"""Sums, counts and maxima over the rows of a sparse pattern."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from upwell._kernels.jit import kernel
from upwell._kernels.sparse import Codes, Doubles, Indices, Rows, row, span


def row_sums(rows: Rows, by_column: Doubles) -> Doubles:
    """The matrix times a vector."""
    sums = np.empty(rows.height)
    _row_sums(rows, by_column, sums)
    return sums


@kernel
def _row_sums(rows: Rows, by_column: Doubles, out: Doubles) -> None:
    for index in range(len(out)):
        total = 0.0
        for column in row(rows, index):
            total += by_column[column]
        out[index] = total


def column_sums(rows: Rows, by_row: Doubles, width: int) -> Doubles:
    """A vector times the matrix."""
    _column_sums(rows, by_row, sums := np.zeros(width))
    return sums


@kernel
def _column_sums(rows: Rows, by_row: Doubles, out: Doubles) -> None:
    for index in range(len(by_row)):
        for column in row(rows, index):
            out[column] += by_row[index]


def row_totals(rows: Rows, values: NDArray[Any]) -> Doubles:
    """The sum of each row's part of `values`, which has a value for each entry."""
    totals = np.empty(rows.height)
    _row_totals(rows, values if values.dtype == np.float32 else values.astype(np.float64, copy=False), totals)
    return totals


@kernel
def _row_totals(rows: Rows, values: NDArray[Any], out: Doubles) -> None:
    for index in range(len(out)):
        total = 0.0
        for value in span(rows, values, index):
            total += value
        out[index] = total


def alike_in_row(rows: Rows, kinds: Codes) -> Codes:
    """By entry, how many entries of its row are of its kind."""
    alike = np.empty(len(kinds), np.uint32)
    _alike_in_row(rows, kinds, np.zeros(int(kinds.max(initial=0)) + 1, np.uint32), alike)
    return alike


@kernel
def _alike_in_row(rows: Rows, kinds: Codes, counts: Codes, out: Codes) -> None:
    for index in range(len(rows.starts) - 1):
        own, alike = span(rows, kinds, index), span(rows, out, index)
        for kind in own:
            counts[kind] += 1
        for entry in range(len(own)):
            alike[entry] = counts[own[entry]]
        for kind in own:
            counts[kind] = 0


@kernel
def temper(
    rows: Rows, ages: Doubles, first_ages: Doubles, crowds: Codes, least: float, settling: float, amounts: Doubles
) -> None:
    """Multiply each amount by (least + since / (since + settling)) / √crowd, `since` being from its row's first age."""
    for index in range(len(rows.starts) - 1):
        own, crowd, result, oldest = span(rows, ages, index), span(rows, crowds, index), span(rows, amounts, index), 0.0
        for age in span(rows, first_ages, index):
            oldest = max(oldest, age)
        for entry in range(len(own)):
            since = oldest - own[entry]
            result[entry] *= (least + since / (since + settling)) / np.sqrt(np.float64(crowd[entry]))


def row_maxima(rows: Rows, by_column: Indices) -> Indices:
    """Each row's greatest value, or 0 if it is empty."""
    maxima = np.zeros(rows.height, np.int64)
    _row_maxima(rows, by_column, maxima)
    return maxima


@kernel
def _row_maxima(rows: Rows, by_column: Indices, out: Indices) -> None:
    for index in range(len(out)):
        for column in row(rows, index):
            out[index] = max(out[index], by_column[column])
