"""Where a caller's ids become indices, and lists of indices become tables."""

import os
import warnings
from collections.abc import Iterable

import numpy as np
import polars as pl

from upwell._kernels.best import Queries
from upwell._kernels.sparse import Flags, Indices
from upwell.data.files import id_list
from upwell.data.graph import Graph
from upwell.data.ids import NO_ID, Ids, alike, asked_ids, picked
from upwell.errors import InputError, UpwellWarning, counted, listed, quoted
from upwell.models.lists import SOURCES, Lister, Lists, without_themselves

Id = str | int
SomeIds = Iterable[Id] | Id | os.PathLike[str]
"""Ids in any collection, a single id, or the `Path` of a file with one on each line."""

_SOURCES = pl.Series("source", SOURCES)
_SHOWN_IDS = 5


def found(ids: Ids, asked: SomeIds) -> tuple[pl.Series, Indices]:
    """The distinct ids asked for, spelled as the log has them, and their indices."""
    names = asked_ids(id_list(asked) if isinstance(asked, os.PathLike) else asked)
    indices = ids.find(names)
    known = indices != NO_ID
    if known.all():
        names = ids.at(indices)
    else:
        _, spelled, names = alike([ids.values[:1], ids.at(indices[known]), names])
        names = names.scatter(np.flatnonzero(known), spelled)
    if len(names) > 1 and not (first := names.is_first_distinct()).all():
        return names.filter(first), indices[first.to_numpy()]
    return names, indices


def known_ids(ids: Ids, asked: SomeIds, noun: str) -> Indices:
    names, indices = found(ids, asked)
    if (indices == NO_ID).any():
        unknown = names.filter(indices == NO_ID)[0]
        raise InputError(f"The log has no {noun} {quoted(unknown)}. Its {noun}s are {listed(ids.values, _SHOWN_IDS)}")
    return indices


def one_id(ids: Ids, asked: Id, noun: str) -> int:
    indices = known_ids(ids, asked, noun)
    if len(indices) != 1:
        raise InputError(f"Give one {noun}, not {len(indices)}.")
    return int(indices[0])


def warn_unknown(names: pl.Series, indices: Indices, noun: str, outcome: str, depth: int = 3) -> None:
    if (indices == NO_ID).any():
        unknown = names.filter(indices == NO_ID)
        message = f"{counted(len(unknown), 'unknown ' + noun)} {outcome}: {listed(unknown, _SHOWN_IDS)}"
        warnings.warn(message, UpwellWarning, stacklevel=depth)


def queries_for(lister: Lister, graph: Graph, items: Ids, names: pl.Series, users: Indices, repeats: bool) -> Queries:
    """For the users that `found` gives. In a network, an unknown user may still be an item."""
    queries = lister.of_graph(graph, repeats, users)
    return queries if graph.own_items is None else without_themselves(queries, items.find(names))


def eligible_items(items: Ids, only: SomeIds | None, exclude: SomeIds | None) -> Flags | None:
    if only is None and exclude is None:
        return None
    eligible = np.full(len(items), only is None)
    for name, asked, allowed in (("only", only, True), ("exclude", exclude, False)):
        if asked is not None:
            names, indices = found(items, asked)
            eligible[indices[indices != NO_ID]] = allowed
            warn_unknown(names, indices, "item", f"in the {name} list will be ignored", depth=5)
    return eligible


def lists_table(lists: Lists, owners: pl.Series | None, entries: pl.Series) -> pl.DataFrame:
    count, k = lists.entries.shape
    filled = lists.entries.reshape(-1) >= 0
    kept = slice(None) if filled.all() else filled
    columns = [
        picked(entries, lists.entries.reshape(-1)[kept]),
        pl.Series("rank", np.tile(np.arange(1, k + 1), count)[kept]),
        pl.Series("score", lists.scores.reshape(-1)[kept]),
        picked(_SOURCES, lists.personal.reshape(-1)[kept]),
    ]
    if owners is not None:
        columns.insert(0, picked(owners, np.repeat(np.arange(count, dtype=np.uint32), k)[kept]))
    return pl.DataFrame(columns)


def explanation(lister: Lister, queries: Queries, own: int, item: int, named: Flags | None = None) -> pl.DataFrame:
    """The parts of one query's score, as `item, rank, score, source`. `own` is its user as an item, in a network.

    A part that is owed to no history item, or to those that may not be `named`, has the item -1.
    """
    history, shared = lister.scorer.shares(queries, item)
    items = queries.profile.columns.astype(np.int64)
    is_own = items == own
    unnamed = ~is_own & (False if named is None else ~named[items])
    others = {**(shared if len(history) else {}), "contacts": history[is_own], "hidden": history[unnamed]}
    items, history = items[~(is_own | unnamed)], history[~(is_own | unnamed)]
    table = pl.DataFrame(
        {
            "item": np.append(items, [NO_ID] * len(others)),
            "score": np.append(history, [part.sum() for part in others.values()]).astype(np.float32),
            "source": ["history"] * len(items) + list(others),
            "degree": np.append(lister.graph.item_degrees[items], [0] * len(others)),
        }
    )
    table = table.filter(pl.col("score") != 0).sort("score", "degree", descending=True, maintain_order=True)
    return table.select("item", pl.int_range(1, pl.len() + 1).alias("rank"), "score", "source")
