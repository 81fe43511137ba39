"""Fit an estimator on Dask collections: check its settings, load the shards, and train."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

from treecore._common.progress import track_progress
from treecore._estimators.cart import ClassificationTree, RegressionTree
from treecore._estimators.forest import ClassificationForest, RegressionForest
from treecore._estimators.gradient_boosting import ClassificationBooster, RegressionBooster
from treecore._estimators.methods.forest import balances_each_sample
from treecore._estimators.parameters import draw_tree_seed, resolve_growth
from treecore._estimators.state import FittedState, NoResults, Results
from treecore._estimators.stump import Stump
from treecore._estimators.tree_trainer import train_tree
from treecore._growth.parameters import GrowthParameters, resolve_category_penalty
from treecore._model.model import Model
from treecore._tree.tree import Tree

from .boosting import train_booster
from .dataset import ShardedDataset, load_dataset
from .forest import train_forest
from .grower import ShardedGrower
from .pairing import get_meta, pair_partitions
from .partitions import Partitions
from .samples import Sample

FORESTS = RegressionForest, ClassificationForest
BOOSTERS = RegressionBooster, ClassificationBooster
ESTIMATORS = RegressionTree, ClassificationTree, Stump, *FORESTS, *BOOSTERS

# By parameter, whether its value needs all rows in one place, given all parameters.
_NEEDS_ALL_ROWS: dict[str, Callable[[Any, dict[str, Any]], bool]] = {
    "criterion": lambda value, _: value == "absolute_error",
    "ccp_alpha": lambda value, _: isinstance(value, str),
    "ccp_risk": lambda value, given: value == "error" and given["monotonic_cst"] is not None,
    "oob_score": lambda value, _: callable(value),
    "oob_importance": lambda value, _: value,
    "quantiles": lambda value, _: value,
    "warm_start": lambda value, _: value,
    "objective": lambda value, _: callable(value) or value in ("absolute_error", "quantile"),
    "huber_delta": lambda value, given: value == "auto" and given["objective"] == "huber",
    "splitter": lambda value, given: value == "best" and "objective" in given,
    "linear_leaves": lambda value, _: value != "auto" and value,
}


def check_estimator(estimator: Any) -> None:
    """Raise an error unless `estimator` can be fitted on shards."""
    if not isinstance(estimator, ESTIMATORS):
        names = ", ".join(cls.__name__ for cls in ESTIMATORS)
        raise TypeError(f"A fit on Dask collections takes one of {names}; got {estimator!r:.200}.")
    estimator._check_parameters()
    given = vars(estimator)
    for name, needs_all_rows in _NEEDS_ALL_ROWS.items():
        if name in given and needs_all_rows(given[name], given):
            raise ValueError(
                f"{name}={given[name]!r:.80} needs all rows in one place"
                f"{' under monotonic_cst' * (name == 'ccp_risk')}, but those of a Dask collection "
                f"stay on the workers. Change {name}, or fit on X.compute()."
            )


def _train_single_tree(
    estimator: Any, partitions: Partitions, dataset: ShardedDataset, report: Callable[[], object]
) -> tuple[Model, Results]:
    def grow_tree(growth: GrowthParameters, seed: int) -> Tree:
        grower = ShardedGrower(partitions, dataset, growth, 1, False, report)
        [tree] = grower.grow_trees([(Sample(0), seed)])
        return tree

    if isinstance(estimator, Stump):
        penalty = resolve_category_penalty(estimator.category_penalty)
        tree = grow_tree(GrowthParameters("zero_one", max_depth=1, category_penalty=penalty), 0)
        return Model(dataset.schema, (tree,), dataset.classes), NoResults()
    growth = resolve_growth(estimator, dataset)
    seed = draw_tree_seed(estimator.random_state, growth)
    return train_tree(estimator, dataset, lambda *_: grow_tree(growth, seed), 1)


def _train_model(
    estimator: Any, partitions: Partitions, dataset: ShardedDataset
) -> tuple[Model, Results]:
    if dataset.y.shape[1] > 1 and not estimator._multi_output:
        estimator._check_single_output(dataset.y.shape[1], None)
    if (
        getattr(estimator, "criterion", None) == "poisson"
        and not dataset.totals.y_ranges[1, 1].all()
    ):
        raise ValueError("criterion='poisson' needs some y above zero in every output.")
    if isinstance(estimator, (*BOOSTERS, *FORESTS)):
        partitions.balance()
    if isinstance(estimator, BOOSTERS):
        return train_booster(estimator, partitions, dataset)
    if isinstance(estimator, FORESTS):
        with track_progress(estimator.verbose, "tree", int(estimator.n_estimators)) as report:
            return train_forest(estimator, partitions, dataset, report)
    with track_progress(estimator.verbose, "exchange", None) as report:
        return _train_single_tree(estimator, partitions, dataset, report)


def fit_on_shards(estimator: Any, X: Any, y: Any, sample_weight: Any, client: Any) -> None:
    """Fit an estimator that `check_estimator` accepts. Nothing is left on the cluster."""
    class_weight = getattr(estimator, "class_weight", None)
    if isinstance(estimator, FORESTS) and balances_each_sample(estimator):
        class_weight = None
    partitions = pair_partitions(client, X, y, sample_weight)
    try:
        dataset = load_dataset(partitions, get_meta(X), estimator, class_weight)
        model, results = _train_model(estimator, partitions, dataset)
    finally:
        partitions.release()
    if dataset.cost_matrix is not None:
        model = replace(model, cost_matrix=dataset.cost_matrix)
    estimator._state = FittedState(model, results, dataset.class_weights)
