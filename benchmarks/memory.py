"""Peak memory and time of `upwell recommend`, on generated logs of 10 million links."""

import multiprocessing
import tempfile
import time
from pathlib import Path

from measure import THREADS, UPWELL, print_header, print_row, run

LINKS = 10_000_000
SHAPES = ((100_000, 10_000), (1_000_000, 50_000), (500_000, 500_000))


def write_log(path, users, items):
    from upwell.data.generated import generate

    log = generate(3 * LINKS, users, items).unique(["user_id", "item_id"], maintain_order=True).head(LINKS)
    assert len(log) == LINKS
    log.write_csv(path)


def main():
    print_header("users", "items", "seconds", "peak GB")
    with tempfile.TemporaryDirectory() as folder:
        log, lists = Path(folder, "log.csv"), Path(folder, "lists.parquet")
        for users, items in SHAPES:
            # In another process, since a child's peak starts from the size of its parent.
            with multiprocessing.get_context("spawn").Pool(1) as pool:
                pool.apply(write_log, (log, users, items))
            start = time.perf_counter()
            peak = run(UPWELL, "recommend", log, "-o", lists, "--threads", THREADS, "--quiet")
            print_row(f"{users:,}", f"{items:,}", f"{time.perf_counter() - start:.1f}", f"{peak:.2f}")


if __name__ == "__main__":
    main()
