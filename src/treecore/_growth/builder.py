"""Grow a Tree: validate what the kernels will trust, and divide the work between threads."""

import math
from functools import partial
from typing import Any

import numpy as np

from treecore._common import threads
from treecore._common.arrays import Floats, Ints
from treecore._common.dispatch import load_kernel
from treecore._common.threads import limit_thread_count
from treecore._criteria.registry import CRITERIA
from treecore._data.sparse import EncodedMatrix, SparseMatrix
from treecore._tree.tree import Tree

from .grower import Grower, Worker
from .parallel_growth import grow_subtrees, try_nodes_ahead
from .parameters import GrowthParameters
from .quantization import QuantizedMatrix
from .quantization import quantize as quantize_array
from .row_merging import grow_merged_tree
from .sparse_index import IndexedSparseMatrix
from .targets import Targets

MAX_LINEAR_INPUTS = 500
UNLIMITED_LEAF_COUNT = 2**31 - 1  # from here on, a Grower grows depth first
MIN_LOOKAHEAD_NANOSECONDS = 5e4  # of one node: a shorter search does not repay its scheduling


def quantize(
    X: EncodedMatrix, n_categories: Ints, n_threads: int = 1, *, many_trees: bool = False
) -> QuantizedMatrix:
    """Encode an array, or index a sparse matrix, for any number of trees."""
    if isinstance(X, SparseMatrix):
        return IndexedSparseMatrix(X)
    return quantize_array(X, n_categories, n_threads, many_trees=many_trees)


def acquire_worker(matrix: QuantizedMatrix, parameters: GrowthParameters) -> Worker:
    """Return an idle worker, which keeps its memory from earlier trees, or a new one."""
    try:
        return matrix.idle_workers.pop()
    except IndexError:
        if isinstance(matrix, IndexedSparseMatrix):
            return Worker(load_kernel("_split").SparseSplitter())
        # A vector has a lane for each feature, and empty lanes only cost time.
        is_narrow = (parameters.max_features or matrix.X.shape[1]) <= 4
        return Worker(load_kernel("_split", "avx2" if is_narrow else "avx512").ExactSplitter())


def create_grower(
    matrix: QuantizedMatrix,
    targets: Targets,
    parameters: GrowthParameters,
    weights: Floats | None,
    seed: int,
) -> Grower:
    """Validate the parameters against the data."""
    criterion, (n_rows, n_outputs) = CRITERIA[parameters.criterion], targets.y.shape
    if n_rows != len(matrix.X):
        raise ValueError(f"y has {n_rows} rows, but X has {len(matrix.X)}.")
    if (criterion.task == "classification") != bool(targets.n_classes):
        raise ValueError(f"criterion={criterion.name!r} is for {criterion.task} targets.")
    if n_outputs > 1 and not criterion.supports_multiple_outputs:
        raise ValueError(f"criterion={criterion.name!r} takes one output, not {n_outputs}.")
    if criterion.check_targets:
        criterion.check_targets(targets.y)
    if (signs := parameters.monotonic) is not None and (
        signs.shape != matrix.n_categories.shape
        or n_outputs > 1
        or targets.max_classes > 2
        or signs[matrix.n_categories > 0].any()
    ):
        raise ValueError("monotonic_cst needs numeric columns, one output and at most two classes.")
    resolved = _resolve_parameters(matrix, targets, parameters)
    return Grower(matrix, targets.scaled_y, targets.max_classes, weights, resolved, seed)


def check_linear_input_count(count: int) -> None:
    if count > MAX_LINEAR_INPUTS:
        raise ValueError(
            f"A linear leaf takes at most {MAX_LINEAR_INPUTS} columns. "
            "Choose some with linear_features."
        )


