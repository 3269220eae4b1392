"""What is known of a metric besides its formula."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

Subject = TypeVar("Subject")


@dataclass(frozen=True)
class Metric(Generic[Subject]):
    measure: Callable[[Subject], Any]  # gives None where the metric is undefined
    higher_is_better: bool = True
    most: float = 1.0
    needs_ranks: bool = False

    def merit(self, value: float) -> float:
        """A value or a difference, signed so that higher is better."""
        return value if self.higher_is_better else -value
