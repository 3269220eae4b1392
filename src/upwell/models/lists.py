"""From scores to lists: who is asked, what they may not get, and the fallback. All in indices."""

import copy
from typing import NamedTuple, Self

import numpy as np

from upwell._kernels.best import Queries, Ranked
from upwell._kernels.fill import fill
from upwell._kernels.reduce import row_totals
from upwell._kernels.sparse import Flags, Indices, Singles, single_entries, union
from upwell.arguments import checked_length, checked_novelty
from upwell.errors import InputError
from upwell.models.base import Method, Scorer
from upwell.trends.demand import Demand

MOST_ROWS = 1_000_000_000


class Lists(NamedTuple):
    """A row a query, best first. A short list ends in -1s."""

    entries: Indices
    scores: Singles
    personal: Flags  # False where an entry comes from the fallback


def without_themselves(queries: Queries, own_items: Indices) -> Queries:
    """For a network, where each user may also be an item."""
    return queries._replace(barred=union(queries.barred, single_entries(own_items)))


class Lister:
    """A method fitted to a graph, with the rules that every list follows."""

    def __init__(self, demand: Demand, method: Method, threads: int) -> None:
        self.graph, self.demand, self.scorer = demand.graph, demand, method.scorer(demand.graph, demand, threads)

    def using(self, scorer: Scorer) -> Self:
        other = copy.copy(self)
        other.scorer = scorer
        return other

    def dialled(self, novelty: float) -> Self:
        return self.using(self.scorer.dialled(float(novelty))) if checked_novelty(novelty) else self

    def of_users(self, users: Indices | None, repeats: bool) -> Queries:
        """-1 is an unknown user, and None is all of them."""
        queries, own = self.scorer.of_users(self.graph, users, repeats), self.graph.own_items
        if own is None:
            return queries
        return without_themselves(queries, own if users is None else np.where(users < 0, -1, own[users]))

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
            order = self.demand.order
            fill(items, order if eligible is None else order[eligible[order]], queries, self.graph.n_items)
        return Lists(items, scores, personal)

    def audience(self, item: int, k: int, repeats: bool) -> Lists:
        """The users who score an item highest. Ties go to the more linked user."""
        queries, degrees = self.of_users(None, repeats), self.graph.links.lengths
        shares = self.scorer.shares(queries, item)
        scores = (sum(shares.others.values(), row_totals(queries.profile, shares.history)) * (degrees > 0)).astype("f4")
        allowed = np.ones(len(degrees), np.bool_)
        for rows in [queries.barred] if repeats else [queries.barred, queries.profile]:
            allowed[np.searchsorted(rows.starts, np.flatnonzero(rows.columns == item), side="right") - 1] = False
        users = np.flatnonzero(allowed)
        personal = degrees > 0 if self.scorer.signed else scores > 0
        scores[~personal] = 0
        users = users[np.lexsort((-degrees[users], -scores[users], ~personal[users]))][None, : checked_length(k)]
        return Lists(users, scores[users], personal[users])
