"""The methods that fit, inspect and prune a single tree."""

import copy
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._data.alignment import check_alignment
from treecore._estimators.base import Estimator
from treecore._estimators.parameters import resolve_feature_count
from treecore._estimators.state import FittedState
from treecore._estimators.tree_trainer import PruningResults, collapse_tree, get_pruning_loss_name
from treecore._pruning.cost_complexity import (
    PruningPath,
    WeakestLinks,
    validate_alpha,
)
from treecore._pruning.reduced_error import find_min_loss_leaves
from treecore._pruning.validation_set import ValidationSet
from treecore._tree.tree import LEAF, Tree


def fit[E: Estimator](self: E, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> E:
    """Grow and prune the tree. If this fails or is interrupted, the estimator is unchanged.

    Parameters
    ----------
    X : dataframe or array-like of shape (n_rows, n_features)
        Numbers, booleans, text, categories, dates and durations, with any missing values.
    y : array-like of shape (n_rows,) or (n_rows, n_outputs)
    sample_weight : array-like of shape (n_rows,), optional
        A row of weight zero is dropped.
    groups : array-like of shape (n_rows,), optional
        Passed to the splitter in ``cv``.
    """
    return self._fit(X, y, sample_weight, groups)


def get_max_features(self: Any) -> int:
    """The number of features that ``max_features`` stands for."""
    n_features = self.n_features_in_
    return resolve_feature_count(self.max_features, n_features) or n_features


def cost_complexity_pruning_path(
    self: Estimator, X: Any, y: Any, sample_weight: Any = None
) -> PruningPath:
    """Return the ``pruning_path`` of an unpruned fit, without changing this estimator."""
    unpruned = copy.copy(self).set_params(ccp_alpha=0.0)
    return pruning_path(unpruned.fit(X, y, sample_weight))


def get_tree(self: Estimator) -> Tree:
    """The fitted tree: read-only arrays, and ``tree_.root`` to traverse it by node."""
    state = self._get_state()
    tree = state.model.get_labelled_tree()
    # The copy is new, so filling its cached property makes Node.cost follow ccp_risk.
    costs = tree.__dict__["costs"] = _get_tree(state).in_own_units(_get_costs(state)).view()
    costs.setflags(write=False)
    return tree


def get_depth(self: Estimator) -> int:
    """Return the depth of the deepest leaf; a single leaf has 0."""
    return _get_tree(self._get_state()).max_depth


def get_n_leaves(self: Estimator) -> int:
    """Return the number of leaves."""
    return _get_tree(self._get_state()).n_leaves


def rows(self: Estimator, node_id: int, X: Any) -> Indices:
    """Return the indices of the rows of ``X`` that reach a node.

    Parameters
    ----------
    node_id : int
        A ``Node.id``, or a result of ``apply``.
    X : table
        Any rows; the model keeps none of its own.
    """
    model = self._get_model()
    tree = model.trees[0]
    node = _check_node(tree, node_id)
    leaves = self._find_leaves(model, X)[:, 0]
    return np.flatnonzero((leaves >= node) & (leaves < int(tree.subtree_ends[node])))


def get_ccp_alpha(self: Estimator) -> float:
    """The alpha at which the tree was pruned, whether given or chosen."""
    return self._get_state().results.ccp_alpha


def get_cv_results(self: Estimator) -> dict[str, NDArray[Any]]:
    """One entry per subtree that cross-validation compared, ready for ``pandas.DataFrame``.

    The keys are ``ccp_alpha``, ``n_leaves``, ``cost`` (on the training rows), ``cv_loss``
    and ``cv_std_error``.
    """
    results = self._get_state().results
    if results.cv_results is None:
        raise AttributeError('cv_results_ needs a fit with ccp_alpha="cv" or "cv-1se".')
    return {name: column.copy() for name, column in results.cv_results.items()}


def cost(self: Estimator, alpha: float = 0.0) -> float:
    """Return the summed cost of the leaves, plus ``alpha`` for each leaf."""
    state = self._get_state()
    tree = _get_tree(state)
    total = tree.in_own_units(_get_costs(state)[tree.children_left == LEAF].sum())
    return float(total) + validate_alpha(alpha, "alpha") * tree.n_leaves


def pruning_path(self: Estimator) -> PruningPath:
    """Return the weakest-link sequence of the fitted tree.

    Returns
    -------
    PruningPath
        The arrays ``ccp_alphas`` (strictly increasing from 0), ``costs`` and ``n_leaves``.
    """
    return _find_weakest_links(self._get_state()).path()


def prune[E: Estimator](self: E, alpha: float) -> E:
    """Return a new estimator with the smallest subtree of least ``cost(alpha)``.

    Parameters
    ----------
    alpha : float
        At least ``ccp_alpha_``. It becomes the new estimator's ``ccp_alpha``.
    """
    alpha = validate_alpha(alpha, "alpha")
    state = self._get_state()
    if alpha < (fitted_alpha := state.results.ccp_alpha):
        raise ValueError(
            f"alpha={alpha!r} is below ccp_alpha_={fitted_alpha!r}, at which this tree "
            "was already pruned. Fit again with the smaller ccp_alpha."
        )
    links = _find_weakest_links(state)
    pruned = _copy_with_leaves(self, state, links.find_leaves(alpha), ccp_alpha=alpha)
    vars(pruned)["ccp_alpha"] = alpha
    return pruned


def prune_on[E: Estimator](self: E, X: Any, y: Any, sample_weight: Any = None) -> E:
    """Return a new estimator with the smallest subtree of least loss on held-out rows.

    Any subtree may become a leaf, which predicts from its own training rows. A subtree that
    none of the given rows reaches becomes one. A classifier's loss here is the Brier score, or
    ``loss`` with ``ccp_risk="error"``.

    Parameters
    ----------
    X, y, sample_weight
        As for ``fit``, but rows that the tree was not fitted on.
    """
    state = self._get_state()
    check_alignment(X=X, y=y, sample_weight=sample_weight)
    matrix = self._encode_table(state.model, X)
    targets, weights = self._encode_validation_targets(state, y, matrix.shape[0], sample_weight)
    loss_name = get_pruning_loss_name(self)
    loss = self._create_node_loss(loss_name, matrix, targets, state.model.cost_matrix)
    validation_set = ValidationSet.from_weights(matrix, weights, loss)
    return _copy_with_leaves(self, state, find_min_loss_leaves(_get_tree(state), validation_set))


def collapse[E: Estimator](self: E, node_id: int) -> E:
    """Return a new estimator in which one node is a leaf, with its training value.

    Nodes after the removed subtree get lower ids.
    """
    state = self._get_state()
    tree = _get_tree(state)
    return _copy_with_leaves(self, state, np.arange(tree.node_count) == _check_node(tree, node_id))


def _copy_with_leaves[E: Estimator](
    estimator: E,
    state: FittedState[PruningResults],
    as_leaf: NDArray[np.bool_],
    ccp_alpha: float | None = None,
) -> E:
    """Return a copy in which the marked nodes are leaves, without ``cv_results_``."""
    if ccp_alpha is None:
        ccp_alpha = state.results.ccp_alpha
    results = PruningResults(ccp_alpha, state.results.node_errors)
    tree, results = collapse_tree(_get_tree(state), results, as_leaf)
    duplicate = copy.copy(estimator)
    duplicate._state = replace(state, model=replace(state.model, trees=(tree,)), results=results)
    return duplicate


def _get_tree(state: FittedState[PruningResults]) -> Tree:
    return state.model.trees[0]


def _get_costs(state: FittedState[PruningResults]) -> Floats:
    """Each node's cost as a leaf, by the ``ccp_risk`` of the fit."""
    errors = getattr(state.results, "node_errors", None)  # a stump has no pruning results
    return _get_tree(state).costs if errors is None else errors


def _find_weakest_links(state: FittedState[PruningResults]) -> WeakestLinks:
    return WeakestLinks.from_costs(_get_tree(state), _get_costs(state))


def _check_node(tree: Tree, node_id: Any) -> int:
    if isinstance(node_id, bool) or not isinstance(node_id, Integral):
        raise TypeError(f"node_id must be an integer, such as a Node's id, not {node_id!r}.")
    if not 0 <= int(node_id) < tree.node_count:
        raise ValueError(f"node_id must be from 0 to {tree.node_count - 1}, not {node_id}.")
    return int(node_id)
