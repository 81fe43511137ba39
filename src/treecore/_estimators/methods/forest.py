"""The methods that regression and classification forests share."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from treecore._common.arrays import Floats, Ints
from treecore._data.dataset import Dataset
from treecore._ensemble.class_sets import drop_unweighted_classes
from treecore._ensemble.forest import ForestResults, ForestTrainer
from treecore._ensemble.forest_growth import (
    ForestParameters,
    ThreadExecutor,
    TreeGrower,
    count_draws,
    executor_override,
)
from treecore._ensemble.out_of_bag import OutOfBagParameters
from treecore._estimators.base import Estimator
from treecore._estimators.members import EstimatorSequence, create_fitted_members
from treecore._estimators.parameters import (
    LITERAL_SEED_OFFSET,
    draw_seeds,
    resolve_growth,
    resolve_row_count,
)
from treecore._estimators.tree_trainer import PruningResults
from treecore._model.model import Model

# A RegressionForest or a ClassificationForest.
type Forest = Any


def check_parameters(self: Forest) -> None:
    Estimator._check_parameters(self)
    for name in ("max_samples", "oob_score", "oob_importance"):
        if getattr(self, name) and not self.bootstrap:
            raise ValueError(f"{name} needs bootstrap=True. Set that, or omit {name}.")


def train_model(self: Forest, dataset: Dataset) -> tuple[Model, ForestResults]:
    stores_quantiles = getattr(self, "quantiles", False)
    if stores_quantiles and dataset.y.shape[1] > 1:
        raise ValueError("quantiles=True needs a single output. Fit one model per column of y.")
    previous, subset = self._get_warm_start_state(), drop_unweighted_classes(dataset)
    parameters = resolve_forest_parameters(self, subset)
    if previous is not None and previous.model.output_shape[1] < max(dataset.n_classes or (0,)):
        resolve_growth(self, dataset)  # rejects monotonic_cst if a third class was added
    out_of_bag = None
    if self.oob_score or self.oob_importance:
        score = partial(self._score_outputs, dataset) if self.oob_score else None
        out_of_bag = OutOfBagParameters(self._get_loss_name(), score, self.oob_importance)
    seeds = draw_seeds(self.random_state, 2 * int(self.n_estimators))
    n_threads = self._get_thread_count()
    return ForestTrainer(
        TreeGrower(subset, parameters),
        np.array(seeds, np.uint64).reshape(-1, 2),
        out_of_bag,
        stores_quantiles,
        previous and (previous.model, previous.results),
        n_threads,
    ).train(dataset, executor_override.get() or ThreadExecutor(n_threads, self.verbose))


def resolve_forest_parameters(self: Forest, dataset: Dataset) -> ForestParameters:
    growth = resolve_growth(self, dataset)
    if _shuffles_all_features(self):
        growth = replace(growth, max_features=dataset.X.shape[1])
    return ForestParameters(
        growth,
        count_draws(self.max_samples, dataset) if self.bootstrap else None,
        balances_each_sample(self),
        float(self.ccp_alpha),
    )


def balances_each_sample(self: Forest) -> bool:
    return bool(self.bootstrap) and getattr(self, "class_weight", None) == "balanced_subsample"


def get_estimator(self: Forest) -> Any:
    """An unfitted single tree with this forest's tree parameters."""
    self._get_model()
    return _create_template(self)


def _create_template(self: Forest) -> Estimator:
    tree, own = self._tree_class(), self.get_params(deep=False)
    # Class weights reach a tree through its sample, and the forest supplies the seeds.
    names = (tree.get_params().keys() & own.keys()) - {"class_weight", "random_state"}
    return tree.set_params(**{name: own[name] for name in names})


def get_estimators(self: Forest) -> Sequence[Any]:
    """The trees, each as a fitted single-tree estimator."""
    state, parameters = self._get_state(), _create_template(self).get_params()
    if _shuffles_all_features(self):
        parameters["max_features"] = 1.0
    sampling = state.results.sampling
    if sampling is not None and sampling.n_kept_rows is not None:
        # A fraction refers to the forest's rows, not to those of a member's sample.
        for name, minimum in ("min_samples_split", 2), ("min_samples_leaf", 1):
            count = resolve_row_count(parameters[name], sampling.n_kept_rows)
            parameters[name] = max(minimum, count)

    def create_tree(index: int) -> Estimator:
        seed = LITERAL_SEED_OFFSET + int(state.results.seeds[index, 1])
        return self._tree_class(**parameters | {"random_state": seed})

    return create_fitted_members(state.model, create_tree, PruningResults(state.results.ccp_alpha))


def get_estimators_samples(self: Forest) -> Sequence[Ints]:
    """For each tree, the indices of the rows it drew: sorted, and repeated as drawn."""
    results = self._get_state().results
    sampling = results.sampling
    if sampling is None:
        raise AttributeError(
            "estimators_samples_ is lost once a warm start changes the rows, and is not kept by a "
            "fit on Dask collections."
        )
    weights = sampling.weights if results.training_weights is None else results.training_weights
    if sampling.needs_weights and weights is None:
        raise AttributeError(
            "estimators_samples_ depends on each row's sample_weight and class_weight, which "
            "files and pickles do not contain. Read it before storing the forest."
        )
    rows = np.arange(sampling.n_rows, dtype=np.int32)
    sampler = sampling.create_sampler(results.seeds, weights)
    return EstimatorSequence(len(results.seeds), lambda i: rows.repeat(sampler(i).astype(np.intp)))


def _shuffles_all_features(self: Forest) -> bool:
    # Small nodes have many ties. In column order, every tree would break them alike.
    return self.max_features is None and (bool(self.bootstrap) or self.splitter == "random")


def count_trees(self: Forest) -> int:
    return len(self._get_model().trees)


def get_member(self: Forest, index: int | slice) -> Any:
    return self.estimators_[index]


def get_truth_value(self: Forest) -> bool:
    # Otherwise `if forest:` would call `len`, which raises before a fit.
    return True


def get_oob_score(self: Forest) -> float:
    """R², accuracy or the ``oob_score`` function, over the rows that some tree did not draw."""
    return get_oob_result(self, "score")


def get_oob_curve(self: Forest) -> Floats:
    """The weighted mean out-of-bag ``loss`` of the first 1, 2, ... trees."""
    return get_oob_result(self, "curve").copy()


def get_oob_importances(self: Forest) -> Floats:
    """For each column, how much shuffling it raises a tree's out-of-bag ``loss`` on average."""
    return get_oob_result(self, "importances", "oob_importance").copy()


def get_oob_result(self: Forest, name: str, parameter: str = "oob_score") -> Any:
    results = self._get_state().results.out_of_bag
    if name == "outputs" and results.outputs is None and results.score is not None:
        raise AttributeError("A fit on Dask collections keeps no out-of-bag result for each row.")
    if (result := getattr(results, name)) is None:
        raise AttributeError(f"This out-of-bag result needs a fit with {parameter}=True.")
    return result
