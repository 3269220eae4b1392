"""Evaluates implicit's ALS beside upwell's methods: python examples/als.py LOG"""

import sys

from implicit.als import AlternatingLeastSquares
from threadpoolctl import threadpool_limits

import upwell


class ALS:
    def __init__(self, factors=32, regularization=15.0):
        self.factors, self.regularization = factors, regularization

    def fit(self, train):
        with threadpool_limits(1, "blas"):  # implicit runs its own threads
            self.model = AlternatingLeastSquares(self.factors, self.regularization, use_gpu=False, random_state=0)
            self.model.fit(train.matrix, show_progress=False)

    def scores(self, users):
        return self.model.user_factors[users] @ self.model.item_factors.T


if __name__ == "__main__":
    print(upwell.evaluate(sys.argv[1], [ALS(), "hybrid", "popular"]))
