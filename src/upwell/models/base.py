"""What a recommender has to provide."""

from abc import ABC, abstractmethod
from typing import ClassVar, NamedTuple

from upwell._kernels.best import Queries, Ranked
from upwell._kernels.sparse import Doubles, Flags, Singles
from upwell.data.graph import Graph
from upwell.declared import Named


class Shares(NamedTuple):
    """One item's score, taken apart. A query's score is the sum over its profile, plus `popularity`."""

    history: Doubles  # by entry of the queries' profile
    popularity: float = 0.0


class Scorer(ABC):
    """A method, fitted to a graph. It sees indices, never ids."""

    signed: ClassVar[bool] = False
    """Whether a score of zero or less is still the method's verdict. Otherwise zero means no evidence."""

    @abstractmethod
    def scores(self, queries: Queries) -> Singles:
        """Every item's score, a row for each of a few queries."""

    @abstractmethod
    def top(self, queries: Queries, eligible: Flags | None, k: int, threads: int) -> Ranked:
        """Each query's k best items, of those that the method has any evidence for."""

    @abstractmethod
    def shares(self, queries: Queries, item: int) -> Shares: ...


class Method(Named):
    """A recommender's name and parameters. The first line of its docstring is its entry in `upwell methods`."""

    @abstractmethod
    def scorer(self, graph: Graph, threads: int) -> Scorer: ...
