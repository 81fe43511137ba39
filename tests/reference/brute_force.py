"""A naive CART in rational arithmetic, written from the documented rules alone.

Every candidate split is tried, and each side's cost is computed from scratch. Logarithms are
taken to 90 digits. Where the rules leave the answer to rounding, `AmbiguousResultError` is raised.
"""

import itertools
import math
import operator
from collections import Counter
from dataclasses import dataclass, field
from decimal import Context, Decimal
from fractions import Fraction
from functools import cache

import numpy as np

# The tie tolerance is "about 1e-12", so a relative gap between these two is ambiguous.
MAX_TIED_GAP = Fraction(1, 10**14)
MIN_DISTINCT_GAP = Fraction(1, 10**10)
LOG_ROUNDING_ERROR = Fraction(1, 10**55)
DECIMAL_CONTEXT = Context(prec=90)


class AmbiguousResultError(Exception):
    """The rules allow more than one answer for this input."""


@cache
def compute_integer_log(number):
    return Fraction(DECIMAL_CONTEXT.ln(Decimal(number)))


def log(ratio):
    return compute_integer_log(ratio.numerator) - compute_integer_log(ratio.denominator)


def is_near_tie(a, b):
    return a != b and abs(a - b) < MIN_DISTINCT_GAP * max(abs(a), abs(b))


def is_at_least(a, b):
    if is_near_tie(a, b):
        raise AmbiguousResultError("a limit is met only to within rounding")
    return a >= b


def sum_weights_by_value(y, w):
    totals = Counter()
    for value, weight in zip(y, w, strict=True):
        totals[value] += weight
    return totals


def compute_mean(y, w):
    return sum(value * weight for value, weight in zip(y, w, strict=True)) / sum(w)


def find_weighted_median(pairs, compare=operator.ge):
    """The first value by which (value, weight) pairs reach half of their weight."""
    cumulative_weights = list(itertools.accumulate(weight for _, weight in pairs))
    return next(
        v
        for (v, _), s in zip(pairs, cumulative_weights, strict=True)
        if compare(2 * s, cumulative_weights[-1])
    )


def compute_median(y, w):
    """The middle of the interval of values with the least absolute error."""
    pairs = sorted(sum_weights_by_value(y, w).items())
    return (
        find_weighted_median(pairs, is_at_least) + find_weighted_median(pairs[::-1], is_at_least)
    ) / 2


def squared_error(y, w):
    center = compute_mean(y, w)
    return sum(
        weight * (value - center) ** 2 for value, weight in sum_weights_by_value(y, w).items()
    )


def absolute_error(y, w):
    pairs = sorted(zip(y, w, strict=True))
    center = find_weighted_median(pairs)
    return sum(weight * abs(value - center) for value, weight in pairs)


def poisson(y, w):
    """Half the deviance."""
    totals = sum_weights_by_value(y, w)
    if len(totals) == 1:
        return 0
    log_mean = log(compute_mean(y, w))
    return sum(weight * v * (log(v) - log_mean) for v, weight in totals.items() if v)


def gini(y, w):
    total = sum(w)
    return sum(
        class_weight * (1 - class_weight / total)
        for class_weight in sum_weights_by_value(y, w).values()
    )


def entropy(y, w):
    total = sum(w)
    nats = sum(
        class_weight * log(total / class_weight)
        for class_weight in sum_weights_by_value(y, w).values()
    )
    return nats / compute_integer_log(2)


def zero_one(y, w):
    return sum(w) - max(sum_weights_by_value(y, w).values())


COSTS = {f.__name__: f for f in (squared_error, absolute_error, poisson, gini, entropy, zero_one)}
CLASSIFICATION = ("gini", "entropy", "zero_one")


def compute_midpoint(low, high):
    middle = float((Fraction(low) + Fraction(high)) / 2)
    return middle if middle < high else low


@dataclass
class Split:
    feature: int
    threshold: float | None
    categories: frozenset | None  # those of the node that go left
    missing_left: bool | None  # None: the children's weights differ only by rounding
    left: tuple
    right: tuple
    gain: Fraction = Fraction(0)


@dataclass
class Node:
    rows: tuple
    depth: int = 0
    bounds: tuple = (-math.inf, math.inf)
    split: Split | None = None
    children: list = field(default_factory=list)


