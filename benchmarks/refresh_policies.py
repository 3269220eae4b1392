"""What each refresh policy keeps of the always-fresh hit rate, with daily ticks over the last 40% of the links."""

import argparse
from pathlib import Path

import logs
import numpy as np
import polars as pl
from matplotlib.figure import Figure
from measure import THREADS, print_header, print_row

import upwell

HORIZONS = {"movietweetings": "7d", "retail": "14d"}
BUDGETS = (0.01, 0.02, 0.03, 0.05, 0.07, 0.1, 0.2, 0.5)
SHOWN = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5)


def describe(name, report, panel):
    points = report.table.pivot("metric", index=["policy", "budget"])
    print_header(name, *(f"{budget:.0%}" for budget in SHOWN), "for 95%")
    for (policy,), own in points.group_by("policy", maintain_order=True):
        kept = own.filter(pl.col("budget").is_in(SHOWN))["of_fresh"]
        print_row(policy, *(f"{value:.1%}" for value in kept), f"{report.budget_for(0.95, policy):.1%}")
        panel.plot(100 * own["budget"], 100 * own["of_fresh"], marker="o", markersize=3, label=policy)
    panel.set(title=name, xscale="log", xlabel="budget, % of users a day", ylabel="% of always-fresh hit rate")
    panel.set_xticks([1, 2, 5, 10, 20, 50, 100], [1, 2, 5, 10, 20, 50, 100])
    panel.spines[["top", "right"]].set_visible(False)

    auto, uniform = points.filter(policy="auto"), points.filter(policy="uniform", budget=0.1).row(0, named=True)
    matched = report.budget_for(uniform["of_fresh"], "auto")
    work = np.interp(matched, auto["budget"], auto["recomputed"]) / uniform["recomputed"]
    gaps = pl.concat(
        report.compare(f"auto at {budget:g}", f"{other} at {budget:g}")
        for budget in BUDGETS
        for other in ("uniform", "degree")
    )
    print(f"\nAlways-fresh has {auto['hit_rate'][-1]:.3f}.")
    print(f"auto matches uniform at 10% with {matched:.1%}, which is {work:.2f} of its work.")
    print("auto's worst gap:", gaps.sort("high").select("method", "baseline", "difference", "low", "high").row(0))
    print(
        "auto at 5%, lists a day:",
        auto.filter(budget=0.05)["recomputed", "new_users", "patched", "written"].row(0),
        "\n",
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    logs.add_folders(parser)
    parser.add_argument("--picture", type=Path, help="where to draw the curves")
    arguments, figure = parser.parse_args(), Figure((9, 6), layout="constrained")
    panels = figure.subplots(2, len(HORIZONS))
    for column, (name, horizon) in enumerate(HORIZONS.items()):
        events = logs.events_of(name, arguments.folders)
        for rerank in (False, True):
            report = upwell.replay(events, BUDGETS, every="1d", horizon=horizon, rerank=rerank, threads=THREADS)
            describe(name + ", re-ranked" * rerank, report, panels[int(rerank), column])
    panels[0, 0].legend(frameon=False)
    if arguments.picture:
        figure.savefig(arguments.picture, dpi=110)


if __name__ == "__main__":
    main()
