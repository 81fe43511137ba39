"""Grow exact trees on the shards of a fit."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import batched

import numpy as np

from treecore._boosting.bins import MAX_BINS, BinPlan, compute_edges, create_plan
from treecore._criteria.registry import CRITERIA
from treecore._growth.parameters import GrowthParameters
from treecore._growth.targets import Targets
from treecore._tree.tree import Tree

from .assembly import assemble_tree
from .binning import bin_shard, find_bin_extremes, map_value_counts
from .dataset import ShardedDataset
from .exchange import TreeResponse, answer_requests, merge_responses
from .node_search import SearchContext
from .node_summary import NodeSummary
from .partitions import Partitions
from .samples import Sample
from .shard import Shard
from .subtrees import grow_gathered_nodes
from .tree_builder import MAX_GATHERED_FRACTION, TreeBuilder

MAX_SAMPLE_ROWS = 2**13  # from which bins are planned; they affect only the time
MAX_RESPONSE_BYTES = 2**25
MAX_CONCURRENT_TREES = 8
GROUP_COUNT = 2
MAX_BOOTSTRAP_WEIGHT = 2.0**34
IN_BAG_FRACTION = 0.64


def _plan_bins(partitions: Partitions, dataset: ShardedDataset) -> BinPlan:
    n_categories, row_count = dataset.schema.n_categories, dataset.row_count
    size = int(min(MAX_SAMPLE_ROWS, row_count * MAX_GATHERED_FRACTION + 1))
    rows = np.unique(np.random.default_rng(0).integers(row_count, size=size))
    numeric = np.flatnonzero(n_categories == 0).tolist()
    edges = map_value_counts(partitions, numeric, rows, partial(compute_edges, max_bins=MAX_BINS))
    columns = [edges.get(j, np.arange(float(count))) for j, count in enumerate(n_categories)]
    return create_plan(n_categories, columns, np.where(n_categories > MAX_BINS, 0, -1).tolist())


def _convert_units(exponent: int, weight_unit: float, shard: Shard) -> Shard:
    y, weights = np.ldexp(shard.y, -exponent) if exponent else shard.y, shard.weights
    return replace(shard, y=y, weights=None if weights is None else weights / weight_unit)


class ShardedGrower:
    """Bins the shards once, for any number of trees.

    The shards then have their targets in units of ``2**targets.exponent``, and their weights in
    units of `weight_unit`.
    """

    def __init__(
        self,
        partitions: Partitions,
        dataset: ShardedDataset,
        growth: GrowthParameters,
        tree_count: int,
        is_bootstrapped: bool,
        report_exchange: Callable[[], object],
    ) -> None:
        self.partitions, self.dataset, self.report_exchange = partitions, dataset, report_exchange
        self.criterion = criterion = CRITERIA[growth.criterion]
        self.targets = targets = Targets(dataset.y, dataset.n_classes)
        if criterion.check_targets:
            criterion.check_targets(dataset.y)
        totals, self.is_bootstrapped = dataset.totals, is_bootstrapped
        # Equal weights become 1, which no fixed point rounds.
        self.weight_unit = totals.max_weight if totals.min_weight == totals.max_weight else 1.0
        if targets.exponent or self.weight_unit != 1:
            partitions.update(partial(_convert_units, targets.exponent, self.weight_unit))
        plan = _plan_bins(partitions, dataset)
        self.concurrent_tree_count = min(
            max(1, len(plan.n_categories) // 2), MAX_CONCURRENT_TREES, tree_count
        )
        row_bytes = 4 + 8 * (dataset.y.shape[1] + (is_bootstrapped or dataset.has_weights))
        cached_fraction = self.concurrent_tree_count * (IN_BAG_FRACTION if is_bootstrapped else 1)
        cache_bytes = int(row_bytes * cached_fraction)
        partitions.update(partial(bin_shard, plan, cache_bytes))
        min_gain = float(targets.unscale_cost(growth.min_impurity_decrease, criterion.name, -1))
        self.context = SearchContext(
            replace(growth, min_impurity_decrease=min_gain),
            plan,
            find_bin_extremes(partitions, plan),
            dataset.y.shape[1],
            targets.max_classes,
            is_bootstrapped or totals.min_weight < totals.max_weight,
        )

    def grow_trees(self, tasks: Sequence[tuple[Sample, int]]) -> Iterator[Tree]:
        """Yield a tree for each sample and seed. The samples are numbered from 0."""
        bounds = self._bound_root()
        for batch in batched(tasks, self.concurrent_tree_count, strict=False):
            builders = [TreeBuilder(self.context, *task, bounds) for task in batch]
            oldest_index = batch[0][0].tree_index
            self._run_exchanges(builders, oldest_index)
            grow_gathered_nodes(self.partitions, builders, self.dataset.n_classes, oldest_index)
            for builder in builders:
                yield self._restore_units(assemble_tree(builder))

    def _bound_root(self) -> NodeSummary:
        totals = self.dataset.totals
        weight = float(totals.weight) / self.weight_unit
        weight = MAX_BOOTSTRAP_WEIGHT if self.is_bootstrapped else weight
        lows, highs = self.targets.scaled_y[:, : 0 if self.dataset.classes else None].astype(float)
        weights = weight, weight, weight
        return NodeSummary(
            totals.kept_row_count, *weights, lows[:0], lows, highs, (lows + highs) / 2
        )

    def _run_exchanges(self, builders: list[TreeBuilder], oldest_index: int) -> None:
        """The workers answer one group of trees while the client scores another."""
        groups = [builders[first::GROUP_COUNT] for first in range(GROUP_COUNT)]
        pending = deque(self._start_exchange(group, oldest_index) for group in groups if group)
        while pending:
            group, wait_for_responses = pending.popleft()
            if not group:
                continue
            for builder, response in zip(group, wait_for_responses(), strict=True):
                builder.accept_response(response)
            pending.append(self._start_exchange(group, oldest_index))
            self.report_exchange()

    def _start_exchange(
        self, builders: list[TreeBuilder], oldest_index: int
    ) -> tuple[list[TreeBuilder], Callable[[], list[TreeResponse]]]:
        """Return the builders that have a request, and a function that waits for the responses."""
        width = 2 + self.context.output_count * (self.context.class_count or 2)
        max_sum_count = 1 + MAX_RESPONSE_BYTES // (8 * width * len(builders))
        requests = {b: b.create_request(max_sum_count, oldest_index) for b in builders}
        if not (active := {builder: request for builder, request in requests.items() if request}):
            return [], list
        answer = partial(answer_requests, list(active.values()))
        return list(active), self.partitions.start_reduce(answer, merge_responses)

    def _restore_units(self, tree: Tree) -> Tree:
        exponent, unit = self.targets.exponent, 1 if self.is_bootstrapped else self.weight_unit
        if not exponent and unit == 1:
            return tree
        return replace(
            tree,
            value=np.ldexp(tree.value, exponent),
            cost_exponent=self.criterion.scale_exponent * exponent,
            weighted_n_node_samples=tree.weighted_n_node_samples * unit,
        )
