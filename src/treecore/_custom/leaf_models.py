"""A user's leaf model and cost, applied to rows; and the tree that contains the fitted models."""

import copy
import inspect
import math
from annotationlib import Format
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices
from treecore._data import encode_labels
from treecore._tree.tree import Tree

LeafCost = Callable[[Any, Floats, Any, Floats], float]
Labels = NDArray[Any]

PURITY_TOLERANCE = (
    1e-16  # the fraction of the target's variance that a pure node's residuals may have
)


class MeanLeaf:
    """The default leaf model."""

    def fit(self, X: Floats, y: Floats, sample_weight: Floats) -> None:
        self.mean = y[0] + ((y - y[0]) * sample_weight).sum() / sample_weight.sum()

    def predict(self, X: Floats) -> Floats:
        return np.full(len(X), self.mean)


@dataclass(frozen=True)
class LeafFitter:
    """Fits and scores leaves on one table. `y` contains numbers, or indices in `labels`."""

    prototype: Any
    leaf_cost: LeafCost | None
    X: Floats
    y: NDArray[Any]
    labels: Labels | None
    weights: Floats

    @cached_property
    def _passes_weights(self) -> bool:
        arguments = inspect.signature(
            self.prototype.fit, annotation_format=Format.FORWARDREF
        ).parameters
        if "sample_weight" in arguments:
            return True
        weights = self.weights[self.weights > 0]
        if (weights == weights[0]).all():
            return False
        if not any(a.kind == a.VAR_KEYWORD for a in arguments.values()):
            raise TypeError(
                "leaf_model.fit takes no sample_weight. Add it, or fit without weights."
            )
        return True

    @cached_property
    def _inputs(self) -> Floats:
        """X, without columns if nothing reads them: every candidate split copies its rows."""
        is_unread = type(self.prototype) is MeanLeaf and self.leaf_cost is None
        return self.X[:, :0] if is_unread else self.X

    def _get_fit_arguments(self, rows: Indices) -> tuple[Floats, Any, Floats]:
        y = self.y[rows] if self.labels is None else self.labels.take(self.y[rows])
        return self._inputs[rows], y, self.weights[rows]

    def fit(self, rows: Indices) -> Any:
        """A fitted copy of the leaf model; None for rows of one class, which many reject."""
        if self.labels is not None and (self.y[rows] == self.y[rows[0]]).all():
            return None
        X, y, weights = self._get_fit_arguments(rows)
        model = copy.deepcopy(self.prototype)
        model.fit(X, y, **({"sample_weight": weights} if self._passes_weights else {}))
        return model

    def cost(self, model: Any, rows: Indices) -> float:
        """The summed cost of the rows under a fitted model."""
        if model is None:
            return 0.0
        X, y, weights = self._get_fit_arguments(rows)
        if self.leaf_cost is None:
            if self.labels is None:
                return float((weights * (y - _predict_numbers(model, X)) ** 2).sum())
            return float(weights[np.ravel(model.predict(X)) != y].sum())
        returned = self.leaf_cost(model, X, y, weights)
        cost = np.asarray(returned)
        if cost.size != 1 or cost.dtype.kind not in "iuf" or not cost.item() > -math.inf:
            raise ValueError(
                "leaf_cost must return one number, the rows' summed cost, or infinity to forbid "
                f"the leaf; it returned {returned!r:.200}."
            )
        return float(cost.item())

    def compute_value_and_purity(self, model: Any, rows: Indices) -> tuple[Floats, bool]:
        """Return a node's class probabilities or mean prediction, and whether `model` is exact."""
        y, fractions = self.y[rows], self.weights[rows] / self.weights[rows].sum()
        if self.labels is not None:
            return np.bincount(y, fractions, len(self.labels)), model is None
        predicted = _predict_numbers(model, self.X[rows])
        mean = predicted[:1] + (fractions * (predicted - predicted[0])).sum()
        deviations = y - y[0]
        variance = (fractions * (deviations - (fractions * deviations).sum()) ** 2).sum()
        return mean, not deviations.any() or (
            fractions * (y - predicted) ** 2
        ).sum() <= PURITY_TOLERANCE * variance


@dataclass(frozen=True, eq=False, repr=False)
class CustomNodeTree(Tree):
    """A tree with a fitted model for each node; None where a node contains one class."""

    models: tuple[Any, ...] = ()
    labels: Labels | None = None

    def predict_at(self, nodes: NDArray[Any], X: NDArray[Any]) -> Floats:
        outputs = self.value.take(nodes, axis=0)
        for node, rows in group_rows_by_node(nodes):
            if (model := self.models[node]) is not None:
                outputs[rows, 0] = self._predict_outputs(node, model, X[rows].astype(np.float64))
        return outputs

    def _predict_outputs(self, node: int, model: Any, X: Floats) -> Floats:
        if self.labels is None:
            return _predict_numbers(model, X)[:, None]
        if not hasattr(model, "predict_proba"):
            codes = encode_labels((self.labels,), model.predict(X), len(X))
            return (codes == np.arange(len(self.labels))).astype(np.float64)
        probabilities, observed = np.asarray(model.predict_proba(X)), self.value[node, 0] > 0
        if probabilities.shape == (len(X), len(observed)):
            return probabilities
        if probabilities.shape != (len(X), observed.sum()):
            raise ValueError(
                "leaf_model.predict_proba must give a column for each class that it was fitted "
                f"on, in sorted order: shape {(len(X), int(observed.sum()))}, "
                f"not {probabilities.shape}."
            )
        outputs = np.zeros((len(X), len(observed)))
        outputs[:, observed] = probabilities
        return outputs

    def collapsed(self, as_leaf: NDArray[np.bool_]) -> Tree:
        models = tuple(self.models[node] for node in self.survivors(as_leaf))
        return replace(super().collapsed(as_leaf), models=models)  # type: ignore[call-arg]


def group_rows_by_node(nodes: NDArray[Any]) -> list[tuple[int, Indices]]:
    """Each node that occurs, and its indices."""
    order = np.argsort(nodes, kind="stable")
    unique_nodes, starts = np.unique(nodes[order], return_index=True)
    return list(zip(unique_nodes.tolist(), np.split(order, starts[1:]), strict=False))


def _predict_numbers(model: Any, X: Floats) -> Floats:
    predicted = np.asarray(model.predict(X), np.float64)
    if predicted.size != len(X):
        raise ValueError(
            f"leaf_model.predict must give one number for each of the {len(X)} rows, "
            f"not an array of shape {predicted.shape}."
        )
    return predicted.ravel()
