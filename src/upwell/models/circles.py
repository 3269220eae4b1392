"""What `timely` adds in a network of people: friends of friends, and replies."""

import numpy as np

from upwell._kernels.sparse import (
    Doubles,
    Indices,
    Rows,
    among,
    empty_rows,
    entries_of,
    keys_of,
    places_of,
    rows_from_keys,
    subset,
    take,
)
from upwell.data.graph import Graph
from upwell.trends.demand import Demand

_AGE_EDGES = 2.0 ** np.arange(-5, 5)  # in horizons
_MOMENTS = (1, 1.5, 2, 3, 4)  # horizons ago
_PRIOR_SHARE, _PRIOR_CONTACTS = 0.2, 5


def _users_of_items(graph: Graph) -> Indices:
    """By item, the user who is the same person, or -1."""
    assert graph.own_items is not None
    users = np.full(graph.n_items + 1, -1)
    users[graph.own_items] = np.arange(graph.links.height)
    return users[:-1]


def circles_of(graph: Graph) -> Graph:
    """A row for each person, with themselves and everyone whom they have reached or who has reached them."""
    assert graph.own_items is not None
    links, people = graph.links, np.arange(graph.n_items)
    circle = np.where((users := _users_of_items(graph)) < 0, links.height + people, users)
    senders = graph.own_items[links.owners]
    keys = keys_of(links), (circle[links.columns] << 32 | senders)[senders >= 0], circle << 32 | people
    circles = rows_from_keys(np.concatenate(keys), links.height + graph.n_items)
    return Graph(graph.n_items, circles, empty_rows(circles.height), empty_rows(circles.height))


class Replies:
    """Scores for those who have reached a user and had no reply.

    A score is the share of a user's next links that went to such a contact, among contacts of that age in the
    log's latest windows. So it is high where people answer each other, and next to nothing where they do not.
    """

    def __init__(self, demand: Demand) -> None:
        graph, ages = demand.graph, demand.ages
        assert graph.own_items is not None
        links = graph.links
        senders, receivers = graph.own_items[links.owners], _users_of_items(graph)[links.columns]
        known = np.flatnonzero((senders >= 0) & (receivers >= 0))
        keys = links.columns[known].astype(np.int64) << 32 | senders[known]
        known = known[np.argsort(keys)]
        self.contacts = rows_from_keys(keys, graph.n_items)  # a row for each receiver, as an item
        receivers, sent = receivers[known], ages[known]
        answered = np.append(ages, -1)[places_of(receivers << 32 | senders[known], links)]
        shares, contacts = np.zeros((2, len(_AGE_EDGES) + 1))
        for moment in _MOMENTS:
            made = np.bincount(links.owners, (ages < moment) & (ages >= moment - 1), links.height)[receivers]
            waiting = (sent >= moment) & (answered < moment) & (made > 0)
            bins = np.searchsorted(_AGE_EDGES, sent[waiting] - moment)
            shares += np.bincount(bins, (answered[waiting] >= moment - 1) / made[waiting], len(shares))
            contacts += np.bincount(bins, minlength=len(shares))
        overall = (shares.sum() + _PRIOR_SHARE) / (contacts.sum() + 1)
        by_age = (shares + _PRIOR_CONTACTS * overall) / (contacts + _PRIOR_CONTACTS)
        self.scores = by_age[np.searchsorted(_AGE_EDGES, sent)]

    def owed(self, people: Indices, reached: Rows) -> tuple[Rows, Doubles]:
        """For people, as items, the contacts that are not in their rows of `reached`, and their scores."""
        contacts = take(self.contacts, people)
        waiting = ~among(keys_of(contacts), reached)
        return subset(contacts, waiting), self.scores[entries_of(self.contacts, people)][waiting]
