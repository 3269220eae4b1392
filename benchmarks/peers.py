"""Other recommenders, as models that `upwell.evaluate` can score, each with a grid of settings."""

from itertools import product

import numpy as np
import polars as pl
import similaripy
from implicit.als import AlternatingLeastSquares
from measure import THREADS
from scipy import sparse
from threadpoolctl import threadpool_limits


class ALS:
    def __init__(self, factors, regularization, alpha):
        self.settings = {"factors": factors, "regularization": regularization, "alpha": alpha}

    def fit(self, train):
        with threadpool_limits(1, "blas"):  # implicit runs its own threads
            self.model = AlternatingLeastSquares(**self.settings, num_threads=THREADS, random_state=0)
            self.model.fit(train.matrix, show_progress=False)

    def scores(self, users):
        return self.model.user_factors[users] @ self.model.item_factors.T


class RP3Beta:
    def __init__(self, alpha, beta, neighbours):
        self.settings = {"alpha": alpha, "beta": beta, "k": neighbours}

    def fit(self, train):
        self.links = train.matrix
        options = {"verbose": False, "num_threads": THREADS, "format_output": "csr"}
        self.weights = similaripy.rp3beta(self.links.T, **self.settings, **options)

    def scores(self, users):
        return self.links[users] @ self.weights


class DecayedPopularity:
    def __init__(self, half_life):
        self.half_life = half_life

    def fit(self, train):
        links = train.table.group_by("user_id", "item_id").agg(pl.col("time").min())
        weights = links.select("item_id", weight=0.5 ** ((pl.col("time").max() - pl.col("time")) / self.half_life))
        items = train.item_ids.to_frame("item_id")
        counts = items.join(weights.group_by("item_id").sum(), "item_id", "left", maintain_order="left")
        self.counts = counts["weight"].fill_null(0).to_numpy()

    def scores(self, users):
        return np.tile(self.counts, (len(users), 1))


class MostBought:
    """Each user's own items, by their orders or by their quantity. Popularity breaks ties, and fills the list."""

    def __init__(self, by):
        self.by = by

    def fit(self, train):
        table = train.table.with_columns(user=train.events.user, item=train.events.item)
        amount = pl.col("time").n_unique() if self.by == "orders" else pl.col("quantity").sum()
        user, item, bought = table.group_by("user", "item").agg(amount.cast(float))
        self.bought = sparse.csr_matrix((bought, (user, item)), train.matrix.shape)
        self.popularity = train.matrix.sum(0).A1 / (train.matrix.shape[0] + 1)

    def scores(self, users):
        return self.bought[users].toarray() + self.popularity


def grids(horizon):
    """Each peer's candidates. EASE is upwell's own, which the tests hold to the published formula."""
    return {
        "ALS": [ALS(*values) for values in product((8, 32, 96), (0.1, 10, 100), (1, 5))],
        "RP3β": [RP3Beta(*values) for values in product((0.2, 0.4, 0.7, 1), (0, 0.2, 0.4, 0.6, 0.8), (100, 800))],
        "EASE": [f"ease:lam={lam}" for lam in (50, 200, 800, 3200, 12800)],
        "decayed popularity": [DecayedPopularity(horizon * 2.0**power) for power in range(-5, 4)],
    }
