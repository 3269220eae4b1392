"""The diffusion family, after Chen, Zeng and Chen (2015).

    scores = R · Di^-source · Rᵀ · Du^-user · R · Di^-target

R is the binary user-by-item matrix, and Du and Di hold the degrees of users and items.
Where links have strengths, those take the place of the ones in the first R and the last.
"""

import copy
from abc import abstractmethod
from typing import NamedTuple, Self

import numpy as np
from pydantic import Field

from upwell._kernels.best import Queries, Ranked
from upwell._kernels.diffusion import Diffuser
from upwell._kernels.sparse import Doubles, Flags, Indices, Singles, subset, union
from upwell._kernels.walk import Network, Targets
from upwell.data.graph import Graph
from upwell.models.base import Method, Scorer, Shares
from upwell.trends.demand import Demand

_LEAST_DIAL = 0.2


class Exponents(NamedTuple):
    target: float
    source: float
    user: float = 1.0


def inverse_power(degrees: Indices, exponent: float) -> Doubles:
    return np.maximum(degrees, 1.0) ** -exponent


def network_of(graph: Graph, source: float, user: float) -> Network:
    weights = inverse_power(graph.links.lengths, user), inverse_power(graph.item_degrees, source)
    strengths = () if graph.strengths is None else (graph.strengths, graph.strengths_by_item)
    return Network(graph.links, graph.by_item, *weights, *strengths)


class DiffusionScorer(Scorer):
    def __init__(self, graph: Graph, exponents: Exponents, tie_order: Indices | None = None) -> None:
        self.exponents = exponents
        self.diffuser = Diffuser(
            network_of(graph, exponents.source, exponents.user),
            Targets(inverse_power(graph.item_degrees, exponents.target), np.zeros(graph.n_items)),
            graph.item_order if tie_order is None else tie_order,
        )

    def times(self, factors: Doubles) -> Self:
        other = copy.copy(self)
        other.diffuser = self.diffuser.times(factors)
        return other

    def dialled(self, novelty: float) -> Self:
        """Slides the target exponent up to halfway to heat conduction's, which is the paper's own trade."""
        reach = max((1 - self.exponents.target) / 2, _LEAST_DIAL)
        return self.times(inverse_power(self.diffuser.network.by_item.lengths, novelty * reach))

    def hold(self, always: bool = False) -> None:
        self.diffuser.hold(always)

    def sent(self, queries: Queries) -> Queries:
        """The queries with the weights that enter the graph, where zero switches an entry off."""
        return queries

    def scores(self, queries: Queries) -> Singles:
        return self.diffuser.scores(self.sent(queries))

    def top(self, queries: Queries, eligible: Flags | None, k: int, threads: int) -> Ranked:
        return self.diffuser.top(_without_zeros(self.sent(queries)), eligible, k, threads)

    def shares(self, queries: Queries, item: int) -> Shares:
        return Shares(self.sent(queries).weights * self.diffuser.column(item)[queries.profile.columns])


def _without_zeros(queries: Queries) -> Queries:
    """The kernels want positive weights. What is switched off stays seen."""
    if queries.weights.all():
        return queries
    live = queries.weights > 0
    barred = queries.barred if queries.repeats else union(queries.barred, subset(queries.profile, ~live))
    return Queries(subset(queries.profile, live), queries.weights[live], barred, queries.repeats)


class DiffusionMethod(Method):
    @abstractmethod
    def exponents(self) -> Exponents: ...

    def scorer(self, graph: Graph, demand: Demand, threads: int) -> Scorer:
        return DiffusionScorer(graph, self.exponents())


class Hybrid(DiffusionMethod):
    """A blend of mass diffusion and heat conduction.

    target = 1 - lam and source = lam: Eq. 1 of Chen, Zeng and Chen (2015), from Zhou et al. (2010).
    """

    name = "hybrid"
    lam: float = Field(default=0.5, ge=0, le=1, description="1 is mass, which favours popular items; 0 is heat")

    def exponents(self) -> Exponents:
        return Exponents(target=1 - self.lam, source=self.lam)


class Mass(DiffusionMethod):
    """Mass diffusion: accurate, and leans to popular items.

    target = 0 and source = 1: the paper's MD, from Zhou et al. (2007).
    """

    name = "mass"

    def exponents(self) -> Exponents:
        return Exponents(target=0, source=1)


class Heat(DiffusionMethod):
    """Heat conduction: varied, and leans to rare items.

    target = 1 and source = 0: the paper's HC, from Zhang, Blattner and Yu (2007).
    """

    name = "heat"

    def exponents(self) -> Exponents:
        return Exponents(target=1, source=0)


class BiasedHeat(DiffusionMethod):
    """Heat conduction with a milder penalty on popular items.

    target = lam and source = 0: the paper's BHC, from Liu, Zhou and Guo (2011).
    """

    name = "biased-heat"
    lam: float = Field(default=0.85, ge=0, le=1, description="the penalty; 1 is heat")

    def exponents(self) -> Exponents:
        return Exponents(target=self.lam, source=0)


class Diffusion(DiffusionMethod):
    """Diffusion with free exponents.

    RP3β with parameters alpha and beta ranks as source = user = alpha and target = beta.
    """

    name = "diffusion"
    target: float = Field(default=0.5, ge=-1, le=2, description="the penalty on a popular item that is recommended")
    source: float = Field(default=0.5, ge=-1, le=2, description="the penalty on a popular item in the history")
    user: float = Field(default=1.0, ge=-1, le=2, description="the penalty on a busy user between them")

    def exponents(self) -> Exponents:
        return Exponents(self.target, self.source, self.user)
