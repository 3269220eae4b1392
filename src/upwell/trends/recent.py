"""What is trending, by a count of links that fades with age. It orders the fallback list."""

import numpy as np

from upwell._kernels.sparse import Indices
from upwell.data.graph import Graph
from upwell.data.times import NO_TIME

_HALF_LIVES_IN_A_LOG = 100
_LEAST_RECENT_LINKS = 100


def trending_order(graph: Graph) -> Indices:
    """Items by Σ 2^(-age / half-life) over their links. Ties, and logs without times, go by degree.

    The half-life is a hundredth of the log's span. It stretches to hold the last 100 links, or the last
    quarter of them in a small log, so that a few late events do not make the whole list.
    """
    if graph.times is None or not (timed := graph.times != NO_TIME).any():
        return graph.item_order
    ages = graph.times.max() - graph.times[timed]
    recent = min(_LEAST_RECENT_LINKS, len(ages) // 4)
    half_life = max(ages.max() / _HALF_LIVES_IN_A_LOG, np.partition(ages, recent)[recent], 1)
    counts = np.bincount(graph.links.columns[timed], np.exp2(-ages / half_life), graph.n_items).astype(np.float32)
    return graph.item_order[np.argsort(-counts[graph.item_order], kind="stable")]
