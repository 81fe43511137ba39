"""A model as a ``treelite.Model``.

Treelite's builder takes several calls per node. So it builds trees of one leaf, whose arrays are
then replaced under the field names of Treelite's serialization format.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.optional import import_optional
from treecore._data import Column
from treecore._data.scalars import format_label
from treecore._model.links import Link
from treecore._model.model import Model
from treecore._tree.tree import LEAF, Tree

from .scalar_trees import get_codes_by_number

NUMERICAL_TEST, CATEGORICAL_TEST = 1, 2  # a leaf's node_type is 0
LESS_OR_EQUAL = 3
MAX_CATEGORY = 2**32 - 1
IMPOSSIBLE_SCORE = -1000.0  # its exponential is 0
POSTPROCESSORS = {
    Link.LOG: "exponential",
    Link.LOGIT: "sigmoid",
    Link.SOFTMAX: "softmax",
    Link.SAMME: "softmax",
}


class Outputs(NamedTuple):
    """How Treelite combines the trees."""

    class_counts: list[int]  # per target
    class_ids: list[int]  # per tree; -1 for a vector of all classes
    base_scores: list[float]
    scale: float = 1.0  # of the nodes' outputs


def to_treelite(model: Model) -> Any:
    _check_expressible(model)
    outputs, category_values = _describe_outputs(model), _find_category_values(model)
    exported = _create_empty_model(model, outputs)
    for index, tree in enumerate(model.trees):
        values = model.get_node_outputs(index).reshape(tree.node_count, -1) * outputs.scale
        fields = _encode_nodes(tree) | _encode_values(tree, values)
        accessor = exported.get_tree_accessor(index)
        for name, array in (fields | _encode_conditions(tree, category_values)).items():
            accessor.set_field(name, array)
    return exported


def _check_expressible(model: Model) -> None:
    if model.has_linear_leaves:
        problem = "linear leaves. Refit a booster with linear_leaves=False, or use to_onnx"
    elif model.link is Link.SORT:
        problem = "the sorting of several quantiles. Fit one booster per quantile, or use to_onnx"
    elif model.cost_matrix is not None:
        problem = "cost_matrix. Refit without it and apply it to the probabilities, or use to_onnx"
    else:
        return
    raise ValueError(f"Treelite cannot express {problem}.")


def _describe_outputs(model: Model) -> Outputs:
    if (summation := model.summation) is not None:
        base_scores = summation.base_score.tolist()
        return Outputs([len(base_scores)], summation.output_indices.tolist(), base_scores)
    target_count, class_count = model.output_shape
    class_counts = list(map(len, model.classes)) if model.classes else [1] * target_count
    class_ids = [-1 if class_count > 1 else 0] * len(model.trees)
    if model.link is Link.IDENTITY:
        return Outputs(class_counts, class_ids, [0.0] * (target_count * class_count))
    # Up to a constant, the argument of SAMME's softmax is proportional to the votes.
    count = int(model.class_has_weight.sum())
    base_scores = np.where(model.class_has_weight, 0, IMPOSSIBLE_SCORE).tolist()
    scale = count / max(count - 1, 1) ** 2 / model.divisor
    return Outputs(class_counts, class_ids, base_scores, scale)


def _create_empty_model(model: Model, outputs: Outputs) -> Any:
    api = import_optional("treelite.model_builder", "treelite")
    count, leaf_shape = len(model.trees), model.trees[0].value.shape[1:]
    task = "kBinaryClf" if model.link is Link.LOGIT else "kMultiClf"
    identity = "identity_multiclass" if leaf_shape[1] > 1 else "identity"
    builder = api.ModelBuilder(
        threshold_type="float64",
        leaf_output_type="float64",
        metadata=api.Metadata(
            num_feature=len(model.schema.columns),
            task_type=task if model.is_classifier else "kRegressor",
            average_tree_output=model.link is Link.IDENTITY and model.summation is None,
            num_target=leaf_shape[0],
            num_class=outputs.class_counts,
            leaf_vector_shape=leaf_shape,
        ),
        tree_annotation=api.TreeAnnotation(
            count, [-1 if leaf_shape[0] > 1 else 0] * count, outputs.class_ids
        ),
        postprocessor=api.PostProcessorFunc(POSTPROCESSORS.get(model.link, identity)),
        base_scores=outputs.base_scores,
        attributes=_create_attributes(model),
    )
    leaf_size = leaf_shape[0] * leaf_shape[1]
    for _ in range(count):
        builder.start_tree()
        builder.start_node(0)
        builder.leaf([0.0] * leaf_size if leaf_size > 1 else 0.0)
        builder.end_node()
        builder.end_tree()
    return builder.commit()


def _create_attributes(model: Model) -> dict[str, Any]:
    """What a caller needs to encode a table and to decode the classes."""
    columns = model.schema.columns
    return {
        "feature_names": model.schema.names,
        "categories": {c.name: c.categories for c in columns if c.categories and not _is_number(c)},
        "time_origins": {c.name: c.origin for c in columns if c.kind in ("datetime", "duration")},
        "classes": [list(map(format_label, labels)) for labels in model.classes or ()],
    }


def _is_number(column: Column) -> bool:
    """Whether the column has categories that a numeric array contains as themselves."""
    return bool(column.categories) and column.source_type in ("number", "boolean")


def _find_category_values(model: Model) -> dict[int, NDArray[np.uint32]]:
    """Return the number of each category, for the columns whose categories are numbers."""
    category_values = {}
    for index, column in enumerate(model.schema.columns):
        if not _is_number(column):
            continue
        numbers = {code: number for number, code in get_codes_by_number(column).items()}
        values = np.array([numbers.get(code, -1) for code in range(len(column.categories))])
        if (is_invalid := (values < 0) | (values > MAX_CATEGORY) | (values % 1 != 0)).any():
            raise ValueError(
                f"Treelite cannot express the category {column.categories[is_invalid.argmax()]} "
                f"of {column.name!r}: its categories are integers from 0 to {MAX_CATEGORY}. "
                "Recode the column and refit."
            )
        category_values[index] = values.astype(np.uint32)
    return category_values


def _encode_nodes(tree: Tree) -> dict[str, NDArray[Any]]:
    is_present = np.ones(tree.node_count, np.uint8)
    return {
        "num_nodes": np.array([tree.node_count], np.int32),
        "cleft": tree.children_left,
        "cright": tree.children_right,
        "split_index": np.maximum(tree.feature, -1),
        "default_left": tree.missing_go_to_left,
        "data_count": tree.n_node_samples.astype(np.uint64),
        "data_count_present": is_present,
        "sum_hess": tree.weighted_n_node_samples,
        "sum_hess_present": is_present,
        "impurity": tree.in_own_units(tree.impurity),
    }


def _encode_values(tree: Tree, values: Floats) -> dict[str, NDArray[Any]]:
    has_vector = (tree.children_left == LEAF) & (values.shape[1] > 1)
    sizes = has_vector.astype(np.uint64) * np.uint64(values.shape[1])
    ends = sizes.cumsum()
    return {
        "leaf_value": values[:, 0] * (values.shape[1] == 1),
        "leaf_vector": values[has_vector].ravel(),
        "leaf_vector_begin": ends - sizes,
        "leaf_vector_end": ends,
    }


def _encode_conditions(
    tree: Tree, category_values: dict[int, NDArray[np.uint32]]
) -> dict[str, NDArray[Any]]:
    """A category split lists the categories on the side opposite to missing values.

    So an unseen category goes with the missing values, as in `predict`.
    """
    is_categorical = np.isnan(tree.threshold)
    nodes = np.arange(len(tree.level_offsets) - 1).repeat(np.diff(tree.level_offsets))
    codes, goes_left = tree.level_codes.astype(np.uint32), tree.level_goes_left != 0
    parts = [(nodes, codes, goes_left)]
    for feature, values in category_values.items():
        is_listed = tree.feature[nodes] == feature
        codes[is_listed] = values[codes[is_listed]]
        # An ordered category's threshold is on its index, which the input does not contain.
        ordered = np.flatnonzero((tree.feature == feature) & ~is_categorical)
        is_left = np.arange(len(values)) <= tree.threshold[ordered, None]
        parts.append((ordered.repeat(len(values)), np.tile(values, len(ordered)), is_left.ravel()))
        is_categorical[ordered] = True
    nodes, codes, goes_left = map(np.concatenate, zip(*parts, strict=True))
    is_listed = goes_left != tree.missing_go_to_left[nodes]
    nodes, codes = nodes[is_listed], codes[is_listed]
    offsets = np.append(0, np.bincount(nodes, minlength=tree.node_count).cumsum()).astype(np.uint64)
    is_numerical = (tree.children_left != LEAF) & ~is_categorical
    node_types = NUMERICAL_TEST * is_numerical + CATEGORICAL_TEST * is_categorical
    return {
        "has_categorical_split": np.array([is_categorical.any()], np.uint8),
        "node_type": node_types.astype(np.int8),
        "cmp": (LESS_OR_EQUAL * is_numerical).astype(np.int8),
        "threshold": np.where(is_numerical, tree.threshold, 0),
        "category_list": codes[np.lexsort((codes, nodes))],
        "category_list_right_child": tree.missing_go_to_left * is_categorical,
        "category_list_begin": offsets[:-1],
        "category_list_end": offsets[1:],
    }
