"""Peak memory and time of `upwell evaluate` on Gowalla, and of `upwell recommend` on large generated logs."""

import argparse
import multiprocessing
import tempfile
import time
from pathlib import Path

import logs
from measure import THREADS, UPWELL, print_header, print_row, run

LINKS = 10_000_000
SHAPES = ((100_000, 10_000), (1_000_000, 50_000), (500_000, 500_000))
LARGEST = 100_000_000, 4_000_000, 50_000


def write_log(path, users, items):
    from upwell.data.generated import generate

    log = generate(3 * LINKS, users, items).unique(["user_id", "item_id"], maintain_order=True).head(LINKS)
    assert len(log) == LINKS
    log.write_csv(path)


def write_events(path):
    from upwell.data.generated import generate

    generate(*LARGEST).write_parquet(path)


def in_another_process(job, *arguments):
    """A child's peak starts from the size of its parent."""
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(job, arguments)


def measured(label, *arguments):
    start = time.perf_counter()
    peak = run(UPWELL, *arguments, "--threads", THREADS, "--quiet")
    print_row(label, f"{time.perf_counter() - start:.1f}", f"{peak:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    train = logs.find("gowalla", parser.parse_args().folders)
    print_header("command", "seconds", "peak GB")
    with tempfile.TemporaryDirectory() as folder:
        log, lists = Path(folder, "log.csv"), Path(folder, "lists.parquet")
        test = train.with_name("gowalla-test.csv.gz")
        measured(
            "evaluate on Gowalla, all metrics", "evaluate", train, "--test", test, "--method", "hybrid", "-o", lists
        )
        for users, items in SHAPES:
            in_another_process(write_log, log, users, items)
            measured(f"recommend, {users:,} users and {items:,} items", "recommend", log, "-o", lists)
        in_another_process(write_events, events := Path(folder, "log.parquet"))
        measured(
            "recommend, {:,} events of {:,} users and {:,} items".format(*LARGEST), "recommend", events, "-o", lists
        )


if __name__ == "__main__":
    main()
