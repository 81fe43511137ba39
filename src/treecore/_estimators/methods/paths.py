"""The methods that locate rows in the trees: ``apply`` and ``decision_path``."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._estimators.base import Estimator
from treecore._tree.tree import build_path_indicator


def apply(self: Estimator, X: Any) -> NDArray[np.intp]:
    """Return the id of the leaf that each row reaches."""
    return self._find_leaves(self._get_model(), X)[:, 0]


def decision_path(self: Estimator, X: Any) -> Any:
    """Return a SciPy CSR matrix of rows by nodes, with 1 where the row passes the node."""
    model = self._get_model()
    return build_path_indicator(model.trees, self._find_leaves(model, X))


def apply_ensemble(self: Estimator, X: Any) -> NDArray[np.intp]:
    """Return the id of each row's leaf in each tree, of shape (n_rows, n_trees)."""
    return self._find_leaves(self._get_model(), X)


def decision_path_ensemble(self: Estimator, X: Any) -> tuple[Any, NDArray[np.intp]]:
    """Return the nodes that each row passes.

    Returns
    -------
    indicator : SciPy CSR matrix of shape (n_rows, n_nodes of all trees)
    n_nodes_ptr : ndarray of shape (n_trees + 1,)
        Tree ``i`` has the columns ``n_nodes_ptr[i]:n_nodes_ptr[i + 1]``.
    """
    model = self._get_model()
    offsets = np.cumsum([0, *(tree.node_count for tree in model.trees)])
    return build_path_indicator(model.trees, self._find_leaves(model, X)), offsets
