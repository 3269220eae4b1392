"""Diffusion for one query at a time, in two sparse passes: items to users, and users to items.

Its cost follows the links that it reaches, not the size of the catalogue.
"""

from typing import Any, NamedTuple

import numpy as np

from upwell._kernels.best import Best, Queries, offer
from upwell._kernels.jit import helper, kernel
from upwell._kernels.sparse import Codes, Doubles, Rows, Singles, row, span


class Network(NamedTuple):
    """The links of a block of users, both ways round. It defines W = diag(source) · Rᵀ · diag(user_weights) · R."""

    by_user: Rows
    by_item: Rows
    user_weights: Doubles
    source: Doubles


class Scratch(NamedTuple):
    """One thread's memory. The sums are all zero between queries."""

    user_sums: Doubles
    item_sums: Doubles
    users: Codes
    items: Codes


def new_scratch(network: Network) -> Scratch:
    users, items = network.by_user.height, network.by_item.height
    return Scratch(np.zeros(users), np.zeros(items), np.empty(users + 1, np.uint32), np.empty(items + 1, np.uint32))


def column(network: Network, item: int) -> Doubles:
    """W[:, item]"""
    scratch = new_scratch(network)
    _spread(network, np.array([item], np.uint32), np.ones(1, np.float32), scratch)
    return scratch.item_sums * network.source / float(network.source[item])  # W is symmetric but for the source


@kernel
def _spread(network: Network, profile: Codes, weights: Singles, scratch: Scratch) -> int:
    """Add profile · W to the item sums. Returns how many items it listed, or -1 if it reached too many to list."""
    user_sums, item_sums, users, items = scratch
    reached = 0
    for entry in range(len(profile)):
        weight = weights[entry] * network.source[profile[entry]]
        for user in row(network.by_item, profile[entry]):
            users[reached] = user
            reached += user_sums[user] == 0
            user_sums[user] += weight
    links = 0
    for user in users[:reached]:
        links += len(row(network.by_user, user))
    listing, listed = 2 * links < len(item_sums), 0
    for user in users[:reached]:
        amount = user_sums[user] * network.user_weights[user]
        user_sums[user] = 0
        if listing:
            for item in row(network.by_user, user):
                items[listed] = item
                listed += item_sums[item] == 0
                item_sums[item] += amount
        else:
            for item in row(network.by_user, user):
                item_sums[item] += amount
    return listed if listing else -1


@helper
def _collect(item_sums: Doubles, target: Doubles, item: Any, queries: Queries, query: int, best: Best) -> None:
    score = item_sums[item] * target[item]
    item_sums[item] = 0
    if score > best.floors[query]:
        offer(best, queries.barred, query, item, score)


@kernel
def walk(
    network: Network, target: Doubles, queries: Queries, first: int, last: int, scratch: Scratch, best: Best
) -> None:
    """Fill the heaps of the queries from `first` up to `last`. An item whose target is zero is left out."""
    for query in range(first, last):
        profile = row(queries.profile, query)
        listed = _spread(network, profile, span(queries.profile, queries.weights, query), scratch)
        if not queries.repeats:
            for item in profile:
                scratch.item_sums[item] = 0
        if listed >= 0:
            for item in scratch.items[:listed]:
                _collect(scratch.item_sums, target, item, queries, query, best)
        else:
            for item in range(len(target)):
                _collect(scratch.item_sums, target, np.uint32(item), queries, query, best)
