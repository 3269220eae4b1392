"""Whose list to refresh first."""

from abc import abstractmethod

import numpy as np
from pydantic import Field

from upwell._kernels.sparse import Doubles
from upwell.declared import Named
from upwell.refresh.outlook import Outlook, Standing


class Policy(Named):
    @property
    def title(self) -> str:
        """Its text, or only its name if it has the default parameters."""
        return str(self) if self.model_dump(exclude_defaults=True) else self.name

    @abstractmethod
    def priorities(self, outlook: Outlook, standing: Standing) -> Doubles:
        """By user. The highest go first."""

    @abstractmethod
    def paces(self, outlook: Outlook) -> Doubles:
        """By user, in proportion to how often the priorities pick them in the long run."""


class Uniform(Policy):
    """The oldest list first."""

    name = "uniform"

    def priorities(self, outlook: Outlook, standing: Standing) -> Doubles:
        return standing.ages

    def paces(self, outlook: Outlook) -> Doubles:
        return np.ones(len(outlook.degrees))


class Degree(Policy):
    """Age × links^exponent: active users more often, as Chen, Zeng and Chen (2015) advise."""

    name = "degree"
    exponent: float = Field(default=1.0, ge=-5, le=5, description="0 is uniform")

    def priorities(self, outlook: Outlook, standing: Standing) -> Doubles:
        return standing.ages * self.paces(outlook)

    def paces(self, outlook: Outlook) -> Doubles:
        return np.maximum(outlook.degrees, 1.0) ** self.exponent


class Eventful(Policy):
    """The user with the most new events first."""

    name = "events"

    def priorities(self, outlook: Outlook, standing: Standing) -> Doubles:
        return standing.news.astype(np.float64)

    def paces(self, outlook: Outlook) -> Doubles:
        return outlook.usual_news


class Gain(Policy):
    """The highest expected gain: how much the user is likely to return × how stale their list is × its age.

    The age stands for how long the new list will serve. Without it, a few busy users would take the whole budget.
    """

    name = "auto"

    def priorities(self, outlook: Outlook, standing: Standing) -> Doubles:
        return outlook.rates * outlook.staleness(*standing) * standing.ages

    def paces(self, outlook: Outlook) -> Doubles:
        return np.sqrt(outlook.rates * outlook.staleness(np.ones(len(outlook.rates)), outlook.usual_news))
