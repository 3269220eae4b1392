"""Generated logs of different shapes. No constant of upwell was chosen on them."""

import numpy as np
import polars as pl

from upwell.data.generated import generate

SEED = 2027


def dense(events):
    return generate(events, events // 200, int(events**0.5), SEED)


def sparse(events):
    return generate(events, events // 5, events // 25, SEED)


def skewed(events):
    """Nine users in ten have one item, and one user has nine items in ten."""
    users, items = events // 20, events // 100
    log = generate(events, users, items, SEED)
    row, zero = pl.int_range(pl.len()), pl.lit(0, pl.Int64)
    hit = log.head(users * 9 // 10).with_columns(user_id=row, item_id=zero)
    return pl.concat([log, hit, log.tail(items * 9 // 10).with_columns(user_id=zero, item_id=row)])


def long_ids(events):
    log = generate(events, events // 20, events // 100, SEED)
    return log.with_columns(
        user_id=pl.format("customer-{}@accounts.a-rather-long-shop-name.example", pl.col("user_id").hash(1)),
        item_id=pl.format("catalogue/department/aisle/shelf/{}/variant/standard", pl.col("item_id").hash(2)),
    )


def wide(events):
    """An item for every second event, each taken at least once."""
    log, items = generate(events, events // 10, events // 2, SEED), events // 2
    return log.with_columns(item_id=np.append(np.arange(items), log["item_id"][items:]))


SHAPES = {"dense": dense, "sparse": sparse, "skewed": skewed, "long-ids": long_ids, "wide": wide}
