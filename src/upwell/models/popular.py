"""The most linked items."""

import numpy as np

from upwell._kernels.best import Queries, Ranked
from upwell._kernels.fill import fill
from upwell._kernels.sparse import Flags, Singles
from upwell.data.graph import Graph
from upwell.models.base import Method, Scorer, Shares


class PopularScorer(Scorer):
    def __init__(self, graph: Graph) -> None:
        self.order = graph.item_order[: np.count_nonzero(graph.item_degrees)]
        self.degrees = np.append(graph.item_degrees, 0).astype(np.float32)  # an empty place, -1, scores 0

    def scores(self, queries: Queries) -> Singles:
        return np.tile(self.degrees[:-1], (queries.profile.height, 1))

    def top(self, queries: Queries, eligible: Flags | None, k: int, threads: int) -> Ranked:
        items = np.full((queries.profile.height, k), -1, np.int64)
        fill(items, self.order if eligible is None else self.order[eligible[self.order]], queries, len(self.degrees))
        return Ranked(items, self.degrees[items])

    def shares(self, queries: Queries, item: int) -> Shares:
        return Shares(np.zeros(len(queries.weights)), float(self.degrees[item]))


class Popular(Method):
    """The items with the most links, the same for everyone.

    score = the item's degree: the global ranking (GR) of Chen, Zeng and Chen (2015).
    """

    name = "popular"

    def scorer(self, graph: Graph, threads: int) -> Scorer:
        return PopularScorer(graph)
