"""Groups events by user and item, in time proportional to their number."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from upwell._kernels.jit import kernel
from upwell._kernels.sparse import Codes, starts_of


def pair_order(users: NDArray[np.int32], items: NDArray[np.int32], n_users: int, n_items: int) -> Codes:
    """The order that sorts events by user and then by item."""
    order = np.arange(len(users), dtype=np.uint32)
    for keys, size in ((items, n_items), (users, n_users)):
        keys, previous, order = keys.take(order), order, np.empty_like(order)
        _counting_sort(keys.view(np.uint32), previous, starts_of(np.bincount(keys, minlength=size)), order)
    return order


@kernel
def _counting_sort(keys: Codes, values: Codes, next_free: NDArray[Any], out: Codes) -> None:
    for place in range(len(keys)):
        out[next_free[keys[place]]] = values[place]
        next_free[keys[place]] += 1
