import polars as pl
import pytest

import upwell


def items_of(model, user):
    return model.recommend([user])["item_id"].to_list()


def test_the_rating_scale_is_kept(tmp_path):
    upwell.fit({"user": ["a", "b", "b"], "item": ["x", "x", "y"], "rating": [9, 10, 8]}).save(tmp_path / "m")
    model = upwell.load(tmp_path / "m").update({"user": ["b"], "item": ["z"], "rating": [4]})
    assert model.recommend(["a"]).select("item_id", "source").rows() == [("y", "personal"), ("z", "fallback")]


def test_column_names_and_date_order_are_kept(write):
    model = upwell.fit(write("Kunde;Ware;Datum\na;x;28/02/2013\n"), user_col="Kunde", item_col="Ware", time_col="Datum")
    model.update(write("Datum;Ware;Kunde\n01/03/2013;y;b\n", "new.csv"))
    assert [str(time.date()) for time in model.events.to_table()["time"]] == ["2013-02-28", "2013-03-01"]
    model.update(pl.DataFrame({"user_id": ["c"], "item_id": ["z"]}))
    assert items_of(model, "a") == ["y", "z"]


def test_a_headerless_batch_is_read_like_its_log(write):
    model = upwell.fit(write("a,x,5\nb,x,4\nb,y,5\n"))
    model.update(write("b,z,1\n", "new.csv"))  # alone, this 1 would pass for a count
    assert model.events.to_table()["rating"].to_list() == [5, 4, 5, 1]


def test_ids_keep_their_type_where_they_can(write):
    model = upwell.fit({"user": [1, 2, 2], "item": [10, 10, 11]}).update(write("user,item\n2,12\n"))
    assert items_of(model, 1) == [11, 12]
    model.update(write("user,item\n2,007\n"))
    assert items_of(model, 1) == ["007", "11", "12"]


@pytest.mark.parametrize("content", ["", "user,item\n"])
def test_an_empty_batch_changes_nothing(shop, write, content):
    model = upwell.fit(shop)
    assert model.update(write(content)).recommend().equals(upwell.fit(shop).recommend())


@pytest.mark.parametrize("content", ["user,item,rating\n1,2,good\n", "who,item\n1,2\n"])
def test_a_bad_batch_leaves_the_model_as_it_was(shop, write, content):
    model = upwell.fit(shop)
    with pytest.raises(upwell.InputError):
        model.update(write(content))
    assert len(model.events) == len(shop)
