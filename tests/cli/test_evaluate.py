import sys

import pytest

import upwell


@pytest.fixture
def log(cli, shop):
    shop.write_csv("log.csv")
    return "log.csv"


def test_a_pipe_gets_the_table_that_python_gives(cli, log, tmp_path):
    arguments = (
        "--method mass --method hybrid:lam=0.2/0.8 --split random --split time --runs 2 -k 5 --seed 3 --horizon 2w"
    )
    outcome = cli("evaluate", log, *arguments.split(), "--report", "report.html")
    expected = upwell.evaluate(
        log, ["mass", "hybrid:lam=0.2/0.8"], ["random", "time"], runs=2, k=5, seed=3, horizon="14d"
    )
    assert outcome.out == expected.table.write_csv()
    assert "in the 14d after 2 cuts" in outcome.err
    assert "<img" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_a_terminal_gets_the_report(cli, log, monkeypatch):
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert "real?" in cli("evaluate", log, "--metric", "ndcg").out


def test_lists_from_a_file(cli, shop):
    shop.sort("time").head(1200).write_csv("train.csv")
    shop.sort("time").tail(300).write_csv("test.csv")
    cli("recommend", "train.csv", "-o", "lists.csv")
    table = cli(
        "evaluate", "train.csv", "--test", "test.csv", "--lists", "lists.csv", "--method", "auto", "--metric", "map"
    ).table
    assert table["method"].to_list() == ["auto", "lists.csv"]
    assert table["value"][0] == table["value"][1]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("--time-col - --split time", "no times"),
        ("--test log.csv", "probe is empty"),
        ("--report r.pdf", ".html"),
        ("--lists log.csv", "--test"),
    ],
)
def test_bad_requests_exit_2(cli, log, arguments, message):
    outcome = cli("evaluate", log, *arguments.split(), "-q")
    assert (outcome.code, outcome.out) == (2, "")
    assert message in outcome.err
