"""The public logs that the benchmarks run on. docs/benchmarks.md says where each is published."""

import sys
from pathlib import Path

import numpy as np
import polars as pl
from scipy import sparse

import upwell

FILES = {
    "ml-100k": "ml-100k.tsv",
    "ml-1m": "ml-1m.tsv",
    "ml-latest-small": "ml-latest-small/ratings.csv",
    "retail": "online-retail.csv.gz",
    "movietweetings": "movietweetings/ratings.dat",
    "gowalla": "gowalla-train.csv.gz",
    "gowalla-test": "gowalla-test.csv.gz",
    "facebook": "facebook-first-contacts.txt.gz",
    "cascades": "retweet-cascades.csv.gz",
}


def add_folders(parser):
    parser.add_argument("folders", nargs="+", type=Path, metavar="FOLDER", help="where the logs are")


def find(name, folders):
    for folder in folders:
        if (folder / FILES[name]).exists():
            return folder / FILES[name]
    sys.exit(f"{FILES[name]} is in none of the folders. docs/benchmarks.md says where to get it.")


def pairs(name, folders):
    """The user and item of every row that counts as a link: MovieLens ratings above 2, and retail purchases."""
    path = find(name, folders)
    if name.startswith("ml-"):
        table = pl.read_csv(path, separator="\t" if path.suffix == ".tsv" else ",").filter(pl.col("rating") > 2)
    elif name == "retail":
        table = pl.read_csv(path, infer_schema=False).filter(pl.col("Quantity").cast(int) > 0)
        table = table.select("CustomerID", "StockCode").drop_nulls()
    elif name == "movietweetings":
        table = pl.read_csv(path, separator=":", has_header=False).select(pl.nth(0, 2))
    else:
        table = pl.read_csv(path, separator=" " if name == "facebook" else ",", has_header=name != "facebook")
    return table.select(user_id=pl.nth(0), item_id=pl.nth(1))


def events_of(name, folders):
    """The rows of `pairs`, with their times."""
    options = {"movietweetings": {"rating_col": "-"}, "facebook": {"network": True}}.get(name, {})
    events = upwell.read(find(name, folders), **options)
    if name == "retail":
        return events.select((events.user >= 0) & (events.quantity > 0))
    return events.select(events.rating > 2) if name.startswith("ml-") else events


def matrix_of(table):
    """A binary CSR matrix of users by items."""
    users, items = (table[column].rank("dense").to_numpy().astype(np.int32) - 1 for column in ("user_id", "item_id"))
    matrix = sparse.csr_matrix((np.ones(len(users), np.float32), (users, items)))
    matrix.data[:] = 1
    return matrix