def _resolve_parameters(
    matrix: QuantizedMatrix, targets: Targets, parameters: GrowthParameters
) -> GrowthParameters:
    """Return the parameters as the kernels take them: columns listed, and costs scaled."""
    features = np.arange(matrix.X.shape[1], dtype=np.int32)
    name = CRITERIA[parameters.criterion].name
    changes: dict[str, Any] = {"criterion": name, "split_features": features}
    if parameters.split_features is not None:
        changes["split_features"] = np.unique(features.take(parameters.split_features))
        if not len(parameters.split_features):
            raise ValueError("split_features must name at least one column.")
    if name == "linear":
        inputs = parameters.linear_features
        changes["linear_features"] = features[
            matrix.n_categories == 0 if inputs is None else inputs
        ]
        check_linear_input_count(len(changes["linear_features"]))
    if targets.exponent:
        limit = targets.unscale_cost(parameters.min_impurity_decrease, name, -1)
        changes["min_impurity_decrease"] = float(limit)
        changes["value_bounds"] = tuple(np.ldexp(parameters.value_bounds, -targets.exponent))
    return GrowthParameters(**vars(parameters) | changes)


def grow_tree(
    matrix: QuantizedMatrix,
    targets: Targets,
    parameters: GrowthParameters,
    weights: Floats | None = None,
    *,
    seed: int = 0,
    n_threads: int = 1,
    keep_zero_gain: bool = False,
) -> Tree:
    """Grow one tree on the rows of positive weight.

    Subtrees that gain nothing are removed unless ``keep_zero_gain``.
    """
    grow = partial(_grow_on_rows, seed=seed, n_threads=n_threads, keep_zero_gain=keep_zero_gain)
    merged_tree = grow_merged_tree(matrix, targets, parameters, weights, grow)
    return merged_tree or grow(matrix, targets, parameters, weights)


def enable_node_threads(grower: Grower, parameters: GrowthParameters, n_threads: int) -> None:
    """Let workers that are registered later search a large node on several threads."""
    relative_time = CRITERIA[parameters.criterion].relative_time
    grower.set_node_threads(n_threads, int(threads.NANOSECONDS_PER_THREAD / relative_time / 2))


def _grow_on_rows(
    matrix: QuantizedMatrix,
    targets: Targets,
    parameters: GrowthParameters,
    weights: Floats | None,
    *,
    seed: int,
    n_threads: int,
    keep_zero_gain: bool,
) -> Tree:
    grower = create_grower(matrix, targets, parameters, weights, seed)
    criterion = CRITERIA[parameters.criterion]
    if n_threads > 1:
        enable_node_threads(grower, parameters, n_threads)
        depth = min(parameters.max_depth or 12, math.log2(parameters.max_leaf_nodes or 4096)) - 1
        n_threads = limit_thread_count(n_threads, depth * matrix.X.size * criterion.relative_time)
    workers = [acquire_worker(matrix, parameters) for _ in range(n_threads)]
    for worker in workers:
        grower.register_worker(worker)
    root = grower.create_root_task(workers[0])
    leaf_limit = parameters.max_leaf_nodes or UNLIMITED_LEAF_COUNT
    is_best_first = leaf_limit < UNLIMITED_LEAF_COUNT
    if n_threads > 1 and is_best_first:
        min_row_count = MIN_LOOKAHEAD_NANOSECONDS / (matrix.X.shape[1] * criterion.relative_time)
        try_nodes_ahead(grower, root, workers, leaf_limit, min_row_count)
    if n_threads == 1 or is_best_first:
        next(grower.grow_subtree(workers[0], root, 2**62), None)
    else:
        grow_subtrees(grower, root, workers, len(matrix.X) // (32 * n_threads) + 1)
    pruning = "error" if parameters.prune_by_error else "impurity"
    arrays = grower.finish_tree(None if keep_zero_gain else pruning)
    # Only now: a worker that raised must not be reused.
    matrix.idle_workers.extend(workers)

    if targets.exponent:
        arrays["value"] = np.ldexp(arrays["value"], targets.exponent)
        arrays["cost_exponent"] = criterion.scale_exponent * targets.exponent
    return assemble_tree(matrix.X.shape[1], arrays)


def assemble_tree(column_count: int, arrays: dict[str, Any]) -> Tree:
    """Build a tree from the output of `flatten_tree`, whose structure needs no validation."""
    defaults = {"linear": None, "cost_exponent": 0, "category_labels": ()}
    tree = Tree._from_valid_fields(defaults | arrays | {"n_features": column_count})
    tree._validate_and_pack(np.empty(2 * tree.node_count + len(tree.level_codes), np.uint64))
    return tree
