"""The default forecaster beside the paper's methods, each tuned on the windows before each cut."""

import argparse
import statistics
import warnings

import implicit
import logs
from measure import THREADS, print_header, print_row, side_by_side
from threadpoolctl import threadpool_limits

import upwell
from upwell.data.generated import generate

HORIZONS = {"movietweetings": "7d", "retail": "14d", "ml-1m": "30d", "facebook": "45d"}
UNTUNED = {"ml-100k": "14d", "ml-latest-small": "90d"}
PAPER_METHODS = ("degree", "pbp", "decay", "rbae", "rbae:learn=scores", "rbae:learn=ranks")


def accuracy(folders, horizons, methods):
    print_header("log", *methods, "auto", "lead", "TN over rbae's", "intervals hold")
    leads, novelties = [], []
    for name, horizon in horizons.items():
        report = upwell.backtest(logs.events_of(name, folders), [*methods, "auto"], horizon, threads=THREADS)
        cells = {
            method: (report.value(method, "precision"), report.value(method, "temporal_novelty"))
            for method in (*methods, "auto")
        }
        leads.append(100 * (cells["auto"][0] - max(cells[method][0] for method in methods)))
        novelties.append(cells["auto"][1] / cells["rbae"][1])
        figures = f"{leads[-1]:+.1f}", f"{novelties[-1]:.2f}", f"{report.value('auto', 'interval_coverage'):.0%}"
        print_row(name, *(f"{precision:.3f}, {novelty:.2f}" for precision, novelty in cells.values()), *figures)
    print(f"\nMean lead {statistics.mean(leads):+.2f}; mean ratio of TN {statistics.mean(novelties):.2f}\n")


def cascades(folders):
    events = upwell.read(logs.find("cascades", folders), cascades=True)
    methods = ["degree", "rppm", "auto"]
    print_header("precision, median error", *methods, "auto's intervals hold")
    for horizon in ("1h", "6h", "24h"):
        report = upwell.backtest(events, methods, horizon, at="20m", threads=THREADS)
        cells = (
            f"{report.value(method, 'precision'):.2f}, {report.value(method, 'size_error'):.1%}" for method in methods
        )
        print_row(f"+{horizon}", *cells, f"{report.value('auto', 'interval_coverage'):.0%}")
    print()


def speed(folders):
    events, links = logs.events_of("ml-1m", folders), logs.matrix_of(logs.pairs("ml-1m", folders))
    small, large = (upwell.read(generate(size, size // 20, size // 200)) for size in (1_000_000, 10_000_000))

    def als():
        with threadpool_limits(1, "blas"):
            implicit.als.AlternatingLeastSquares(num_threads=THREADS).fit(links, show_progress=False)

    jobs = {
        "trending on ml-1m": lambda: upwell.trending(events, "30d", threads=THREADS),
        "one ALS fit on ml-1m": als,
        "trending on 1 million generated events": lambda: upwell.trending(small, "7d", threads=THREADS),
        "trending on 10 million": lambda: upwell.trending(large, "7d", threads=THREADS),
    }
    print_header("job", "seconds")
    for name, seconds in side_by_side(jobs, rounds=3)[0].items():
        print_row(name, f"{seconds:.2f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    folders = parser.parse_args().folders
    warnings.simplefilter("ignore", implicit.utils.ParameterWarning)
    accuracy(folders, HORIZONS, PAPER_METHODS)
    accuracy(folders, UNTUNED, PAPER_METHODS)
    cascades(folders)
    speed(folders)


if __name__ == "__main__":
    main()
