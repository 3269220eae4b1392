"""The default's time beside an untuned ALS, and its accuracy on Gowalla, which has no times."""

import argparse
import time

import logs
from all_users import K, with_als
from measure import THREADS, print_header, print_row, side_by_side

import upwell


def speed(folders):
    print_header("log", "upwell's default", "implicit ALS", "upwell / ALS")
    for name in ("ml-1m", "retail", "movietweetings"):
        events, links = logs.events_of(name, folders), logs.matrix_of(logs.pairs(name, folders))
        jobs = {
            "upwell": lambda events=events: upwell.fit(events.select(slice(None)), threads=THREADS).recommend(k=K),
            "ALS": lambda links=links: with_als(links),
        }
        ours, theirs = side_by_side(jobs)[0].values()
        print_row(name, f"{ours:.2f}", f"{theirs:.2f}", f"{ours / theirs:.2f}")


def gowalla(folders):
    train, test = (logs.find(name, folders) for name in ("gowalla", "gowalla-test"))
    start = time.perf_counter()
    report = upwell.evaluate(train, "auto", test=test, k=20, metrics="recall,ndcg", breakdowns=False, threads=THREADS)
    seconds, values = time.perf_counter() - start, report.table["value"]
    print_header("Gowalla", "Recall@20", "nDCG@20", "seconds")
    print_row(report.results.sections[0].notes[-1], *(f"{value:.4f}" for value in values), f"{seconds:.1f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    folders = parser.parse_args().folders
    speed(folders)
    print()
    gowalla(folders)
