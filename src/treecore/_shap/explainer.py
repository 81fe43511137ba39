"""Shapley values of a fitted model's outputs. Divides the rows among calls of ``kernels.pyx``."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from treecore._common.arrays import Floats
from treecore._common.dispatch import load_kernel
from treecore._common.threads import limit_thread_count, run_tasks, split_row_blocks
from treecore._data.sparse import EncodedMatrix, SparseMatrix, densify_matrix
from treecore._model.model import Model
from treecore._tree.tree import LEAF

# The rows, and the background rows, of one interventional traversal.
MAX_BLOCK_ROWS = 1024
# The limits of a traversal's memory: for the lists of rows, and for the values of a block.
MAX_ROW_INDICES = 2**25
MAX_BLOCK_VALUES = 2**23

_kernel = load_kernel("_shap.kernels")
_explainers: WeakKeyDictionary[Model, Any] = WeakKeyDictionary()
_expected_values: WeakKeyDictionary[Model, Floats] = WeakKeyDictionary()


@lru_cache(maxsize=64)
def _compute_quadrature(n_points: int) -> Floats:
    """Gauss-Legendre points on [0, 1], followed by their weights."""
    points, weights = np.polynomial.legendre.leggauss(n_points)
    return np.concatenate([points + 1, weights]) / 2


def _get_explained_shape(model: Model) -> tuple[int, ...]:
    """Return the shape of one row's explained outputs."""
    return model.output_shape if model.summation is None else (len(model.summation.base_score), 1)


def _select_outputs(model: Model) -> slice:
    """Two probabilities sum to 1, so the first class's values are minus the second's."""
    return slice(int(_get_explained_shape(model) == (1, 2)), None)


def _get_first_outputs(model: Model) -> list[int]:
    """Return, for each tree, the first of the explained outputs that it adds to."""
    summation = model.summation
    return [0] * len(model.trees) if summation is None else summation.output_indices.tolist()


def _get_explainer(model: Model) -> Any:
    if (explainer := _explainers.get(model)) is None:
        computed = _select_outputs(model)
        outputs = [
            model.get_node_outputs(i).reshape(tree.node_count, -1)[:, computed]
            for i, tree in enumerate(model.trees)
        ]
        n_outputs = math.prod(_get_explained_shape(model)) - computed.start
        explainer = _explainers[model] = _kernel.Explainer(
            model.trees, outputs, _get_first_outputs(model), n_outputs, _compute_quadrature
        )
    return explainer


def _collect_outputs(model: Model, shape: tuple[int, ...], fill: Callable[[Floats], Any]) -> Floats:
    """Return an array of `shape` and then the explained outputs; `fill` writes those computed."""
    output_shape, computed = _get_explained_shape(model), _select_outputs(model)
    values = np.zeros((*shape, math.prod(output_shape)))
    fill(values[..., computed])
    if computed.start:
        np.subtract(0, values[..., 1], out=values[..., 0])
    return values.reshape(*shape, *output_shape)


def _explain_blocks(
    model: Model, X: EncodedMatrix, n_threads: int, out: Floats, has_interactions: bool
) -> None:
    explainer, size = _get_explainer(model), _kernel.BLOCK_ROWS

    def explain(blocks: slice) -> None:
        if isinstance(X, SparseMatrix) and blocks.stop - blocks.start > 1:
            for block in range(blocks.start, blocks.stop):
                explain(slice(block, block + 1))
            return
        rows = slice(blocks.start * size, blocks.stop * size)
        arrays = (np.empty_like(out[rows, 0]), out[rows]) if has_interactions else (out[rows],)
        explainer.explain(densify_matrix(X[rows]), model.divisor, *arrays)

    if 0 < X.shape[0] <= size:
        return explain(slice(0, 1))
    n_points, n_terms = explainer.size["max_points"], explainer.size["max_terms"]
    node_cost = (n_points + 2) * (1 + n_terms / 4) * (1 + has_interactions * n_points / 2)
    nanoseconds = size * (explainer.n_nodes * node_cost + out[:1].size)
    run_tasks(explain, split_row_blocks(-(-X.shape[0] // size), n_threads, nanoseconds), n_threads)


def compute_shapley_values(model: Model, X: EncodedMatrix, n_threads: int = 1) -> Floats:
    """The path-dependent values, shaped (n_rows, n_columns, n_outputs, n_classes or 1)."""
    return _collect_outputs(
        model, X.shape, lambda out: _explain_blocks(model, X, n_threads, out, False)
    )


def compute_interaction_values(model: Model, X: EncodedMatrix, n_threads: int = 1) -> Floats:
    """As `compute_shapley_values`, with a second axis of columns."""
    return _collect_outputs(
        model, (*X.shape, X.shape[1]), lambda out: _explain_blocks(model, X, n_threads, out, True)
    )


def compute_interventional_values(
    model: Model, X: EncodedMatrix, background: EncodedMatrix, n_threads: int = 1
) -> Floats:
    """As `compute_shapley_values`, where an unknown column is that of each `background` row."""
    explainer, n_rows, n_background = _get_explainer(model), X.shape[0], background.shape[0]
    # The order of additions depends on this size, so it must follow from the model alone.
    max_size = min(
        MAX_BLOCK_ROWS,
        math.isqrt(MAX_ROW_INDICES // explainer.size["max_path_length"]) or 1,
        MAX_BLOCK_VALUES // X.shape[1] or 1,
    )
    n_threads = limit_thread_count(n_threads, 4 * n_rows * explainer.n_nodes)
    size = min(max_size, -(-n_rows // n_threads)) or 1

    def explain(first: int, out: Floats) -> None:
        rows, total = densify_matrix(X[first : first + size]), out[first : first + size]
        for start in range(0, n_background, max_size):
            part = np.empty_like(total) if start else total
            others = densify_matrix(background[start : start + max_size])
            explainer.intervene(rows, others, model.divisor * n_background, part)
            if start:
                total += part

    return _collect_outputs(
        model,
        X.shape,
        lambda out: run_tasks(lambda first: explain(first, out), range(0, n_rows, size), n_threads),
    )


def compute_expected_value(model: Model) -> Floats:
    """The output when no column is known, shaped (n_outputs, n_classes or 1)."""
    if (total := _expected_values.get(model)) is None:
        total = np.zeros(_get_explained_shape(model))
        if model.summation is not None:
            total[:, 0] = model.summation.base_score
        for i, (tree, first) in enumerate(zip(model.trees, _get_first_outputs(model), strict=True)):
            # A root's own value is unsuitable: it may be a median, a vote or clipped to bounds.
            leaves = tree.children_left == LEAF
            fractions = tree.weighted_n_node_samples[leaves] / tree.weighted_n_node_samples[0]
            outputs = model.get_node_outputs(i)[leaves]
            if tree.linear is not None:
                outputs = outputs.clip(*tree.linear.output_range[leaves].T[:, :, None, None])
            total[first : first + tree.n_outputs] += np.einsum("n,nok->ok", fractions, outputs)
        _expected_values[model] = total
    return total / model.divisor


def compute_background_mean(model: Model, background: EncodedMatrix, n_threads: int = 1) -> Floats:
    """The base of the interventional values, shaped as that of `compute_expected_value`."""
    if model.summation is not None:
        return model.predict_raw(background, n_threads).mean(axis=0)[:, None]
    rows = densify_matrix(background) if model.has_linear_leaves else background
    return model.predict(rows, n_threads).mean(axis=0)
