"""Draws the figures of chen2015.py."""

import numpy as np
import polars as pl
from matplotlib.figure import Figure


def panels(rows, columns):
    figure = Figure((3.1 * max(columns, 2.6), 2.7 * rows + 0.3), layout="constrained")
    return figure, figure.subplots(rows, columns, squeeze=False)


def each_log_and_metric(tables, metrics, draw):
    figure, grid = panels(len(tables), len(metrics))
    for row, (name, table) in zip(grid, tables.items(), strict=True):
        for panel, (metric, letter) in zip(row, metrics.items(), strict=True):
            draw(panel, table, metric)
            panel.set_title(f"{letter}, {name}".replace(", hybrid", "\nhybrid"), fontsize=9, loc="left")
    return figure


def plane(across, label):
    def draw(panel, table, metric):
        table = table.sort("theta", across)
        xs, ys = np.unique(table[across]), np.unique(table["theta"])
        values = table[metric].to_numpy().reshape(len(ys), len(xs))
        # The scale skips the extremes, which would leave no contrast for the rest.
        low, high = np.quantile(values, [0, 0.95] if metric == "ranking_score" else [0.05, 1])
        mesh = panel.pcolormesh(xs, ys, values, shading="nearest", vmin=low, vmax=high)
        panel.figure.colorbar(mesh, extend="max" if metric == "ranking_score" else "min")
        panel.set(xlabel=label, ylabel="θ")

    return draw


def optimum(table, metric):
    return (
        table.sort(metric, descending=metric == "precision")
        .group_by("theta", maintain_order=True)
        .first()
        .sort("theta")
    )


def draw_all(folder, planes, degrees, extended, metrics, thetas):
    def along_lam(panel, table, metric):
        for theta in thetas:
            own = table.filter(theta=theta).sort("lam")
            panel.plot(own["lam"], own[metric], label=f"θ = {theta}")
        panel.set_xlabel("λ")
        if metric == "ranking_score":
            panel.legend(frameon=False, fontsize=8)

    def best_lam(panel, table, metric):
        own = optimum(table, metric)
        panel.plot(own["theta"], own["lam"], marker="o", markersize=3)
        panel.set(xlabel="θ", ylabel="λ*", ylim=(0, 1))

    def best_value(panel, table, metric):
        own = optimum(table, metric)
        panel.plot(own["theta"], own[metric], marker="o", markersize=3)
        panel.set_xlabel("θ")

    by_degree, (row,) = panels(1, len(degrees))
    for panel, (name, table) in zip(row, degrees.items(), strict=True):
        for theta in thetas:
            own = table.filter(pl.col("degree_from") > 0, theta=theta).sort("degree_from")
            panel.plot(
                np.sqrt(own["degree_from"] * own["degree_to"]),
                own["value"],
                marker="o",
                markersize=3,
                label=f"θ = {theta}",
            )
        panel.set(xlabel="item degree", xscale="log")
        panel.set_title(f"RS, {name}", fontsize=9, loc="left")
        panel.legend(frameon=False, fontsize=8)

    accuracy = dict(list(metrics.items())[:2])
    drawn = {
        "1-plane": each_log_and_metric(planes, metrics, plane("lam", "λ")),
        "2-lam": each_log_and_metric(planes, metrics, along_lam),
        "3-best-lam": each_log_and_metric(
            planes, {metric: f"λ* for {letter}" for metric, letter in accuracy.items()}, best_lam
        ),
        "4-best-accuracy": each_log_and_metric(
            planes, {metric: f"{letter}*" for metric, letter in accuracy.items()}, best_value
        ),
        "5-item-degree": by_degree,
        "6-theta-phi": each_log_and_metric(extended, accuracy, plane("phi", "φ")),
    }
    for name, figure in drawn.items():
        figure.savefig(folder / f"chen2015-{name}.png", dpi=90)
