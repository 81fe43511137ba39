"""Charts of a model: loss against size, importances, and the out-of-bag curve."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import LogLocator, MaxNLocator, NullFormatter

from treecore._criteria.registry import CRITERIA
from treecore._export.formatting import escape_text, format_count, truncate_text
from treecore._export.node_labels import BORDER_COLOR, PALETTE, SECONDARY_TEXT_COLOR

if TYPE_CHECKING:
    from numpy.typing import NDArray

BLUE, ORANGE = PALETTE[0], PALETTE[5]
MAX_ERROR_BARS = 40
LOSS_LABELS = {name: spec.loss_label for name, spec in CRITERIA.items()} | {
    "brier": "Brier score",
    "zero_one": "Misclassification rate",
    "cost_matrix": "Mean cost of the decisions",
}


def plot_pruning(
    results: Mapping[str, NDArray[Any]], n_leaves: int, loss: str, ax: Axes | None
) -> Axes:
    """Draw `cv_results_`, or else the training costs, and mark the tree of `n_leaves`."""
    ax = _prepare_axes(ax, grid="y")
    sizes = results["n_leaves"]
    if "cv_loss" in results:
        losses, errors = results["cv_loss"], results["cv_std_error"]
        losses, errors = np.where(np.isfinite(losses + errors), [losses, errors], np.nan)
        selected = np.flatnonzero(sizes == n_leaves)
        label = "Cross-validated, ± 1 standard error"
        marked = _select_markers(sizes)
        marked[selected] = True
        bars: dict[str, Any] = {"errorevery": marked, "markevery": marked, "elinewidth": 0.8}
        ax.errorbar(sizes, losses, errors, fmt="o-", ms=3.5, color=BLUE, label=label, **bars)
        if not np.isnan(losses).all():
            best = np.nanargmin(losses)
            label = "Least loss + 1 standard error"
            ax.axhline(losses[best] + errors[best], color=BORDER_COLOR, ls=":", label=label)
        label = f"Chosen: {format_count(n_leaves, 'leaf', 'leaves')}"
        ax.plot(
            sizes[selected], losses[selected], "o", ms=11, mfc="none", mew=2, c=ORANGE, label=label
        )
        ax.set_ylabel(LOSS_LABELS.get(loss, "Loss"))
    else:
        label = 'Training rows (fit with ccp_alpha="cv" for held-out loss)'
        marked = _select_markers(sizes)
        ax.plot(sizes, results["cost"], "o-", ms=3.5, markevery=marked, color=BLUE, label=label)
        ax.set_ylabel("Cost")
    if sizes.max() > MAX_ERROR_BARS / 2:
        ax.set_xscale("log")
        ax.xaxis.set_major_locator(LogLocator(subs=(1, 2, 5) if sizes.max() < 1000 else (1,)))
        ax.xaxis.set_major_formatter("{x:,.0f}")
        ax.xaxis.set_minor_formatter(NullFormatter())
    else:
        ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    ax.set_xlabel("Leaves")
    ax.legend(edgecolor="none", framealpha=0.9)
    return ax


def _select_markers(sizes: NDArray[Any]) -> NDArray[np.bool_]:
    """Return a mask of the `sizes` whose markers do not overlap on a log scale."""
    bins = np.floor(MAX_ERROR_BARS * np.log(sizes) / np.log(sizes.max() + 1))
    return (np.diff(bins, prepend=-1) != 0) | (len(sizes) <= MAX_ERROR_BARS)


def plot_importances(
    names: Sequence[str], importances: NDArray[Any], label: str, top: int | None, ax: Axes | None
) -> Axes:
    """Draw the `top` greatest importances as bars, the greatest first."""
    order = np.argsort(-importances, kind="stable")[:top]
    ax = _prepare_axes(ax, grid="x", height=1 + 0.26 * min(len(order), 400))
    y_positions = np.arange(len(order))
    ax.barh(y_positions, importances[order], height=0.7, color=BLUE)
    labels = [truncate_text(escape_text(names[i])) for i in order]
    ax.set_yticks(y_positions, labels, parse_math=False, usetex=False)
    ax.tick_params(axis="y", length=0)
    ax.set(xlabel=label, ylim=(len(order) - 0.4, -0.6))
    if len(order) < len(names):
        title = f"The top {len(order):,} of {len(names):,} columns"
        ax.set_title(title, loc="left", fontsize="medium", color=SECONDARY_TEXT_COLOR)
    return ax


def plot_oob_curve(losses: NDArray[Any], loss: str, ax: Axes | None) -> Axes:
    """Draw the out-of-bag loss of the first 1, 2, ... trees."""
    ax = _prepare_axes(ax, grid="y")
    ax.plot(np.arange(1, len(losses) + 1), losses, "o-", ms=4, markevery=[-1], color=BLUE)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Trees", ylabel=f"{LOSS_LABELS[loss]}, out of bag")
    return ax


def plot_learning_curve(training: NDArray[Any], validation: NDArray[Any], ax: Axes | None) -> Axes:
    """Draw a booster's losses after 0, 1, ... rounds. `validation` may be empty."""
    ax = _prepare_axes(ax, grid="y")
    ax.plot(training, color=SECONDARY_TEXT_COLOR, label="Training")
    if len(validation):
        best = [int(validation.argmin())]
        ax.plot(validation, "o-", ms=4, markevery=best, color=BLUE, label="Validation")
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.set(xlabel="Rounds", ylabel="Mean loss")
    ax.legend(frameon=False)
    return ax


def _prepare_axes(ax: Axes | None, grid: Any, height: float = 4.0) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=(6.4, height), layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    ax.grid(axis=grid, color="#E5E5E5")
    ax.set_axisbelow(True)
    return ax
