"""What the stages of one search share."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from hashlib import blake2b
from time import monotonic
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Ints
from treecore._common.dispatch import load_kernel
from treecore._common.threads import run_tasks

from .features import Features
from .objective import Objective
from .splits import Split, count_leaves, decode_splits, find_leaves

if TYPE_CHECKING:
    from .solver import Solver

MAX_CACHED_SOLUTIONS = 100_000


class Solution(NamedTuple):
    """A tree and its cost, in the units of the `Objective`."""

    tree: Split | None
    cost: float


@dataclass
class SearchContext:
    """A node is given by its `order`, which is `features.order` without the other nodes' rows."""

    objective: Objective
    features: Features
    deadline: float
    n_threads: int
    is_timed_out: bool = False
    _solutions: dict[tuple[int, bytes], Solution] = field(default_factory=dict)
    _idle_solvers: list[Solver] = field(default_factory=list)

    def check_deadline(self) -> bool:
        """Return whether the deadline has passed. If so, the caller abandons its work."""
        if monotonic() >= self.deadline:
            self.is_timed_out = True
        return self.is_timed_out

    def run_tasks[Item, Result](
        self, task: Callable[[Item], Result], items: Iterable[Item]
    ) -> list[Result]:
        return run_tasks(task, items, self.n_threads)

    def call_solver[Result](self, function: Callable[[Solver], Result]) -> Result:
        """Call `function` with a solver that no other thread uses."""
        try:
            solver = self._idle_solvers.pop()
        except IndexError:
            solver = load_kernel("_optimal.solver").Solver(self.objective, self.features.ranks)
        result = function(solver)
        if solver.is_timed_out:
            self.is_timed_out = True
        self._idle_solvers.append(solver)
        return result

    def solve(
        self,
        order: Ints,
        depth: int,
        cutoff: float = math.inf,
        feature_bounds: Floats | None = None,
    ) -> tuple[Solution, float]:
        """Return the result of `Solver.solve`: a solution and a lower bound."""
        bounds = np.zeros(len(order)) if feature_bounds is None else feature_bounds
        pairs, cost, bound = self.call_solver(
            lambda solver: solver.solve(order, depth, cutoff, bounds, self.deadline)
        )
        return Solution(decode_splits(pairs), cost), bound

    def solve_cached(self, order: Ints, depth: int) -> Solution:
        """Solve a node, unless the local search has met it before."""
        key = depth, blake2b(order[0].tobytes(), digest_size=16).digest()
        if (solution := self._solutions.get(key)) is None:
            solution, _ = self.solve(order, depth)
            if len(self._solutions) < MAX_CACHED_SOLUTIONS:
                self._solutions[key] = solution
        return solution

    def evaluate_tree(self, tree: Split | None, order: Ints) -> Solution:
        """Compute the cost of `tree` on a node's rows; infinity if it breaks the leaf limits."""
        rows, leaf_count = order[0].astype(np.intp), count_leaves(tree)
        leaves = find_leaves(tree, self.features, rows)
        if tree is not None and not self.objective.allows_leaves(rows, leaves, leaf_count):
            return Solution(tree, math.inf)
        cost = float(self.objective.compute_losses(rows, leaves).sum())
        return Solution(tree, cost + self.objective.alpha * leaf_count)

    def allows_split(self, split: Split, order: Ints) -> bool:
        return self.objective.allows_leaves(
            order[0], split.mark_left_rows(self.features, order[0]), 2
        )

    def select_better(self, incumbent: Solution, candidate: Solution) -> Solution:
        is_better = candidate.cost < incumbent.cost - self.objective.tolerance
        return candidate if is_better else incumbent

    def list_children(self, split: Split, order: Ints) -> list[tuple[Split | None, Ints]]:
        """Return each child's subtree and order."""
        is_left = self.features.ranks[split.feature] <= split.rank
        return [
            (split.left, filter_order(order, is_left)),
            (split.right, filter_order(order, ~is_left)),
        ]


def filter_order(order: Ints, is_kept: NDArray[np.bool_]) -> Ints:
    """Select rows by a mask over all rows of the table."""
    return order.compress(is_kept[order].ravel()).reshape(len(order), -1)


def join_subtrees(split: Split, left: Solution, right: Solution) -> Solution:
    return Solution(split._replace(left=left.tree, right=right.tree), left.cost + right.cost)
