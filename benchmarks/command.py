"""The whole command, from ml-1m.tsv to lists in Parquet, beside a pandas and implicit script."""

import argparse
import sys
import tempfile
from pathlib import Path

import logs
from measure import THREADS, UPWELL, print_header, print_row, run, side_by_side


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    log = logs.find("ml-1m", parser.parse_args().folders)
    script = sys.executable, "-W", "ignore", Path(__file__).with_name("peer_script.py")
    with tempfile.TemporaryDirectory() as folder:
        lists = Path(folder, "lists.parquet")
        jobs = {
            "upwell": lambda: run(
                UPWELL, "recommend", log, "--method", "hybrid", "-o", lists, "--threads", THREADS, "-q"
            ),
            "upwell, default": lambda: run(UPWELL, "recommend", log, "-o", lists, "--threads", THREADS, "-q"),
            "pandas and implicit ALS": lambda: run(*script, "als", log, lists),
            "pandas and implicit cosine": lambda: run(*script, "cosine", log, lists),
        }
        seconds, memory = side_by_side(jobs, rounds=9)
    print_header("program", "seconds", "over upwell", "peak GB")
    for name in jobs:
        print_row(name, f"{seconds[name]:.2f}", f"{seconds[name] / seconds['upwell']:.2f}", f"{memory[name]:.2f}")


if __name__ == "__main__":
    main()
