"""Runs the examples in the manual."""

import re
import shlex
from pathlib import Path

import polars as pl
import pytest

from upwell.data.generated import generate
from upwell.models.registry import RECOMMENDERS
from upwell.trends.registry import FORECASTERS

ROOT = Path(__file__).parents[1]
PAGES = [page for page in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))) if "orders.csv" in page.read_text()]


@pytest.fixture
def orders(cli):
    names = {"user_id": {1: "ana"}, "item_id": dict(enumerate(["tea", "jam", "mug", "pot"]))}
    log = generate(3000, 200, 80).with_columns(
        pl.col(column).cast(str).replace({str(key): name for key, name in spelled.items()})
        for column, spelled in names.items()
    )
    log = log.with_columns(title=pl.col("item_id").str.to_titlecase())
    log.head(2700).write_csv("orders.csv")
    log.tail(300).write_csv("new-orders.csv")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
@pytest.mark.usefixtures("orders")
def test_examples_run(cli, page):
    names, ran = {}, 0
    for language, code in re.findall(r"```(python|sh)\n(.*?)```", page.read_text(), re.DOTALL):
        if language == "python":
            exec(code, names)
            ran += 1
        for line in re.findall(r"^upwell (.*)", code, re.MULTILINE) if language == "sh" else ():
            outcome = cli(*shlex.split(line, comments=True))
            assert outcome.code == 0, outcome.err
            ran += 1
    assert ran


@pytest.mark.parametrize(("registry", "page"), [(RECOMMENDERS, "recommending.md"), (FORECASTERS, "trends.md")])
def test_every_method_is_in_the_manual(registry, page):
    page = (ROOT / "docs" / page).read_text()
    assert [name for name in registry.places if not re.search(f"`{name}[`:]", page)] == []
