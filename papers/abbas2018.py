"""Rebuilds Figures 1 to 4 of Abbas et al. (2018) on stand-in logs, and adds the learned forecaster to them."""

import argparse
import sys
from pathlib import Path

import polars as pl
from matplotlib.figure import Figure

import upwell

sys.path.append(str(Path(__file__).parents[1] / "benchmarks"))

import logs

METRICS = ("temporal_novelty", "precision", "novelty", "auc")
# The paper goes to 300 days. Each log goes as far as the middle third of its span allows.
DAYS = {"ml-1m": (15, 45, 120, 300), "movietweetings": (5, 15, 45, 75), "facebook": (15, 45, 120, 300)}
PAPER_DAYS = 45
METHODS = {"degree": "degree", "PBP": "pbp", "RBAE": "rbae:learn=scores", "auto": "auto"}
STYLES = {"degree": "C0:", "PBP": "C3--", "RBAE": "k-", "auto": "C1-", "RPPM": "C2--"}
CASCADE_MINUTES = (10, 60, 360, 1440)


def measured(events, methods, horizon, panel, x, **options):
    table = upwell.backtest(events, methods, horizon, split="random", **options).table
    return table.filter(pl.col("metric").is_in(METRICS)).with_columns(panel=pl.lit(panel), x=pl.lit(float(x)))


def draw(table, xlabel, path, log_x=False):
    panels = table["panel"].unique(maintain_order=True)
    figure = Figure((12, 2.4 * len(panels) + 0.4), layout="constrained")
    for row, name in zip(figure.subplots(len(panels), len(METRICS), squeeze=False), panels, strict=True):
        for axes, metric in zip(row, METRICS, strict=True):
            for (method,), own in table.filter(panel=name, metric=metric).group_by("method", maintain_order=True):
                axes.plot(own["x"], own["value"], STYLES.get(method, "-"), marker="o", markersize=3, label=method)
            axes.set(xlabel=xlabel, xscale="log" if log_x else "linear")
            axes.set_title(f"{metric}, {name}", fontsize=9, loc="left")
    figure.axes[1].legend(frameon=False, fontsize=8)
    figure.savefig(path, dpi=90)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    parser.add_argument("-o", "--output", type=Path, default=Path("abbas2018"), help="the folder to write")
    parser.add_argument("--runs", type=int, default=10, help="the number of random cuts")
    arguments = parser.parse_args()
    arguments.output.mkdir(parents=True, exist_ok=True)
    by_k, equal, fixed = [], [], []
    for name, horizons in DAYS.items():
        print(name, flush=True)
        events, runs = logs.events_of(name, arguments.folders), arguments.runs
        first, last = events.period
        items = len(events.up_to(first + (last - first) // 3).compacted().items)  # at the earliest possible cut
        for percent in (1, 10, 30, 60):
            k = items * percent // 100
            by_k.append(measured(events, {name: METHODS["RBAE"]}, f"{PAPER_DAYS}d", "RBAE", percent, k=k, runs=runs))
        for days in horizons:
            equal.append(measured(events, METHODS, f"{days}d", name, days, runs=runs))
            # auto has no recent window, so Figure 2 already shows it.
            papers = {label: method for label, method in METHODS.items() if label != "auto"}
            fixed.append(measured(events, papers, f"{days}d", name, days, recent="60d", runs=runs))
    cascades = upwell.read(logs.find("cascades", arguments.folders), cascades=True)
    sizes = [
        measured(cascades, METHODS | {"RPPM": "rppm"}, f"{minutes}m", "cascades", minutes, at="20m", recent="10m")
        for minutes in CASCADE_MINUTES
    ]
    figures = {
        "1-list-size": (by_k, "k, in % of the early items"),
        "2-equal-windows": (equal, "horizon and recent window, in days"),
        "3-fixed-past": (fixed, "horizon, in days"),
        "4-cascades": (sizes, "horizon, in minutes"),
    }
    for name, (tables, xlabel) in figures.items():
        draw(table := pl.concat(tables), xlabel, arguments.output / f"abbas2018-{name}.png", log_x=tables is sizes)
        table.write_csv(arguments.output / f"abbas2018-{name}.csv")
    print(f"Wrote the figures and their values to {arguments.output}")


if __name__ == "__main__":
    main()
