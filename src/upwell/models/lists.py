"""From scores to lists: who is asked, what they may not get, and the fallback. All in indices."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from upwell._kernels.best import Queries, Ranked
from upwell._kernels.fill import fill
from upwell._kernels.sparse import Flags, Indices, Rows, Singles, empty_rows, rows_from_pairs, union
from upwell.arguments import checked_length
from upwell.data.graph import Graph
from upwell.errors import InputError
from upwell.models.base import Method
from upwell.trends.recent import trending_order

MOST_ROWS = 1_000_000_000


class Lists(NamedTuple):
    """A row a query, best first. A short list ends in -1s."""

    entries: Indices
    scores: Singles
    personal: Flags  # False where an entry comes from the fallback


def single_items(items: Indices) -> Rows:
    """A row for each item, or an empty one for -1."""
    present = np.flatnonzero(items >= 0)
    return rows_from_pairs(present, items[present], len(items))


def without_themselves(queries: Queries, own_items: Indices) -> Queries:
    """For a network, where each user may also be an item."""
    return queries._replace(barred=union(queries.barred, single_items(own_items)))


def item_queries(profile: Rows, repeats: bool = False) -> Queries:
    """Queries for baskets or single items."""
    return Queries(profile, np.ones(len(profile.columns), np.float32), empty_rows(profile.height), bool(repeats))


class Lister:
    """A method fitted to a graph, with the rules that every list follows."""

    def __init__(self, graph: Graph, method: Method, threads: int) -> None:
        self.graph, self.scorer = graph, method.scorer(graph, threads)

    @cached_property
    def fallback(self) -> Indices:
        return trending_order(self.graph)

    def top(self, queries: Queries, eligible: Flags | None, k: int, threads: int) -> Lists:
        candidates = self.graph.n_items if eligible is None else np.count_nonzero(eligible)
        k, count = max(1, min(checked_length(k), int(candidates))), queries.profile.height
        if k * count > MOST_ROWS:
            raise InputError(
                f"{count:,} lists of {k:,} items are more than the {MOST_ROWS:,} rows that one call returns. "
                "Lower k, or ask for the users in batches."
            )
        return self.completed(self.scorer.top(queries, eligible, k, threads), queries, eligible)

    def completed(self, ranked: Ranked, queries: Queries, eligible: Flags | None) -> Lists:
        """A method's lists, with the fallback in their empty places and for those who have no links."""
        items, scores = ranked
        if len(strangers := np.flatnonzero(queries.profile.lengths == 0)):
            items[strangers], scores[strangers] = -1, 0
        personal = items >= 0
        if not personal.all():
            order = self.fallback if eligible is None else self.fallback[eligible[self.fallback]]
            fill(items, order, queries, self.graph.n_items)
        return Lists(items, scores, personal)

    def audience(self, item: int, k: int, repeats: bool, absent: int) -> Lists:
        """The users who score an item highest, other than `absent`. Ties go to the more linked user."""
        queries = self.graph.queries(None, repeats)
        owners, degrees = queries.profile.owners, queries.profile.lengths
        shares = self.scorer.shares(queries, item)
        scores = (np.bincount(owners, shares.history, len(degrees)) + shares.popularity * (degrees > 0)).astype(
            np.float32
        )
        allowed = np.arange(len(degrees)) != absent
        for rows in [queries.barred] if repeats else [queries.barred, queries.profile]:
            allowed[np.searchsorted(rows.starts, np.flatnonzero(rows.columns == item), side="right") - 1] = False
        users = np.flatnonzero(allowed)
        personal = degrees > 0 if self.scorer.signed else scores > 0
        users = users[np.lexsort((-degrees[users], -scores[users], ~personal[users]))][None, : checked_length(k)]
        return Lists(users, scores[users], personal[users])
