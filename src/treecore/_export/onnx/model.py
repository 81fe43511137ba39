"""A model as an ONNX graph: the sums of its trees, then its link and its decision."""

from functools import partial, reduce
from itertools import batched
from typing import Any, assert_never

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._export.leaf_equations import pack_leaf_equations
from treecore._export.scalar_trees import (
    build_output_trees,
    build_scalar_tree,
    compute_samme_scale,
    group_trees_by_output,
)
from treecore._model.links import Link
from treecore._model.model import Model
from treecore._tree.tree import LEAF, Tree

from .columns import Matrix, create_graph
from .ensemble import add_tree_ensemble
from .graph import Graph, get_element_type

# An intermediate tensor has a value for each row, tree of a batch, and term of an equation.
EQUATION_BATCH_SIZE = 16


def to_onnx(model: Model) -> Any:
    """The ``onnx.ModelProto`` that equals the model's prediction."""
    graph, matrix = create_graph(model)
    if model.has_linear_leaves:
        sums = [_add_mixed_sum(graph, matrix, trees) for trees in group_trees_by_output(model)]
        outputs = graph.add("Concat", *sums, axis=1)
    else:
        outputs = add_tree_ensemble(graph, matrix, build_output_trees(model))
    if model.summation is not None:
        outputs = graph.add("Add", outputs, model.summation.base_score)
    if model.divisor != 1:
        outputs = graph.add("Div", outputs, float(model.divisor))
    predictions = _add_inverse_link(graph, outputs, model)
    if model.classes is not None:
        _add_class_outputs(graph, outputs, predictions, model)
    elif (count := model.output_shape[0]) == 1:
        graph.add_output("prediction", graph.add("Squeeze", predictions, [1]), np.float64, [])
    else:
        graph.add_output("prediction", predictions, np.float64, [count])
    return graph.finish()


def _add_inverse_link(graph: Graph, outputs: str, model: Model) -> str:
    match model.link:
        case Link.IDENTITY:
            return outputs
        case Link.LOG:
            return graph.add("Exp", outputs)
        case Link.SORT:
            count = [model.output_shape[0]]
            return graph.add("TopK", outputs, count, axis=1, largest=0, output_count=2)
        case Link.LOGIT:
            logits = graph.add("Mul", outputs, [0.0, 1.0])
        case Link.SOFTMAX:
            logits = outputs
        case Link.SAMME:
            logits = graph.add("Mul", outputs, compute_samme_scale(model))
            logits = graph.add("Add", logits, np.where(model.class_has_weight, 0.0, -np.inf))
        case _:
            assert_never(model.link)
    return graph.add("Softmax", logits, axis=1)


def _add_class_outputs(graph: Graph, outputs: str, predictions: str, model: Model) -> None:
    width, classes = model.output_shape[1], model.classes or ()
    for index, labels in enumerate(map(_convert_labels, classes)):
        suffix = f"_{index}" if len(classes) > 1 else ""
        start = index * width
        probabilities = graph.add("Slice", predictions, [start], [start + len(labels)], [1])
        if model.cost_matrix is not None:
            costs = _add_expected_costs(graph, probabilities, model.cost_matrix)
            codes = graph.add("ArgMin", costs, axis=1, keepdims=0)
        else:
            scores = outputs if model.link is Link.SAMME else probabilities
            codes = graph.add("ArgMax", scores, axis=1, keepdims=0)
        graph.add_output(
            f"prediction{suffix}", graph.add("Gather", labels, codes), labels.dtype, []
        )
        graph.add_output(f"probabilities{suffix}", probabilities, np.float64, [len(labels)])


def _add_expected_costs(graph: Graph, probabilities: str, cost_matrix: Floats) -> str:
    """Add the terms in the order of `compute_expected_costs`, so that ties are equal."""
    terms = (
        graph.add("Mul", graph.add("Gather", probabilities, [actual], axis=1), costs)
        for actual, costs in enumerate(cost_matrix)
    )
    return reduce(partial(graph.add, "Add"), terms)


def _convert_labels(labels: NDArray[Any]) -> NDArray[Any]:
    """Numbers and booleans keep their type; anything else becomes text."""
    if labels.dtype == object and not isinstance(labels[0], str):
        labels = np.array(labels.tolist())
    if labels.dtype.kind in "biuf":
        return labels
    try:
        texts = [label.decode() if isinstance(label, bytes) else str(label) for label in labels]
    except UnicodeDecodeError as error:
        raise ValueError(
            f"ONNX strings are UTF-8, but the class {error.object!r} is not. Decode y and refit."
        ) from None
    return np.array(texts, object)


def _add_mixed_sum(graph: Graph, matrix: Matrix, trees: list[Tree]) -> str:
    """The sum of scalar trees, of which some have linear leaves, shaped (n_rows, 1)."""
    linear_trees = (tree for tree in trees if tree.linear is not None)
    batches = batched(linear_trees, EQUATION_BATCH_SIZE, strict=False)
    sums = [_add_equations(graph, matrix, batch) for batch in batches]
    if terms := [build_scalar_tree(t, t.value.ravel()) for t in trees if t.linear is None]:
        sums.append(add_tree_ensemble(graph, matrix, [terms]))
    return reduce(partial(graph.add, "Add"), sums)


def _add_equations(graph: Graph, matrix: Matrix, trees: tuple[Tree, ...]) -> str:
    """Add the nodes that find each row's leaves, and evaluate and sum their equations."""
    equations = pack_leaf_equations(trees)
    offsets = np.cumsum([-1.0, *(tree.n_leaves for tree in trees)])
    terms = [
        [build_scalar_tree(tree, np.cumsum(tree.children_left == LEAF) + offset)]
        for tree, offset in zip(trees, offsets, strict=False)
    ]
    leaves = graph.add(
        "Cast", add_tree_ensemble(graph, matrix, terms), to=get_element_type(np.int64)
    )

    def gather_by_leaf(array: NDArray[Any]) -> str:
        return graph.add("Gather", array, leaves)

    def clip(value: str, low: NDArray[Any], high: NDArray[Any]) -> str:
        return graph.add("Min", graph.add("Max", value, gather_by_leaf(low)), gather_by_leaf(high))

    total = gather_by_leaf(equations.value)
    if term_count := equations.coef.shape[1]:
        columns = np.where(equations.coef != 0, matrix.indices[equations.features], 0)
        x = graph.add(
            "GatherElements", matrix.value, graph.add("Flatten", gather_by_leaf(columns)), axis=1
        )
        x = graph.add("Reshape", x, [0, len(trees), term_count])
        shift = graph.add(
            "Sub", clip(x, equations.low, equations.high), gather_by_leaf(equations.center)
        )
        shift = graph.add("Where", graph.add("IsNaN", x), 0.0, shift)
        parts = graph.add("Mul", gather_by_leaf(equations.coef), shift)
        total = graph.add("Add", total, graph.add("ReduceSum", parts, [2], keepdims=0))
    return graph.add("ReduceSum", clip(total, *equations.output_range.T), [1])
