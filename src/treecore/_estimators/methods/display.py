"""The methods that show a fitted estimator to people. `_export` is imported at first use.

A method that reads several fitted attributes uses a shallow copy, which a refit cannot change.
"""

import copy
from functools import partial
from typing import TYPE_CHECKING, Any, cast

from treecore._common.optional import import_optional
from treecore._common.validation import (
    NONE,
    create_integer_constraint,
    create_union,
)
from treecore._estimators.base import Estimator
from treecore._estimators.parameters import check_parameter

from .explanations import encode_label
from .pruning import get_n_leaves, pruning_path

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.figure import Figure

    from treecore._export.tree_formatter import TreeFormatter

    class FigureAxes(Axes):
        """An Axes for which a type checker accepts ``figure.savefig``, which a SubFigure lacks."""

        figure: Figure

else:
    # inspect.signature evaluates annotations, and matplotlib is optional.
    Axes = FigureAxes = Any


def check_axes(ax: Any) -> None:
    axes = import_optional("matplotlib.axes", "matplotlib").Axes
    if ax is not None and not isinstance(ax, axes):
        raise TypeError(f"ax must be one matplotlib Axes, or None; got {ax!r:.200}.")


def _get_loss_name(self: Estimator) -> str:
    return self._get_loss_name() if self._get_model().cost_matrix is None else "cost_matrix"


def render_html(self: Estimator) -> str | None:
    """Return the summary that a notebook shows, or None for it to show the ``repr``."""
    if not self.__sklearn_is_fitted__():
        return None
    from treecore._export.html import to_html

    snapshot = copy.copy(self)
    model, outline = snapshot._get_model(), ""
    if hasattr(snapshot, "to_text"):
        outline = snapshot.to_text(max_depth=None if model.trees[0].n_leaves <= 8 else 2)
    return to_html(repr(self), model, model.importances, outline)


def _create_formatter(self: Estimator, max_depth: int | None, digits: int) -> TreeFormatter:
    from treecore._export.tree_formatter import TreeFormatter

    check_parameter("max_depth", max_depth, create_union(NONE, create_integer_constraint(0)))
    check_parameter("digits", digits, create_integer_constraint(1))
    snapshot = copy.copy(self)
    return TreeFormatter(snapshot._get_model(), max_depth, digits, snapshot._get_leaf_describer())


def to_text(self: Estimator, *, max_depth: int | None = None, digits: int = 4) -> str:
    """Return the tree as text: a line for each node, with its id, condition and size.

    Parameters
    ----------
    max_depth : int, optional
        Truncate the tree at this depth and count the leaves that are hidden.
    digits : int, default=4
        The least number of significant digits. More are used to tell numbers apart.
    """
    from treecore._export.text import to_text

    return to_text(_create_formatter(self, max_depth, digits))


def to_rules(self: Estimator, *, digits: int = 4) -> list[dict[str, Any]]:
    """Return one record for each leaf, ready for ``pandas.DataFrame``.

    Parameters
    ----------
    digits : int, default=4
        As in `to_text`; 17 gives the exact thresholds.

    Returns
    -------
    list of dict
        ``leaf`` is the id that ``apply`` gives. ``conditions`` has one text for each column on
        the path, such as ``"3 < x <= 7"``, and ``rule`` joins them. ``n_samples`` and
        ``weight`` are the leaf's row count and summed weight. ``prediction`` is a number, a
        class, or an equation with its clipping bounds. A classifier adds ``probabilities``, the
        fractions of ``weight`` by class; with several outputs both are lists.
    """
    from treecore._export.rules import to_rules

    return to_rules(_create_formatter(self, None, digits))


def _find_rate_class(self: Estimator, label: Any) -> int | None:
    return None if label is None else encode_label(self._get_model(), label).item(0)


def to_dot(
    self: Estimator, *, max_depth: int | None = None, digits: int = 4, label: Any = None
) -> str:
    """Return the tree as Graphviz source. `label` is as in `plot`, and the rest as in `to_text`."""
    from treecore._export.dot import to_dot

    return to_dot(_create_formatter(self, max_depth, digits), _find_rate_class(self, label))


def plot(
    self: Estimator,
    ax: Axes | None = None,
    *,
    max_depth: int | None = None,
    digits: int = 4,
    label: Any = None,
) -> FigureAxes:
    """Draw the tree with matplotlib and return the Axes.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional
        By default a new figure is made to fit the tree.
    max_depth : int, optional
        Truncate the tree at this depth. By default, as deep as stays readable.
    digits : int, default=4
        As in `to_text`.
    label : class, optional
        The class whose rate every node shows; by default the second of two.
    """
    check_axes(ax)
    from treecore._export.plot.tree import plot_tree

    snapshot = copy.copy(self)
    create_formatter = partial(_create_formatter, snapshot, digits=digits)
    return cast(
        FigureAxes, plot_tree(create_formatter, max_depth, _find_rate_class(snapshot, label), ax)
    )


def plot_pruning(self: Estimator, ax: Axes | None = None) -> FigureAxes:
    """Draw cross-validated loss against size, mark the chosen tree, and return the Axes.

    A tree fitted without ``ccp_alpha="cv"`` or ``"cv-1se"`` shows its training cost instead.
    """
    check_axes(ax)
    from treecore._export.plot.charts import plot_pruning

    snapshot = copy.copy(self)
    results = getattr(snapshot, "cv_results_", None)
    if results is None:
        path = pruning_path(snapshot)
        results = {"n_leaves": path.n_leaves, "cost": path.costs}
    loss_name = snapshot._get_state().results.cv_loss_name or _get_loss_name(snapshot)
    return cast(FigureAxes, plot_pruning(results, get_n_leaves(snapshot), loss_name, ax))


def plot_importances(
    self: Estimator, ax: Axes | None = None, *, top: int | None = 20
) -> FigureAxes:
    """Draw the importance of each column and return the Axes.

    These are ``oob_importances_`` if the model has them, and else ``feature_importances_``.

    Parameters
    ----------
    ax : matplotlib.axes.Axes, optional
    top : int or None, default=20
        How many of the most important columns to show.
    """
    check_axes(ax)
    check_parameter("top", top, create_union(NONE, create_integer_constraint(1)))
    from treecore._export.plot.charts import plot_importances

    label = "Rise in out-of-bag loss when the column is shuffled"
    snapshot = copy.copy(self)
    model, importances = snapshot._get_model(), getattr(snapshot, "oob_importances_", None)
    if importances is None:
        importances, label = model.importances, "Share of the fall in training cost"
    return cast(FigureAxes, plot_importances(model.schema.names, importances, label, top, ax))


def plot_oob_curve(self: Estimator, ax: Axes | None = None) -> FigureAxes:
    """Draw out-of-bag loss against the number of trees and return the Axes.

    The forest must have been fitted with ``oob_score=True``.
    """
    check_axes(ax)
    from treecore._export.plot.charts import plot_oob_curve

    losses = self._get_state().results.out_of_bag.curve
    if losses is None:
        raise ValueError("plot_oob_curve needs a forest fitted with oob_score=True.")
    return cast(FigureAxes, plot_oob_curve(losses, _get_loss_name(self), ax))
