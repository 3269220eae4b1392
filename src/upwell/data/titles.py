"""Names to show beside item ids."""

import os
from dataclasses import dataclass

import polars as pl

from upwell.data import files
from upwell.data.headers import fitness
from upwell.data.ids import NO_ID, Ids, ids_in
from upwell.data.roles import best_named
from upwell.data.sheet import Cells, Sheet, text_of
from upwell.errors import InputError, listed


@dataclass(frozen=True)
class Titles:
    items: Ids
    titles: pl.Series

    @staticmethod
    def read(path: files.PathLike, encoding: str | None = None, item_col: str | None = None) -> "Titles":
        """Read a table of items and titles, which may be the log itself. An item's commonest title wins."""
        sheets = [sheet for found in files.expand([path]) for sheet in files.sheets_in(found, encoding, ())]
        if not sheets:
            raise InputError(f"{os.fspath(path)} is empty, and --titles needs ids and their titles.")
        sheet = sheets[0]
        positions = _positions(sheet, item_col)
        given_ids, given_titles = sheet.load(positions)
        items, codes = ids_in(Cells(given_ids, sheet, positions[0]))
        counts = pl.DataFrame({"code": codes, "title": text_of(given_titles)}).drop_nulls().group_by(pl.all()).len()
        best = counts.sort("len", "title", descending=[True, False]).unique("code", keep="first")
        best = best.filter(pl.col("code") != NO_ID)
        titles = pl.repeat(None, len(items), dtype=pl.String, eager=True).scatter(best["code"], best["title"])
        return Titles(items, titles)

    def beside(self, table: pl.DataFrame) -> pl.DataFrame:
        """The table with a title after each column of item ids."""
        for name in [name for name in table.columns if name.endswith("item_id")]:
            distinct = table[name].unique()
            titles = self.titles.gather(pl.Series(self.items.find(distinct)).replace(NO_ID, None))
            column = table[name].replace_strict(distinct, titles, default=None, return_dtype=pl.String)
            table = table.clone().insert_column(
                table.columns.index(name) + 1, column.alias(name.replace("item_id", "title"))
            )
        return table


def _positions(sheet: Sheet, item_col: str | None) -> list[int]:
    header = sheet.header or []
    named = [at for at, name in enumerate(header) if name == item_col or name.lower() == "id"]
    fitting = [at for at in best_named(sheet, "item", []) if not fitness(header[at], "title")]
    item = [*(fitting if item_col not in header else []), *named, 0][0]
    titles = best_named(sheet, "title", [item]) or (
        [1 - item] if sheet.width == 2 or (sheet.width > 2 and not header) else []
    )
    if not titles:
        columns = f" Its columns are {listed(header)}." if header else ""
        raise InputError(
            f"{sheet.name}: --titles needs a column of ids, and one named title, name or description.{columns}"
        )
    return [item, titles[0]]
