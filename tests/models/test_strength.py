import polars as pl
import pytest

import upwell
from upwell.data.generated import generate

WEIGHTS = "view=1,cart=3,buy=10"
LOG = "user,item,event\na,x,view\na,y,Buy\nb,x,view\nb,p,view\nc,y,view\nc,q,view\n"


def share_kept(before, after):
    return len(before.join(after, ["user_id", "item_id"])) / len(before)


@pytest.mark.parametrize("method", ["auto", "hybrid", "user-knn"])
def test_a_purchase_outweighs_a_view(write, method):
    assert upwell.fit(write(LOG), method).recommend("a")["item_id"].to_list() == ["p", "q"]
    assert upwell.fit(write(LOG), method, event_weights=WEIGHTS).recommend("a")["item_id"].to_list() == ["q", "p"]


def test_types_equal_a_column_of_their_weights(write):
    numbers = write(LOG.replace("view", "1").replace("Buy", "10"), "numbers.csv")
    typed = upwell.fit(write(LOG), event_weights={"view": 1, "buy": 10})
    assert typed.recommend().equals(upwell.fit(numbers, weight_col="event").recommend())


def test_weights_last_through_saving_and_updates(write, tmp_path):
    upwell.fit(write(LOG), event_weights=WEIGHTS).save(tmp_path / "m")
    model = upwell.load(tmp_path / "m").update(write("user,item,event\nd,x,cart\n"))
    assert model.events.to_table()["weight"].to_list() == [1, 10, 1, 1, 1, 1, 3]


def test_a_weight_of_zero_leaves_a_type_out(write):
    assert len(upwell.read(write(LOG), event_weights="view=0,buy=1")) == 1


@pytest.mark.parametrize(
    ("weights", "message"),
    [("view=1", "line 3.*Add 'buy'"), ("view", "Cannot read"), ("view=1,view=2", "once"), ("view=inf", "Cannot read")],
)
def test_bad_weights_are_refused(write, weights, message):
    with pytest.raises(upwell.InputError, match=message):
        upwell.read(write(LOG), event_weights=weights)


@pytest.fixture(scope="module")
def weighted():
    log = generate(20_000, 1_500, 400, seed=3).sort("time")
    return log.unique(["user_id", "item_id"], keep="first", maintain_order=True).with_columns(w=1.0)


@pytest.mark.parametrize("method", ["timely", "hybrid", "trending"])
def test_a_few_huge_weights_take_over_no_list(weighted, method):
    rare = weighted["item_id"].value_counts().sort("count", "item_id")["item_id"][0]
    huge = weighted.tail(3).with_columns(item_id=pl.lit(rare, pl.Int64), w=pl.lit(1e9))
    ordinary, after = (
        upwell.fit(pl.concat([weighted, more]), method, weight_col="w").recommend()
        for more in (huge.with_columns(w=1.0), huge)
    )
    assert share_kept(ordinary, after) > 0.95
    assert rare not in after["item_id"].value_counts(sort=True)["item_id"].head(10)


@pytest.mark.parametrize("method", ["timely", "hybrid", "trending"])
@pytest.mark.parametrize("items", [1, 400])
def test_one_bot_takes_over_no_list(weighted, method, items):
    last = weighted["time"].max()
    bot = pl.select(
        user_id=pl.lit(10**6, pl.Int64),
        item_id=399 - pl.int_range(50_000) % items,
        time=last - pl.duration(seconds=pl.int_range(50_000)),
        w=1.0,
    )
    before, after = (
        upwell.fit(log, method, weight_col="w").recommend()
        for log in (weighted, pl.concat([weighted, bot.cast(weighted.schema)]))
    )
    assert share_kept(before, after) > 0.85


def test_a_purchase_counts_in_the_trend_on_its_own_day():
    rows = [(user, "sale", "view", 1_700_000_000) for user in range(50)]
    rows += [(user, f"item{day}", "view", 1_700_000_000 + day * 86_400) for day in range(41) for user in range(20)]
    rows += [(user, "sale", "buy", 1_700_000_000 + 40 * 86_400) for user in range(50)]
    log = pl.DataFrame(rows, ["user", "item", "event", "time"], orient="row")
    assert upwell.fit(log, "trending", event_weights=WEIGHTS).recommend_for(["item0"], k=1)["item_id"][0] == "sale"


def test_one_account_does_not_make_everyone_a_repeater(weighted):
    bot = weighted.tail(1).join(pl.select(second=pl.int_range(30_000)), how="cross")
    bot = bot.with_columns(pl.col("time") - pl.duration(seconds="second")).drop("second")
    before, after = (
        upwell.fit(log, "timely").recommend(repeats=True) for log in (weighted, pl.concat([weighted, bot]))
    )
    assert share_kept(before, after) > 0.9


def test_an_update_keeps_the_weights(write):
    with pytest.raises(upwell.InputError, match="fit again"):
        upwell.fit(write(LOG), event_weights=WEIGHTS).update(write(LOG), event_weights="view=5,buy=1")
