"""Diffusion for one query at a time, in two sparse passes: items to users, and users to items.

Its cost follows the links that it reaches, not the size of the catalogue.
"""

from typing import Any, NamedTuple

import numpy as np

from upwell._kernels.best import Best, Queries, lean_of, offer
from upwell._kernels.jit import helper, kernel
from upwell._kernels.sparse import Codes, Doubles, Flags, Rows, Singles, row, span, take


class Network(NamedTuple):
    """Paths from items through users to items. It defines W = diag(source) · Rᵀ · diag(user_weights) · S.

    R holds a one for each link into a user, and S the strength of each link out of one, or a one if it has none.
    In a log's own network both have the same links.
    """

    by_user: Rows  # S
    by_item: Rows
    sources_by_user: Rows  # R
    sources_by_item: Rows
    user_weights: Doubles
    source: Doubles
    strengths_by_user: Singles | Doubles = np.zeros(0, np.float32)
    strengths_by_item: Singles | Doubles = np.zeros(0, np.float32)


class Targets(NamedTuple):
    """An item's score is (profile · W) · scale + lean · bias. An item whose scale is zero is left out."""

    scale: Doubles
    bias: Doubles

    def times(self, factors: Doubles | Flags) -> "Targets":
        return Targets(self.scale * factors, self.bias * factors)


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
    own = slice(*network.by_item.starts[item : item + 2])
    users = network.by_item.columns[own].astype(np.int64)
    strengths = network.strengths_by_item[own] if len(network.strengths_by_item) else 1.0
    reached = take(network.sources_by_user, users)
    amounts = np.repeat(network.user_weights[users] * strengths, reached.lengths)
    return np.bincount(reached.columns, amounts, len(network.source)) * network.source


@kernel
def spread(network: Network, profile: Codes, weights: Singles, scratch: Scratch) -> int:
    """Add profile · W to the item sums. Returns how many items it listed, or -1 if it reached too many to list."""
    user_sums, item_sums, users, items = scratch
    reached = 0
    for entry in range(len(profile)):
        weight = weights[entry] * network.source[profile[entry]]
        for user in row(network.sources_by_item, profile[entry]):
            users[reached] = user
            reached += user_sums[user] == 0
            user_sums[user] += weight
    links = 0
    for user in users[:reached]:
        links += len(row(network.by_user, user))
    weighted = len(network.strengths_by_user) > 0
    listing, listed = weighted or 2 * links < len(item_sums), 0
    for user in users[:reached]:
        amount = user_sums[user] * network.user_weights[user]
        user_sums[user] = 0
        if listing:
            own, strengths = row(network.by_user, user), span(network.by_user, network.strengths_by_user, user)
            for entry in range(len(own)):
                items[listed] = own[entry]
                listed += item_sums[own[entry]] == 0
                item_sums[own[entry]] += amount * strengths[entry] if weighted else amount
        else:
            for item in row(network.by_user, user):
                item_sums[item] += amount
    return listed if listing else -1


@helper
def collect(item_sums: Doubles, targets: Targets, item: Any, queries: Queries, query: int, best: Best) -> None:
    total, lean = item_sums[item], lean_of(queries, query)
    score = total * targets.scale[item] + (lean * targets.bias[item] if lean else 0.0)
    item_sums[item] = 0
    if score > best.floors[query] and total > 0:
        offer(best, queries.barred, query, item, score)


@kernel
def walk(
    network: Network, targets: Targets, queries: Queries, first: int, last: int, scratch: Scratch, best: Best
) -> None:
    """Fill the heaps of the queries from `first` up to `last`. Only the items that one reaches are offered."""
    for query in range(first, last):
        profile = row(queries.profile, query)
        listed = spread(network, profile, span(queries.profile, queries.weights, query), scratch)
        if not queries.repeats:
            for item in profile:
                scratch.item_sums[item] = 0
        if listed >= 0:
            for item in scratch.items[:listed]:
                collect(scratch.item_sums, targets, item, queries, query, best)
        else:
            for item in range(len(targets.scale)):
                collect(scratch.item_sums, targets, np.uint32(item), queries, query, best)
