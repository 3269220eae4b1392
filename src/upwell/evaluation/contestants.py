"""What takes part in an evaluation: a label, and a function that fits a fold and answers for its users."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from upwell._kernels.dense import RowScores
from upwell._kernels.sparse import Indices
from upwell.evaluation.folds import Fold
from upwell.models.base import Method
from upwell.models.lists import Lister


class Job(NamedTuple):
    fold: Fold
    k: int
    threads: int
    seed: int


class Answers(NamedTuple):
    lists: Indices  # a row for each of the fold's users: distinct items, and -1 in an empty place
    scores: RowScores | None = None  # by place among the fold's users, where the model can score every item


@dataclass(frozen=True, eq=False)
class Contestant:
    label: str
    answer: Callable[[Job], Answers]
    built_in: bool = False  # and so safe to call from several threads


def answers_of(method: Method, job: Job) -> Answers:
    """The very lists that `recommend` would give, fallback included."""
    lister, queries = Lister(job.fold.graph, method, job.threads), job.fold.queries
    lists = lister.top(queries, None, job.k, job.threads).entries
    return Answers(lists, lambda places: lister.scorer.scores(queries.take(places)))
