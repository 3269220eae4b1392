"""A 5% refresh beside a full one, on a generated log of a million users that has grown by a day."""

import shutil
import statistics
import tempfile
import time
from datetime import timedelta
from pathlib import Path

import polars as pl
from measure import THREADS, print_header, print_row

import upwell
from upwell.data.generated import generate

EVENTS, USERS, ITEMS = 12_000_000, 1_050_000, 50_000
BUDGETS, ROUNDS = (0.05, 1), 5


def main():
    log = generate(EVENTS, USERS, ITEMS).sort("time")
    yesterday, today = upwell.read(log.filter(pl.col("time") <= log["time"].max() - timedelta(1))), upwell.read(log)
    seconds, written = {budget: [] for budget in BUDGETS}, {}
    with tempfile.TemporaryDirectory() as folder:
        first, copy = Path(folder, "first"), Path(folder, "copy")
        upwell.refresh_store(yesterday, first, threads=THREADS)
        for budget in BUDGETS * ROUNDS:
            shutil.copytree(first, copy)
            start = time.perf_counter()
            changes = upwell.refresh_store(
                today, copy, budget, threads=THREADS, deliver=lambda table: table.write_parquet(copy / "out.parquet")
            )
            seconds[budget].append(time.perf_counter() - start)
            written[budget] = changes["user_id"].n_unique()
            shutil.rmtree(copy)
    medians = {budget: statistics.median(values) for budget, values in seconds.items()}
    print_header(f"budget, of {len(today.users):,} users", "seconds", "of a full run", "lists written")
    for budget, median in medians.items():
        print_row(f"{budget:.0%}", f"{median:.1f}", f"{median / medians[1]:.2f}", f"{written[budget]:,}")


if __name__ == "__main__":
    main()
