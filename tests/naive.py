"""Slow, obvious versions of the kernels and formulas, on dense arrays."""

import numpy as np

EXPONENTS = {
    "mass": (0, 1, 1),
    "heat": (1, 0, 1),
    "hybrid:lam=0.3": (0.7, 0.3, 1),
    "biased-heat:lam=0.8": (0.8, 0, 1),
    "diffusion:target=0.1,source=1.2,user=0.6": (0.1, 1.2, 0.6),
}


def diffusion(links, target, source, user, profile=None):
    """profile · Di^-source · Rᵀ · Du^-user · R · Di^-target"""
    links = links.astype(float)
    items, users = np.maximum(links.sum(0), 1), np.maximum(links.sum(1), 1)
    profile = links if profile is None else profile
    return profile @ np.diag(items**-source) @ links.T @ np.diag(users**-user) @ links @ np.diag(items**-target)


def top(scores, allowed, degrees, k):
    """Each row's (item, score) pairs from a full sort: by score, then by degree, then by index."""
    lists = []
    for row, may in zip(scores.astype(np.float32), allowed, strict=True):
        items = sorted(np.flatnonzero(may), key=lambda item, row=row: (-row[item], -degrees[item], item))
        lists.append([(int(item), float(row[item])) for item in items[:k]])
    return lists


def pair_states(events, least_rating):
    """What each pair of (user, item, time, rating, quantity) events is: a link's first time, or why it is none."""
    states = {}
    for pair in {event[:2] for event in events}:
        own = [event[2:] for event in events if event[:2] == pair]
        last = max(time for time, _, _ in own)
        if min(rating for time, rating, _ in own if time == last) < least_rating:
            states[pair] = "barred"
        elif sum(quantity for _, _, quantity in own) <= 0:
            states[pair] = "returned"
        else:
            states[pair] = min(time for time, _, _ in own)
    return states