class BruteForce:
    """One training problem. The keyword arguments mean what they do for the estimators."""

    def __init__(
        self,
        X,
        y,
        sample_weight=None,
        *,
        criterion,
        categorical_features=(),
        max_depth=None,
        min_samples_split=2,
        min_samples_leaf=1,
        min_weight_fraction_leaf=0.0,
        min_impurity_decrease=0.0,
        max_leaf_nodes=None,
        monotonic_cst=None,
        ccp_risk="impurity",
    ):
        self.columns = np.asarray(X, dtype=float).T.tolist()
        outputs = np.reshape(y, (len(y), -1)).T.tolist()
        self.outputs = [[Fraction(value) for value in output] for output in outputs]
        weights = np.ones(len(y)) if sample_weight is None else sample_weight
        self.weights = [Fraction(float(weight)) for weight in weights]
        self.rows = tuple(row for row, weight in enumerate(self.weights) if weight)
        self.criterion = criterion
        self.categorical = categorical_features
        self.max_depth = math.inf if max_depth is None else max_depth
        self.min_samples_split = min_samples_split
        self.min_samples_leaf = min_samples_leaf
        self.min_weight = Fraction(min_weight_fraction_leaf) * self.sum_weights(self.rows)
        self.min_gain = Fraction(min_impurity_decrease) * self.sum_weights(self.rows)
        self.max_leaf_nodes = max_leaf_nodes or math.inf
        self.directions = monotonic_cst or [0] * len(self.columns)
        self.risk = "zero_one" if ccp_risk == "error" else criterion
        self.compute_cost = cache(self.compute_cost)

    def sum_weights(self, rows):
        return sum(self.weights[row] for row in rows)

    def get_targets(self, rows):
        """The values and weights of these rows, for each output."""
        w = [self.weights[row] for row in rows]
        return [([output[row] for row in rows], w) for output in self.outputs]

    def compute_cost(self, rows, criterion=None):
        costs = [COSTS[criterion or self.criterion](y, w) for y, w in self.get_targets(rows)]
        return Fraction(sum(costs), len(costs))

    def compute_centers(self, rows):
        """A leaf's value for each output. For labels 0 and 1 it is the probability of class 1."""
        center = compute_median if self.criterion == "absolute_error" else compute_mean
        return [center(y, w) for y, w in self.get_targets(rows)]

    def list_partitions(self, rows, feature):
        """Every way to split on one column, in the order that ties are broken."""
        x = self.columns[feature]
        missing = any(math.isnan(x[row]) for row in rows)
        values = sorted({x[row] for row in rows if not math.isnan(x[row])})
        if feature in self.categorical:
            tests = [
                (None, frozenset(values[:1]).union(others))
                for size in range(len(values))
                for others in itertools.combinations(values[1:], size)
            ]
        else:
            thresholds = [
                *itertools.starmap(compute_midpoint, itertools.pairwise(values)),
                math.inf,
            ]
            tests = [(threshold, None) for threshold in thresholds]
        for threshold, categories in tests:
            left_values = categories or {value for value in values if value <= threshold}
            for side in (True, False) if missing else (False,):
                left = tuple(r for r in rows if (side if math.isnan(x[r]) else x[r] in left_values))
                right = tuple(r for r in rows if r not in left)
                if left and right:
                    missing_left = side if missing else self.is_left_heavier(left, right)
                    yield Split(feature, threshold, categories, missing_left, left, right)

    def is_left_heavier(self, left, right):
        a, b = self.sum_weights(left), self.sum_weights(right)
        return None if is_near_tie(a, b) else a >= b

    def is_allowed(self, split, bounds):
        for rows in split.left, split.right:
            if len(rows) < self.min_samples_leaf:
                return False
            if not is_at_least(self.sum_weights(rows), self.min_weight):
                return False
            # A mean of 0 would have infinite deviance on any later count.
            if self.criterion == "poisson" and not all(self.compute_centers(rows)):
                return False
        if direction := self.directions[split.feature]:
            ends = [self.compute_centers(split.left)[0], self.compute_centers(split.right)[0]][
                ::direction
            ]
            chain = [bounds[0], *ends, bounds[1]]
            return all(is_at_least(b, a) for a, b in itertools.pairwise(chain))
        return True

    def list_candidates(self, rows, feature, bounds=(-math.inf, math.inf)):
        splits = [
            split for split in self.list_partitions(rows, feature) if self.is_allowed(split, bounds)
        ]
        for split in splits:
            split.gain = (
                self.compute_cost(rows)
                - self.compute_cost(split.left)
                - self.compute_cost(split.right)
            )
        return splits

    def find_best_splits(self, node):
        """Return the best split, or the tied subsets of the best categorical column, if any."""
        cost = self.compute_cost(node.rows)
        if cost == 0:
            return []
        features = range(len(self.columns))
        splits = [s for f in features for s in self.list_candidates(node.rows, f, node.bounds)]
        max_gain = max((split.gain for split in splits), default=0)
        tied_splits = [split for split in splits if max_gain - split.gain < MIN_DISTINCT_GAP * cost]
        if not tied_splits:
            return []
        first = tied_splits[0]
        if max_gain - first.gain > MAX_TIED_GAP * cost:
            raise AmbiguousResultError("two gains differ by about the tolerance")
        if first.categories is None:
            return [first]
        return [split for split in tied_splits if split.feature == first.feature]

    def select_split(self, node, actual_left_rows):
        if node.depth >= self.max_depth or len(node.rows) < self.min_samples_split:
            return None
        splits = self.find_best_splits(node)
        if not splits or (self.min_gain and not is_at_least(splits[0].gain, self.min_gain)):
            return None
        return next((s for s in splits if actual_left_rows.get(node.rows) == s.left), splits[0])

    def expand_node(self, node, split):
        bounds = [node.bounds, node.bounds]
        if direction := self.directions[split.feature]:
            middle = (
                self.compute_centers(split.left)[0] + self.compute_centers(split.right)[0]
            ) / 2
            bounds = [(node.bounds[0], middle), (middle, node.bounds[1])][::direction]
        node.split = split
        node.children = [
            Node(rows, node.depth + 1, limits)
            for rows, limits in zip((split.left, split.right), bounds, strict=True)
        ]

    def grow_tree(self, actual_left_rows=None):
        """Grow best first, then remove the zero-gain subtrees.

        The rules do not order tied subsets of one column, so `actual_left_rows` may map a node's
        rows to those that another tree sent left. That split is used only if it is among the best.
        """
        root = Node(self.rows)
        frontier, new_nodes, n_leaves, lowest_tie = [], [root], 1, math.inf
        while True:
            frontier += [
                (node, s)
                for node in new_nodes
                if (s := self.select_split(node, actual_left_rows or {}))
            ]
            frontier.sort(key=lambda entry: entry[1].gain)
            if not frontier or n_leaves >= self.max_leaf_nodes:
                break
            node, split = frontier.pop()
            margin = MIN_DISTINCT_GAP * self.compute_cost(node.rows)
            if frontier and split.gain - frontier[-1][1].gain < margin:
                lowest_tie = min(lowest_tie, split.gain - margin)
            self.expand_node(node, split)
            new_nodes, n_leaves = node.children, n_leaves + 1
        if frontier and frontier[-1][1].gain >= lowest_tie:
            raise AmbiguousResultError("nodes with tied gains compete for the last leaves")
        self.remove_zero_gain_subtrees(root)
        return root

    def remove_zero_gain_subtrees(self, node):
        """Return the summed risk of the leaves that remain."""
        node_risk = self.compute_cost(node.rows, self.risk)
        if not node.children:
            return node_risk
        subtree_risk = sum(self.remove_zero_gain_subtrees(child) for child in node.children)
        if node_risk - subtree_risk <= LOG_ROUNDING_ERROR * node_risk:
            node.split, node.children = None, []
            return node_risk
        if node_risk - subtree_risk < MIN_DISTINCT_GAP * node_risk:
            raise AmbiguousResultError("a subtree has a gain within rounding error of zero")
        return subtree_risk

    def compute_prediction(self, node):
        """Per output, the leaf's value, or its class probabilities in sorted order."""
        low, high = node.bounds
        if self.criterion not in CLASSIFICATION:
            return [min(max(center, low), high) for center in self.compute_centers(node.rows)]
        if node.bounds != (-math.inf, math.inf):
            probability = min(max(self.compute_centers(node.rows)[0], low), high)
            return [1 - probability, probability]
        return [
            sum_weights_by_value(y, w)[label] / sum(w)
            for (y, w), output in zip(self.get_targets(node.rows), self.outputs, strict=True)
            for label in sorted({output[row] for row in self.rows})
        ]
