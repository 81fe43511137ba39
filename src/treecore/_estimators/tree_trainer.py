"""Grow one tree, and prune it as ``ccp_alpha`` specifies."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._common.progress import track_progress
from treecore._common.threads import limit_thread_count
from treecore._criteria.losses import compute_row_losses, create_brier_loss
from treecore._data.dataset import Dataset
from treecore._data.sparse import EncodedMatrix
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array, omit_none
from treecore._pruning.cost_complexity import (
    WeakestLinks,
    compute_error_costs,
    validate_alpha,
)
from treecore._pruning.cross_validation import (
    choose_alpha,
    cross_validate,
    make_folds,
    validate_cv_results,
)
from treecore._pruning.validation_set import NodeLoss, ValidationSet
from treecore._tree.decisions import compute_decision_losses, select_classes
from treecore._tree.tree import Tree

from .parameters import draw_seeds

# ``grow(weights, n_threads)``. Folds call it concurrently.
type GrowFunction = Callable[[Floats | None, int], Tree]


@dataclass(frozen=True, slots=True, eq=False)
class PruningResults:
    """How a single tree was pruned. The fields are keys of a model file's ``extras``.

    `node_errors` replaces the tree's costs if ``ccp_risk="error"``. `cv_loss_name` is None if
    `cv_results` contains the estimator's own loss.
    """

    ccp_alpha: float = 0.0
    node_errors: Floats | None = None
    cv_results: dict[str, NDArray[Any]] | None = None
    cv_loss_name: str | None = None

    def encode(self) -> StoredResults:
        return omit_none(**{name: getattr(self, name) for name in self.__match_args__})

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        results = cls(**{name: stored[name] for name in cls.__match_args__ if name in stored})
        validate_alpha(stored["ccp_alpha"], "ccp_alpha")
        if results.node_errors is not None:
            shape = (model.trees[0].node_count,)
            check_array("node_errors", results.node_errors, np.float64, shape)
            if not np.isfinite(results.node_errors).all():
                raise ValueError("node_errors has an entry that is not finite")
        if results.cv_results is not None:
            validate_cv_results(results.cv_results)
        if results.cv_loss_name not in (None, "brier"):
            raise ValueError(f"cv_loss_name is {results.cv_loss_name!r:.100}; expected 'brier'")
        return results


_UNPRUNED = PruningResults()


def train_tree(
    estimator: Any, dataset: Dataset, grow: GrowFunction, n_threads: int
) -> tuple[Model, PruningResults]:
    """Train with the `estimator`'s ``ccp_alpha``, ``ccp_risk`` and ``cv``."""
    if estimator.ccp_alpha == 0 and not _prunes_by_error(estimator):
        tree, results = grow(dataset.weights, n_threads), _UNPRUNED
    else:
        tree, results = _grow_and_prune(estimator, dataset, grow, n_threads)
    return Model(dataset.schema, (tree,), dataset.classes), results


def _grow_and_prune(
    estimator: Any, dataset: Dataset, grow: GrowFunction, n_threads: int
) -> tuple[Tree, PruningResults]:
    X, y, weights = dataset.X, dataset.y, dataset.weights
    by_error, loss_name = _prunes_by_error(estimator), get_pruning_loss_name(estimator)
    loss = estimator._create_node_loss(loss_name, X, y, dataset.cost_matrix)

    def grow_links(weights: Floats | None, n_threads: int = 1) -> WeakestLinks:
        tree = grow(weights, n_threads)
        if by_error and getattr(estimator, "monotonic_cst", None) is not None:
            # Probabilities that were clipped to monotonic bounds do not give the error rate.
            return WeakestLinks.from_costs(
                tree, ValidationSet.from_weights(X, weights, loss).costs(tree)
            )
        costs = compute_error_costs(tree, dataset.cost_matrix) if by_error else tree.costs
        return WeakestLinks.from_costs(tree, costs)

    if isinstance(estimator.ccp_alpha, str):
        cv, random_state = estimator.cv, estimator.random_state
        validation_set = ValidationSet.from_weights(X, weights, loss)
        seed = 0 if random_state is None else draw_seeds(random_state, 2)[1]
        folds = make_folds(cv, validation_set, y, dataset.groups, seed)
        links = grow_links(weights, n_threads)
        n_threads = limit_thread_count(n_threads, nanoseconds=250 * X.size)
        fold_count = cv if isinstance(cv, int) else None
        with track_progress(estimator.verbose, "fold", fold_count) as advance:
            scores = cross_validate(links, grow_links, folds, validation_set, n_threads, advance)
        results = PruningResults(
            choose_alpha(scores, estimator.ccp_alpha),
            cv_results=scores,
            cv_loss_name=loss_name if loss_name == "brier" else None,
        )
    else:
        links, results = grow_links(weights, n_threads), PruningResults(float(estimator.ccp_alpha))
    if by_error:
        results = replace(results, node_errors=links.costs)
    return collapse_tree(links.tree, results, links.find_leaves(results.ccp_alpha))


def collapse_tree(
    tree: Tree, results: PruningResults, as_leaf: NDArray[np.bool_]
) -> tuple[Tree, PruningResults]:
    """Turn the nodes marked in `as_leaf` into leaves, in both `tree` and `results`."""
    if results.node_errors is not None:
        results = replace(results, node_errors=results.node_errors[tree.survivors(as_leaf)])
    return tree.collapsed(as_leaf), results


def _prunes_by_error(estimator: Any) -> bool:
    is_zero_one = getattr(estimator, "criterion", None) == "zero_one"
    return is_zero_one or getattr(estimator, "ccp_risk", None) == "error"


def get_pruning_loss_name(estimator: Any) -> str:
    """Return the loss that compares subtrees on held-out rows."""
    # The 0-1 loss ignores a split that leaves a rare class in the minority on both sides.
    if estimator._is_classifier and not _prunes_by_error(estimator):
        return "brier"
    return estimator._get_loss_name()


def create_node_loss(
    name: str, X: EncodedMatrix, y: NDArray[Any], cost_matrix: Floats | None = None
) -> NodeLoss:
    """Return the loss `name` for encoded rows, at any node of a tree and in its units."""

    def bind_tree(tree: Tree) -> Callable[[Indices, Indices], Floats]:
        if name == "zero_one":  # one decision per node, rather than per row and node
            labels = select_classes(tree.value, cost_matrix).astype(y.dtype)
            return lambda nodes, rows: compute_decision_losses(
                y.take(rows, 0), labels.take(nodes, 0), cost_matrix
            )
        if name == "brier":
            brier_loss = create_brier_loss(tree.value)
            return lambda nodes, rows: brier_loss(nodes, y.take(rows, 0))

        def compute_losses(nodes: Indices, rows: Indices) -> Floats:
            outputs = tree.predict_at(nodes, X if tree.linear is None else X[rows])
            return compute_row_losses(name, y.take(rows, 0), outputs, tree.cost_exponent)

        return compute_losses

    return bind_tree
