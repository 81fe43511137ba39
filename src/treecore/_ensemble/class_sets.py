"""Convert training data and trees between sets of classes.

Trees are grown on the classes of positive weight and then expanded to ``classes_``, which also
contains the classes of weight zero and those of earlier warm-start batches.
"""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Ints
from treecore._data.dataset import Dataset
from treecore._model.model import Model
from treecore._tree.tree import Tree

Classes = tuple[NDArray[Any], ...]


def find_class_indices(labels: NDArray[Any], classes: NDArray[Any]) -> Ints:
    """Return the index of each of `labels` in `classes`, or -1 where it is absent."""
    indices = {label: index for index, label in enumerate(classes)}
    return np.array([indices.get(label, -1) for label in labels], np.int32)


def recode_labels(codes: Ints, source: Classes, target: Classes) -> Ints:
    """Convert indices in `source` to indices in `target`. An absent class gets index 0."""
    recoded = np.empty_like(codes)
    for output, pair in enumerate(zip(source, target, strict=True)):
        recoded[:, output] = find_class_indices(*pair).clip(0).take(codes[:, output])
    return recoded


def merge_classes(previous: Classes, current: Classes) -> Classes:
    """Return the sorted union of each output's classes."""
    return tuple(_merge_labels(*pair) for pair in zip(previous, current, strict=True))


def _merge_labels(previous: NDArray[Any], current: NDArray[Any]) -> NDArray[Any]:
    added = current[find_class_indices(current, previous) < 0]
    if not len(added):
        return previous
    kinds = {previous.dtype.kind, added.dtype.kind}
    # NumPy would promote numbers beside text to text.
    dtype = None if len(kinds) == 1 or kinds <= set("biuf") else object
    try:
        return np.sort(np.concatenate([previous, added], dtype=dtype))
    except TypeError:
        raise ValueError(
            f"warm_start cannot sort the labels {added.tolist()!r:.100} of y with the earlier "
            f"classes {previous.tolist()!r:.100}. Use one type of label, or set warm_start=False."
        ) from None


def drop_unweighted_classes(dataset: Dataset) -> Dataset:
    """Return `dataset` without the classes that have no row of positive weight."""
    if dataset.classes is None:
        return dataset
    codes = dataset.y
    if dataset.weights is not None and not dataset.weights.all():
        codes = codes.compress(dataset.weights > 0, axis=0)
    classes = tuple(
        labels[np.bincount(column, minlength=len(labels)) > 0]
        for labels, column in zip(dataset.classes, codes.T, strict=True)
    )
    if tuple(map(len, classes)) == dataset.n_classes:
        return dataset
    codes = recode_labels(dataset.y, dataset.classes, classes)
    if (costs := dataset.cost_matrix) is not None:  # a dropped class may still be predicted
        costs = costs[find_class_indices(classes[0], dataset.classes[0])]
    return replace(dataset, y=codes, classes=classes, class_weights=None, cost_matrix=costs)


def expand_trees(
    trees: tuple[Tree, ...], source: Classes | None, target: Classes | None
) -> tuple[Tree, ...]:
    """Give trees over the classes `source` a probability of 0 for the other classes of `target`."""
    if source is None or target is None or list(map(len, source)) == list(map(len, target)):
        return trees
    indices = [
        find_class_indices(*pair).astype(np.intp) for pair in zip(source, target, strict=True)
    ]

    def expand_tree(tree: Tree) -> Tree:
        value = np.zeros((tree.node_count, len(target), max(map(len, target))))
        for output, columns in enumerate(indices):
            value[:, output, columns] = tree.value[:, output, : len(columns)]
        return replace(tree, value=value)

    return tuple(map(expand_tree, trees))


def expand_model(model: Model, classes: Classes | None) -> Model:
    """Return `model` over `classes`, a superset of its own."""
    return replace(model, trees=expand_trees(model.trees, model.classes, classes), classes=classes)
