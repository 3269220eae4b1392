"""Which methods may stand beside each other in one report."""

import numpy as np
import polars as pl
import pytest

import upwell

LOG = pl.DataFrame(
    {
        "user_id": np.arange(600) % 41,
        "item_id": np.arange(600) % 53,
        "timestamp": 1_600_000_000 + 3_600 * np.arange(600),
    }
)


class Flat:
    def fit(self, train):
        self.items = train.matrix.shape[1]

    def scores(self, users):
        return np.ones((len(users), self.items))


def degree(past):
    return past.counts()


@pytest.mark.parametrize("order", [1, -1])
def test_a_model_with_the_name_of_a_method_is_refused_in_either_order(order):
    with pytest.raises(upwell.InputError, match="Two methods are called"):
        upwell.evaluate(LOG, [type("popular", (Flat,), {}), "popular"][::order])


@pytest.mark.parametrize("order", [1, -1])
def test_a_function_with_the_name_of_a_forecaster_is_refused_in_either_order(order):
    with pytest.raises(upwell.InputError, match="Two forecasters are called"):
        upwell.backtest(LOG, [degree, "degree"][::order])


def test_a_built_in_that_is_named_twice_counts_once():
    for report in (upwell.evaluate(LOG, ["popular"] * 2), upwell.backtest(LOG, ["degree"] * 2)):
        assert report.table["method"].n_unique() == 1


def test_lists_to_tune_among_need_a_test_set_too():
    lists = upwell.Lists(LOG.select("user_id", "item_id"))
    with pytest.raises(upwell.InputError, match="their own probe"):
        upwell.evaluate(LOG, {"theirs": [lists, lists]}, tune="ndcg")
