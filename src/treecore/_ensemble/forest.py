"""Train a forest: its trees, warm start, out-of-bag results and quantile data."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._common.warnings import warn
from treecore._data.dataset import Dataset
from treecore._model.model import Model
from treecore._model.results import StoredResults, check_array, omit_none
from treecore._pruning.cost_complexity import validate_alpha
from treecore._tree.tree import Tree

from .class_sets import expand_trees
from .forest_growth import Executor, TreeGrower, TreeTask
from .forest_sampling import Sampling, reproduces_leaf_sizes
from .out_of_bag import OutOfBagParameters, OutOfBagResults, evaluate_out_of_bag
from .quantiles import LeafTargets, build_leaf_targets


@dataclass(frozen=True, eq=False)
class ForestResults:
    """What a forest records besides its trees.

    Attributes
    ----------
    seeds : ndarray of shape (n_trees, 2)
        The seeds of each tree's sample and of its splits.
    sampling : Sampling or None
        None if a warm start changed the rows.
    training_weights : ndarray or None
        The per-row weights, if the samples depend on them. They are never stored.
    """

    seeds: NDArray[np.uint64]
    sampling: Sampling | None
    ccp_alpha: float
    out_of_bag: OutOfBagResults
    leaf_targets: LeafTargets | None
    training_weights: Floats | None = None

    def encode(self) -> StoredResults:
        return {
            "seeds": self.seeds,
            "sampling": self.sampling and dict(vars(self.sampling)),
            "ccp_alpha": self.ccp_alpha,
            **self.out_of_bag.encode(),
            **omit_none(leaf_targets=self.leaf_targets and self.leaf_targets.encode()),
        }

    @classmethod
    def decode(cls, stored: StoredResults, model: Model) -> Self:
        check_array("seeds", stored["seeds"], np.uint64, (len(model.trees), 2))
        return cls(
            stored["seeds"],
            Sampling.decode(stored),
            validate_alpha(stored["ccp_alpha"], "ccp_alpha"),
            OutOfBagResults.decode(stored, model),
            LeafTargets.decode(stored["leaf_targets"], model) if "leaf_targets" in stored else None,
        )


@dataclass(frozen=True, eq=False)
class ForestTrainer:
    """Trains one tree for each row of `seeds`.

    `grower` contains only the classes of positive weight. `previous` is the forest that a warm
    start extends, whose trees and seeds are kept.
    """

    grower: TreeGrower
    seeds: NDArray[np.uint64]
    out_of_bag: OutOfBagParameters | None
    stores_quantiles: bool
    previous: tuple[Model, ForestResults] | None
    n_threads: int

    def train(self, dataset: Dataset, executor: Executor) -> tuple[Model, ForestResults]:
        seeds, parameters = self.seeds.copy(), self.grower.parameters
        check_tree_sum(dataset, len(seeds))
        trees: tuple[Tree, ...] = ()
        sampling = None
        if self.previous is not None:
            model, results = self.previous
            _check_warm_start(model, dataset, len(seeds))
            sampling = self._extend_sampling(model, results, dataset)
            trees = expand_trees(model.trees, model.classes, dataset.classes)
            seeds[: len(trees)] = results.seeds
        if tasks := [TreeTask(i, *seeds[i].tolist()) for i in range(len(trees), len(seeds))]:
            grown = tuple(executor.grow_trees(self.grower, tasks))
            trees += expand_trees(grown, self.grower.dataset.classes, dataset.classes)
        else:
            warn("warm_start grows no trees unless n_estimators is raised.")
        if self.previous is None:
            sampling = Sampling.from_dataset(dataset, parameters.n_draws, trees[0])
        model = Model(dataset.schema, trees, dataset.classes)
        out_of_bag, leaf_targets, weights = OutOfBagResults(), None, None
        if sampling is not None and sampling.needs_weights:
            weights = np.array(dataset.weights)
        if sampling is not None and self.out_of_bag is not None:
            sampler = sampling.create_sampler(seeds, dataset.weights)
            out_of_bag = evaluate_out_of_bag(
                self.out_of_bag, trees, dataset, sampler, seeds[:, 0].tolist(), self.n_threads
            )
        if self.stores_quantiles:
            leaf_targets = build_leaf_targets(
                model, dataset.X, dataset.y[:, 0], dataset.weights, self.n_threads
            )
        return model, ForestResults(
            seeds, sampling, parameters.ccp_alpha, out_of_bag, leaf_targets, weights
        )

    def _extend_sampling(
        self, model: Model, results: ForestResults, dataset: Dataset
    ) -> Sampling | None:
        """Return the sampling of all trees after a warm start, or None if the rows differ."""
        trees, sampling = model.trees, None
        class_counts = tuple(map(len, model.classes or ()))
        if results.sampling is not None and class_counts == (dataset.n_classes or ()):
            current = Sampling.from_dataset(dataset, self.grower.parameters.n_draws, trees[0])
            sampling = results.sampling.extend(current)
        if self.out_of_bag is None and not self.stores_quantiles:
            return sampling
        if sampling is not None:
            # The checksum covers one tree, which may be too shallow to distinguish two tables.
            sampler = sampling.create_sampler(results.seeds, dataset.weights)
            if all(reproduces_leaf_sizes(t, dataset.X, sampler(i)) for i, t in enumerate(trees)):
                return sampling
        raise ValueError(
            "With warm_start, out-of-bag results and quantiles need the same rows, weights, "
            "bootstrap and max_samples in every fit. Keep those, or set warm_start=False."
        )


def check_tree_sum(dataset: Dataset, tree_count: int) -> None:
    if float(max(dataset.y.max(), -dataset.y.min())) * tree_count == np.inf:
        raise ValueError(f"The sum of {tree_count} trees would overflow float64. Rescale y.")


def _check_warm_start(model: Model, dataset: Dataset, tree_count: int) -> None:
    expected = len(model.schema.columns), model.n_outputs
    if (actual := (dataset.X.shape[1], dataset.y.shape[1])) != expected:
        raise ValueError(
            f"warm_start expects the {expected[0]} columns and {expected[1]} outputs of the "
            f"earlier fit; got {actual[0]} and {actual[1]}. Set warm_start=False to refit."
        )
    if tree_count < len(model.trees):
        raise ValueError(
            f"n_estimators={tree_count} is fewer than the {len(model.trees)} trees that "
            "warm_start keeps. Raise it, or set warm_start=False."
        )
