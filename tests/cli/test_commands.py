import io
import sys

import polars as pl
import pytest

import upwell

LOG = "user,item,name\nana,tea,Green tea\nana,jam,Jam\nbo,tea,Green tea\nbo,mug,Mug\ncy,mug,Mug\ncy,pot,\ncy,tea,TEA\n"


@pytest.fixture
def log(write):
    return write(LOG)


def as_text(table):
    return pl.read_csv(io.StringIO(table.write_csv()), infer_schema=False)


def test_commands_give_what_python_gives(cli, log, write):
    model = upwell.fit(log, "mass")
    write("bo\r\ncy\r\n", "users.txt")
    write("mug\njam\n", "items.txt")
    expected = {
        "recommend -k 2": model.recommend(k=2),
        "recommend --user ana --users users.txt --only items.txt": model.recommend(
            ["ana", "bo", "cy"], only=["mug", "jam"]
        ),
        "recommend --exclude items.txt --repeats": model.recommend(exclude=["mug", "jam"], repeats=True),
        "recommend --basket tea --basket jam": model.recommend_for(["tea", "jam"]),
        "similar": model.similar(),
        "similar --item tea -k 1": model.similar("tea", 1),
        "audience --item pot": model.audience("pot"),
        "explain --user bo --item pot": model.explain("bo", "pot"),
    }
    assert cli("fit", log, "--method", "mass", "-o", "shop").code == 0
    for command, table in expected.items():
        assert cli(*command.split(), log, "--method", "mass").table.equals(as_text(table)), command
        assert cli(*command.split(), "shop").table.equals(as_text(table)), command


def test_the_account_goes_to_standard_error(cli, log):
    outcome = cli("recommend", log)
    assert outcome.table.columns == ["user_id", "item_id", "rank", "score", "source"]
    assert "user = 'user', item = 'item'" in outcome.err
    assert "7 events of 3 users and 4 items" in outcome.err
    assert cli("recommend", log, "--quiet").err == ""


def test_standard_input(cli, log, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(LOG.encode())))
    assert cli("recommend", "-").out == cli("recommend", log).out


def test_update_and_another_method_on_a_saved_model(cli, log, write):
    more = write("user,item\nana,cup\nbo,cup\n", "more.csv")
    cli("fit", log, "-o", "shop.upwell")
    outcome = cli("update", "shop.upwell", more)
    assert "2 events" in outcome.err
    assert cli("recommend", "shop.upwell").out == cli("recommend", log, more).out
    assert (
        cli("recommend", "shop.upwell", "--method", "heat").out == cli("recommend", log, more, "--method", "heat").out
    )


def test_a_model_saved_from_pandas(cli, shop):
    upwell.fit(shop.to_pandas()).save("shop.upwell")
    assert len(cli("recommend", "shop.upwell", "--user", "3").table) == 10


@pytest.mark.parametrize(
    "titles",
    [
        LOG,
        "tea::Green tea::drink\nmug::Mug::kitchen\n",
        "id;brand_name;description;name;url\ntea;A;Leaves;Green tea;a\nmug;B;Holds tea;Mug;b\n",
    ],
)
def test_titles(cli, log, write, titles):
    table = cli("similar", log, "--item", "tea", "--titles", write(titles, "titles.csv")).table
    assert table.columns[:4] == ["query_item_id", "query_title", "item_id", "title"]
    assert set(table["query_title"]) == {"Green tea"}
    assert {("mug", "Mug"), ("pot", None)} <= set(table["item_id", "title"].rows())


def test_csv_keeps_formulas_from_running_and_other_formats_are_exact(cli, tmp_path):
    risky, plain = ["=1+1", "+cmd|x", "-SUM(A1)", "@x!y"], ["-5", "@ana", "+44", "a=b"]
    pl.DataFrame({"user": ["a"] + ["b"] * 9, "item": ["x", "x", *risky, *plain]}).write_csv("log.csv")
    for name in ("out.csv", "out.parquet", "out.jsonl"):
        assert cli("recommend", "log.csv", "-o", name).out == ""
    assert set(pl.read_csv("out.csv")["item_id"]) == {*plain, *("'" + item for item in risky)}
    assert cli("recommend", "log.csv").out == (tmp_path / "out.csv").read_text()
    assert (
        set(pl.read_parquet("out.parquet")["item_id"])
        == set(pl.read_ndjson("out.jsonl")["item_id"])
        == {*risky, *plain}
    )


def test_a_terminal_gets_a_table_with_inert_text(cli, write, monkeypatch):
    write("user,item\na,x\nb,x\nb,[bold]y[/bold]\nb,\x1b[2Jz\n")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    outcome = cli("recommend", "log.csv", "--user", "a", "--user", "\x1b[2Jq")
    assert "─" in outcome.out
    assert "[bold]y[/bold]" in outcome.out
    assert r"\x1b[2Jz" in outcome.out
    assert "\x1b[2J" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("recommend bad.csv", "bad.csv, line 3: 'x' in 'rating'"),
        ("recommend nothing.csv", "no such file"),
        ("recommend log.csv -k 0", "1 or more"),
        ("recommend log.csv --threads 0", "1 or more"),
        ("recommend log.csv --method best", "Choose from: auto"),
        ("recommend log.csv --min-rating high", "min_rating"),
        ("recommend log.csv --encoding klingon", "--encoding"),
        ("recommend log.csv --users nothing.txt", "nothing.txt"),
        ("recommend log.csv --user ana --basket tea", "--basket"),
        ("recommend log.csv --titles bad.csv", "--titles"),
        ("recommend bad.upwell", "not an upwell model"),
        ("similar log.csv --item cake", "no item 'cake'"),
        ("fit log.csv", "no name for a model"),
    ],
)
def test_bad_input_exits_2_and_keeps_the_output(cli, log, write, arguments, message):
    write("user,item,rating\na,b,5\na,c,x\n", "bad.csv")
    write(LOG, "bad.upwell")
    earlier = write("earlier", "out.csv")
    outcome = cli(*arguments.split(), "-o", earlier, "--quiet")
    assert (outcome.code, outcome.out, outcome.err.count("\n")) == (2, "", 1)
    assert message in outcome.err
    assert earlier.read_text() == "earlier"


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("recommend -o log.csv", "also an input"),
        ("fit -o log.csv", "also an input"),
        ("recommend -o x.txt", ".parquet"),
        ("fit -o no/x", "folder"),
    ],
)
def test_a_bad_output_is_refused_before_any_work(cli, log, arguments, message):
    outcome = cli(*arguments.split(), "l*.csv")
    assert (outcome.code, outcome.err.count("\n")) == (2, 1)
    assert message in outcome.err
    assert log.read_text() == LOG


def test_methods_lists_every_method(cli, method):
    assert f"\n{method}\n" in cli("methods").out


def test_the_demo_says_that_its_log_is_generated(cli, tmp_path):
    outcome = cli("demo")
    assert outcome.code == 0
    assert outcome.out.startswith("This log is generated")
    assert "personal" in outcome.out
    assert not list(tmp_path.iterdir())
