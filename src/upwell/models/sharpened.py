"""Diffusion, less a blurred copy of itself."""

import numpy as np
from pydantic import Field

from upwell._kernels import batch, dense, walk
from upwell._kernels.best import Queries, Ranked
from upwell._kernels.reduce import row_sums
from upwell._kernels.sparse import Flags, Singles
from upwell.data.graph import Graph
from upwell.models.base import Scorer, Shares
from upwell.models.diffusion import Diffusion, DiffusionScorer, Exponents, inverse_power
from upwell.trends.demand import Demand


class _SharpenedScorer(DiffusionScorer):
    def __init__(self, graph: Graph, exponents: Exponents, amount: float) -> None:
        super().__init__(graph, exponents)
        self.amount = amount

    def scores(self, queries: Queries) -> Singles:
        return batch.all_scores(self.diffuser.network, self.diffuser.targets, queries, self.amount)

    def top(self, queries: Queries, eligible: Flags | None, k: int, threads: int) -> Ranked:
        return dense.top(self.scores, queries, eligible, self.diffuser.order, k, threads, self.signed)

    def shares(self, queries: Queries, item: int) -> Shares:
        """The same passes, backwards."""
        network = self.diffuser.network
        by_user, by_item = network.by_user, network.by_item
        amounts = np.bincount(*walk.users_of(network, item), minlength=by_user.height).astype(np.float64)
        means = row_sums(by_item, amounts * inverse_power(by_user.lengths, 1)) * inverse_power(by_item.lengths, 1)
        amounts = (amounts - self.amount * row_sums(by_user, means)) * network.user_weights
        column = row_sums(by_item, amounts) * network.source * self.diffuser.targets.scale[item]
        return Shares(queries.weights * column[queries.profile.columns])


class Sharpened(Diffusion):
    """Diffusion, less what a longer walk reaches too. More accurate without times, and slower: users × links.

    With G = R · Di^-source · Rᵀ · Du^-user, scores = G · (I − amount · R · Di⁻¹ · Rᵀ · Du⁻¹) · R · Di^-target.
    """

    name = "sharpened"
    amount: float = Field(default=0.5, ge=0, le=1, description="how much of the longer walk to take away")

    def scorer(self, graph: Graph, demand: Demand, threads: int) -> Scorer:
        return _SharpenedScorer(graph, self.exponents(), self.amount)
