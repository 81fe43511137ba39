"""Grow one tree from the answers of the shards. Its nodes share each exchange."""

import heapq
from collections.abc import Sequence
from dataclasses import replace
from functools import cmp_to_key
from typing import Any

import numpy as np

from treecore._growth.grower import MAX_UNCORRECTED_CATEGORIES
from treecore._growth.parameters import GrowthParameters

from .draws import draw_child_seeds
from .exchange import PartialTree, TreeRequest, TreeResponse
from .node_search import Coroutine, FeatureSearch, Histogram, Node, SearchContext, Split
from .node_summary import NodeSummary, scale_targets
from .queries import HistogramLayout, NodeQuery, Query, QueryBatch
from .samples import Sample

TIE_TOLERANCE = 1e-12
MAX_RESCALINGS = 3
# A node's rows are gathered on one worker if they are cheaper to send than its subtree's sums,
GATHERED_ROWS_PER_LEAF = 128
MAX_GATHERED_BYTES = 2**25  # and few,
MAX_GATHERED_FRACTION = 1 / 16  # also beside the table.


class TreeBuilder:
    """Alternate `create_request` and `accept_response` until there is no request.

    `bounds` summarizes the root with upper bounds. No decision depends on the shards.
    """

    def __init__(
        self, context: SearchContext, sample: Sample, seed: int, bounds: NodeSummary
    ) -> None:
        self.context, self.growth, self.sample = context, context.growth, sample
        scale = bounds.choose_scale(context.is_logarithmic)
        self.root = Node(0, "", seed, bounds.row_count, scale)
        self.gathered_nodes: list[Node] = []
        self.corrected_features: frozenset[int] = frozenset()
        self.split_minima = np.empty((0, 2))
        self._splits, self._sides = bytearray(), bytearray()
        self._split_count = 0
        self._searches_all = (self.growth.max_features or np.inf) >= context.feature_count
        self._waiting: list[tuple[Coroutine[None], list[Query]]] = []
        self._asking: list[tuple[Coroutine[None], list[Query]]] = []
        self._batch = self._create_batch([])
        self._resume(self._visit_root(), None)

    def get_partial_tree(self, oldest_tree_index: int) -> PartialTree:
        splits = np.frombuffer(bytes(self._splits)).reshape(-1, 7)
        sides = np.frombuffer(bytes(self._sides), np.uint8)
        kind = self.context.class_count, self.context.is_logarithmic
        return PartialTree(self.sample, oldest_tree_index, *kind, splits, sides)

    def create_request(self, max_sum_count: int, oldest_tree_index: int) -> TreeRequest | None:
        """The latest queries go first, so that few nodes hold a histogram at once."""
        if not self._waiting and self.growth.max_leaf_nodes:
            for node in self.select_best_first():
                if not node.children:
                    self._resume(self._visit_children(node), None)
        self._asking = []
        while self._waiting and max_sum_count > 0:
            self._asking.append(self._waiting.pop())
            max_sum_count -= sum(query.sum_count for query in self._asking[-1][1])
        if not self._asking:
            return None
        self._batch = self._create_batch(
            [query for _, queries in self._asking for query in queries]
        )
        return self._batch.create_request(self.get_partial_tree(oldest_tree_index))

    def _create_batch(self, queries: list[Query]) -> QueryBatch:
        return QueryBatch(queries, self.context.feature_count, self.context.is_logarithmic)

    def accept_response(self, response: TreeResponse) -> None:
        self.split_minima = response.split_minima.copy()
        answers = self._batch.divide_response(response)
        for coroutine, queries in reversed(self._asking):
            self._resume(coroutine, answers[-len(queries) :])
            del answers[-len(queries) :]

    def _resume(self, coroutine: Coroutine[None], answers: Any) -> None:
        try:
            self._waiting.append((coroutine, coroutine.send(answers)))
        except StopIteration:
            return

    def select_best_first(self) -> list[Node]:
        """Return the nodes that best-first growth splits, among those that have been searched."""
        create_key = cmp_to_key(_compare_priorities)
        heap: list[Any] = [create_key(self.root)] if self.root.split else []
        selected: list[Node] = []
        while heap and len(selected) + 1 < (self.growth.max_leaf_nodes or 0):
            selected.append(heapq.heappop(heap).obj)
            for child in selected[-1].children:
                if child.split:
                    heapq.heappush(heap, create_key(child))
        return selected

    def _visit_root(self) -> Coroutine[None]:
        context, root = self.context, self.root
        [(summary, _)] = yield [NodeQuery(0, None, root.scale, context.empty_layout)]
        root.row_count, root.scale = summary.row_count, summary.choose_scale(context.is_logarithmic)
        # The histogram of a feature that the root does not draw decides if it is corrected.
        drawn = self._prepare_search(root)
        layout = context.create_layout(sorted({*drawn, *context.large_categoricals}))
        [answer] = yield [root.create_query(layout)]
        yield from self._accept_answer(root, layout, answer)
        assert root.histogram is not None
        self.corrected_features = frozenset(
            j
            for j in context.large_categoricals
            if np.count_nonzero(root.histogram.get_bins(context, j)[:-1, 0])
            > MAX_UNCORRECTED_CATEGORIES
        )
        self._continue_node(root)

    def _visit_children(self, parent: Node) -> Coroutine[None]:
        context, children = self.context, self._create_children(parent)
        smaller, larger = nodes = sorted(children, key=lambda node: node.row_count)
        layouts = [self._choose_layout(node) for node in nodes]
        # The larger child's sums are its parent's less its sibling's.
        total = parent.histogram if self._searches_all and layouts[1].bin_count else None
        parent.histogram = None
        asked = layouts if total is None else [context.full_layout, context.empty_layout]
        answers = yield list(map(Node.create_query, nodes, asked, strict=True))
        if total is not None:
            answers[1] = answers[1][0], total.sums - answers[0][1]
        del total
        yield from self._accept_answer(smaller, layouts[0], answers[0])
        yield from self._accept_answer(larger, layouts[1], answers[1])
        self._bound_values(parent)
        for child in children:
            self._continue_node(child)

    def _create_children(self, node: Node) -> tuple[Node, ...]:
        assert node.split is not None
        node.split_index, self._split_count = self._split_count, self._split_count + 1
        self._splits += np.array([node.index, *self._encode_split(node.split)], np.float64).data
        counts = node.split.left_count, node.row_count - node.split.left_count
        node.children = tuple(
            Node(
                *(2 * node.split_index + 1 + side, f"{node.path}{side}", seed, counts[side]),
                *(node.scale, node.bounds),
            )
            for side, seed in enumerate(draw_child_seeds(node.seed))
        )
        return node.children

    def _encode_split(self, split: Split) -> tuple[float, ...]:
        """Return the fields of ``row_sums.Split`` after the node."""
        feature, is_missing_left = split.feature, split.missing_side == 1
        if split.categories is not None:
            sides = np.full(self.context.sizes[feature], is_missing_left, np.uint8)
            sides[split.categories >> 1] = split.categories & 1
            self._sides += sides.data
            return feature, 0, 0, 0, is_missing_left, len(self._sides) - len(sides)
        low_bin, high_bin = split.bin, split.next_bin
        extremes = self.context.feature_extremes[feature]
        if split.high == np.inf:
            low_bin = len(extremes)
        elif split.threshold is not None:
            edges = self.context.plan.get_edges(feature)
            low_bin = high_bin = int(edges.searchsorted(split.threshold))
        elif low_bin < high_bin:
            # Values are read to find those beside the threshold, unless a bin has only one.
            low_bin += extremes[low_bin, 0] == split.low
            high_bin -= extremes[high_bin, 1] == split.high
        return feature, low_bin, high_bin, split.low, is_missing_left, -1

    def _may_split(self, node: Node) -> bool:
        growth = self.growth
        min_row_count = max(growth.min_samples_split, 2 * growth.min_samples_leaf)
        return len(node.path) < (growth.max_depth or np.inf) and node.row_count >= min_row_count

    def _is_gathered(self, node: Node) -> bool:
        context, height = self.context, min(self.growth.max_depth or 2**31, len(node.path) + 31)
        return not self.growth.max_leaf_nodes and node.row_count <= min(
            GATHERED_ROWS_PER_LEAF << height - len(node.path),
            MAX_GATHERED_BYTES // 8 // (context.feature_count + context.output_count),
            MAX_GATHERED_FRACTION * self.root.row_count,
        )

    def _choose_layout(self, node: Node) -> HistogramLayout:
        if not self._may_split(node) or self._is_gathered(node):
            return self.context.empty_layout
        drawn = self._prepare_search(node)
        return self.context.full_layout if self._searches_all else self.context.create_layout(drawn)

    def _prepare_search(self, node: Node) -> Sequence[int]:
        """Return the features that the node searches first."""
        node.search = self.context.create_search(node.seed)
        node.feature_order = range(self.context.feature_count)
        if self.growth.max_features is not None:
            node.feature_order = node.search.draw_feature_order()
        return node.feature_order[: self.growth.max_features]

    def _accept_answer(self, node: Node, layout: HistogramLayout, answer: Any) -> Coroutine[None]:
        """Set the node's summary, value and histogram; on a new scale if its own is too coarse."""
        is_logarithmic = self.context.is_logarithmic
        summary, sums = answer
        for _ in range(MAX_RESCALINGS):
            if summary.fits_scale:
                break
            node.scale = summary.choose_scale(is_logarithmic)
            [(summary, sums)] = yield [node.create_query(layout)]
        node.summary, node.histogram = summary, Histogram(layout, sums)
        weight = summary.weight * node.scale.weight_scale
        if self.context.class_count:
            search = node.search or self.context.create_search(node.seed)
            node.value, node.impurity = search.load_classes(weight, summary.class_weights)
            return
        node.value, target_scale = summary.means, node.scale.target_scale
        node.impurity = summary.cost / (weight * len(node.value)) / target_scale
        node.impurity /= 1 if is_logarithmic else target_scale

    def _bound_values(self, parent: Node) -> None:
        """Divide the parent's monotonic bounds between its children, and clip their values."""
        assert parent.split is not None
        if (signs := self.growth.monotonic) is None:
            return
        lower, upper = parent.bounds
        if sign := int(signs[parent.split.feature]):
            low_child, high_child = parent.children[::sign]
            middle = min(max((low_child.value[-1] + high_child.value[-1]) / 2, lower), upper)
            low_child.bounds, high_child.bounds = (lower, middle), (middle, upper)
        for child in parent.children:
            if (
                value := min(max(child.value[-1], child.bounds[0]), child.bounds[1])
            ) != child.value[-1]:
                child.value = np.array([1 - value, value][-len(child.value) :])

    def _continue_node(self, node: Node) -> None:
        if node.impurity > 0 and self._may_split(node):
            if not self._is_gathered(node):
                return self._resume(self._search_node(node), None)
            self.gathered_nodes.append(node)
        node.search = node.histogram = None

    def _search_node(self, node: Node) -> Coroutine[None]:
        context, growth = self.context, self.growth
        order, node.feature_order = node.feature_order, ()
        self._start_search(node, order[0])
        search, stop = FeatureSearch(context, node, self.corrected_features), growth.max_features
        split = yield from search.search_features(order[:stop], 0)
        if split is None and not self._searches_all:
            [(_, sums)] = yield [node.create_query(context.full_layout)]
            node.histogram = Histogram(context.full_layout, sums)
            for index in range(stop or 0, len(order)):
                if split := (yield from search.search_features([order[index]], index)):
                    break
        node.search = None
        min_gain = growth.min_impurity_decrease * (1 - TIE_TOLERANCE)
        if split and split.gain * (node.summary.weight / self.root.summary.weight) >= min_gain:
            node.split = split
        if node.split is None or not self._searches_all:
            node.histogram = None
        if node.split and not growth.max_leaf_nodes:
            yield from self._visit_children(node)

    def _start_search(self, node: Node, feature: int) -> None:
        assert node.histogram is not None
        context, summary, scale = self.context, node.summary, node.scale
        bounds: Any = node.bounds
        cost = node.impurity * summary.weight * scale.weight_scale
        if not context.class_count:
            cost = summary.cost
            node.search.load_targets(cost, *summary.scaled_range)
            if self.growth.monotonic is not None:
                bounds = scale_targets(np.array(bounds), scale.numbers, context.is_logarithmic)
        min_weight = summary.min_weight * scale.weight_scale
        if min_weight < 2**-40 and cost < node.row_count * 2**-40:
            raise ValueError(
                f"A node's cost lies in rows whose sample_weight is {summary.min_weight:.3g}, "
                f"beside a total of {summary.weight:.3g}. Sums across partitions cannot resolve "
                "that; narrow the range of the weights, or fit in memory."
            )
        min_leaf_weight = self.growth.min_weight_fraction_leaf * self.root.summary.weight
        bins = node.histogram.get_bins(context, feature)
        node.search.start_search(bins, min_weight, min_leaf_weight * scale.weight_scale, *bounds)

    def create_subtree_parameters(self, node: Node) -> GrowthParameters:
        """Return those under which a gathered node grows as it would in the whole tree."""
        growth, ratio = self.growth, self.root.summary.weight / node.summary.weight
        return replace(
            growth,
            max_depth=growth.max_depth and growth.max_depth - len(node.path),
            min_weight_fraction_leaf=growth.min_weight_fraction_leaf * ratio,
            min_impurity_decrease=growth.min_impurity_decrease * ratio,
            value_bounds=node.bounds,
            corrected_features=self.corrected_features,
        )


def _compare_priorities(first: Node, second: Node) -> int:
    """The greater gain goes first, and of two that tie the one further left."""
    a, b = (node.split.gain * node.summary.weight for node in (first, second) if node.split)
    is_first = first.path < second.path if abs(a - b) <= TIE_TOLERANCE * max(a, b) else a > b
    return -1 if is_first else 1
