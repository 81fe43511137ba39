"""Sequences of an ensemble's members, each created on access."""

from collections.abc import Callable, Sequence
from typing import Any

from treecore._model.model import Model

from .base import Estimator
from .state import FittedState, Results


class EstimatorSequence(Sequence[Any]):
    """A read-only list with one item per tree."""

    def __init__(self, count: int, create_item: Callable[[int], Any]) -> None:
        self._indices = range(count)
        self._create_item = create_item

    def __len__(self) -> int:
        return len(self._indices)

    def __getitem__(self, index: int | slice) -> Any:
        selected = self._indices[index]
        return (
            list(map(self._create_item, selected))
            if isinstance(selected, range)
            else self._create_item(selected)
        )

    def __repr__(self) -> str:
        return f"<list of {len(self)} items, one per tree>"

    def __reduce__(self) -> tuple[Any, ...]:
        return list, (self[:],)


def create_fitted_members(
    model: Model, create_estimator: Callable[[int], Estimator], results: Results
) -> EstimatorSequence:
    """Each tree of `model` in the estimator that `create_estimator` returns for its index."""

    def create_member(index: int) -> Estimator:
        member = create_estimator(index)
        costs = None if getattr(member, "cost_matrix", None) is None else model.cost_matrix
        member_model = Model(model.schema, (model.trees[index],), model.classes, cost_matrix=costs)
        member._state = FittedState(member_model, results)
        return member

    return EstimatorSequence(len(model.trees), create_member)
