"""The manual's charts: speed-ups over the baseline libraries, and error against fit time."""

from pathlib import Path
from statistics import geometric_mean
from typing import Any

from bench.cases import TREECORE, Target
from bench.scoring import compute_ratios

# Okabe and Ito's colours, which colour-blind readers can tell apart
COLOURS = {"scikit-learn": "#0072B2", "YDF": "#E69F00"}
OTHER_COLOUR = "#009E73"
GROUPS = [
    ("Fit a tree", "^shape-tree/", ["scikit-learn", "YDF"]),
    ("Fit a tree on a raw frame", "^frame-fit/", ["scikit-learn", "YDF"]),
    ("Fit a forest", "^shape-forest/", ["scikit-learn", "Intel"]),
    ("Predict with a forest", "^shape-predict/", ["scikit-learn"]),
    ("Fit a model tree", "^model-fit/", ["claritree", "PILOT"]),
    ("Boost stumps", "^shape-boosting/", ["scikit-learn"]),
    ("Fit a booster, equal work", "^boost-binned/.*/1$", ["LightGBM", "XGBoost"]),
    ("Predict with a booster", "^boost-predict/", ["LightGBM", "XGBoost"]),
    ("Shapley values", "^shap/", ["shap", "XGBoost"]),
]


def draw_chart(results: dict[str, Any], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(8, 5), dpi=150, layout="constrained")
    axes = figure.subplots()
    row, titles = 0.0, {}
    for title, pattern, baselines in GROUPS:
        first_row = row
        for baseline in baselines:
            if ratios := compute_ratios(Target(title, pattern, baseline), results):
                mean = geometric_mean(ratios.values())
                bar = axes.barh(row, mean, 0.85, color=COLOURS.get(baseline, OTHER_COLOUR))
                label = f"{mean:.{int(mean < 10)}f}\N{MULTIPLICATION SIGN} {baseline}"
                axes.bar_label(bar, [label], padding=4, fontsize=9)
                row += 1
        if row > first_row:
            titles[(first_row + row - 1) / 2] = title
            row += 0.7
    axes.axvline(1, color="0.2", linewidth=0.8, linestyle=":")
    axes.set_yticks(list(titles), list(titles.values()))
    axes.tick_params(axis="y", length=0)
    axes.invert_yaxis()
    axes.margins(x=0.22, y=0.02)
    axes.spines[["top", "right"]].set_visible(False)
    axes.set_title("How many times faster treecore is", loc="left", fontweight="bold")
    machine = results["machine"]
    axes.set_xlabel(
        "Geometric mean over the cases, at equal threads "
        f"({machine['cpu']}, {machine['instruction_set']} path)",
        fontsize=9,
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def draw_error_chart(results: dict[str, Any], path: Path) -> None:
    """Draw each table and the geometric mean of default boosters, relative to CatBoost."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(7, 4.2), dpi=150, layout="constrained")
    axes = figure.subplots()
    for name, colour in zip((TREECORE, "LightGBM"), COLOURS.values(), strict=True):
        times, errors = (
            compute_ratios(
                Target("", pattern, "CatBoost", at_most=1, subject=name), results
            ).values()
            for pattern in ("^boost-time/", "^boost-error/")
        )
        axes.scatter(list(times), list(errors), 16, colour, alpha=0.5, linewidths=0)
        mean = geometric_mean(times), geometric_mean(errors)
        axes.scatter(*mean, 90, colour, "D", edgecolors="white", label=name)
    axes.scatter(1, 1, 90, OTHER_COLOUR, "D", edgecolors="white", label="CatBoost")
    axes.axhline(1, color="0.2", linewidth=0.8, linestyle=":", zorder=0)
    axes.set(xscale="log", xlabel="Fit time / CatBoost's", ylabel="Held-out error / CatBoost's")
    axes.xaxis.set_major_formatter("{x:g}")
    axes.set_title("Default settings: tables and their geometric mean", loc="left")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False)
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)
