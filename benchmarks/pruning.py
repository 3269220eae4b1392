"""What `neighbours=K` costs in accuracy, and what it saves on a wide catalogue."""

import argparse

import logs
from measure import THREADS, print_header, print_row, side_by_side

import upwell
from upwell.data.generated import generate

NEIGHBOURS = (None, 1_000, 200, 50)
WIDE = 4_000_000, 200_000, 200_000


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    folders = parser.parse_args().folders
    print_header("nDCG@10", *(most or "exact" for most in NEIGHBOURS))
    for name, kind in [(name, upwell.Timely) for name in ("movietweetings", "retail", "ml-1m")] + [
        ("gowalla", upwell.Hybrid)
    ]:
        methods = [kind(neighbours=most) for most in NEIGHBOURS]
        report = upwell.evaluate(logs.events_of(name, folders), methods, metrics="ndcg", breakdowns=False, runs=3)
        print_row(f"{name}, {kind.name}", *(f"{value:.3f}" for value in report.table["value"]))
    events = upwell.read(generate(*WIDE).drop("time"))
    jobs = {
        most: lambda most=most: upwell.fit(events, "hybrid", neighbours=most, threads=THREADS).recommend()
        for most in NEIGHBOURS
    }
    print_row("seconds, generated, hybrid", *(f"{value:.1f}" for value in side_by_side(jobs, rounds=1)[0].values()))


if __name__ == "__main__":
    main()
