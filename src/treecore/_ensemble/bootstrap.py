"""Bootstrap samples as counts. A sample is drawn again from its seed whenever it is needed."""

import math
from typing import TYPE_CHECKING

import numpy as np

from treecore._common.threads import check_cancellation

from .sampling import accumulate_weights, add_draws

if TYPE_CHECKING:
    from treecore._common.arrays import Floats, Ints

MAX_DRAWS = 2**31 - 1
_DRAWS_PER_BATCH = 2**22
# A shorter period gives out-of-bag predictions more trees, but lowers the recall of rare classes.
WITHHOLDING_PERIOD = 8


class Bootstrap:
    """Draws `n_draws` of `n_rows` rows with replacement, in proportion to their `weights`.

    A row with k expected draws is out of bag with probability exp(-k), so a row of large weight
    would be in every sample. Under unequal weights, a row of k > 1 is therefore withheld from one
    tree in every `WITHHOLDING_PERIOD`. Its weight in the others grows to preserve k.
    """

    def __init__(self, n_rows: int, n_draws: int, weights: Floats | None) -> None:
        if n_rows < 1 or (weights is not None and weights.shape != (n_rows,)):
            raise ValueError("A bootstrap needs rows, and one weight for each.")
        self.n_rows = n_rows
        self.n_draws = n_draws
        self._weights: Floats | None = None
        self._threshold = math.inf
        if weights is not None and weights.min() < weights.max():
            # Scaling by a power of two keeps the sum finite, and integer weights exact.
            self._weights = np.ldexp(weights, -np.frexp(weights.max())[1])
            if has_unequal_weights(weights):
                # Without the zeros, the rounding of the sum is independent of dropped rows.
                self._threshold = self._weights[weights > 0].sum() / n_draws

    def draw_counts(self, seed: int, tree_index: int | None = None) -> Floats:
        """How often each row is drawn. If `tree_index` is None, no row is withheld."""
        ends, guide = self._build_distribution(tree_index)
        counts = np.zeros(self.n_rows)
        for first in range(0, self.n_draws, _DRAWS_PER_BATCH):
            check_cancellation()
            stop = min(first + _DRAWS_PER_BATCH, self.n_draws)
            add_draws(counts, seed, first, stop, ends, guide)
        return counts

    def _build_distribution(self, tree_index: int | None) -> tuple[Floats | None, Ints | None]:
        if self._weights is None:
            return None, None
        ends, guide = np.empty(self.n_rows), np.empty(self.n_rows, np.int32)
        threshold = math.inf if tree_index is None else self._threshold
        accumulate_weights(
            self._weights, threshold, tree_index or 0, WITHHOLDING_PERIOD, ends, guide
        )
        if ends[-1] == 0:  # every row was withheld
            return self._build_distribution(None)
        return ends, guide


def has_unequal_weights(weights: Floats) -> bool:
    """Return whether the positive `weights` differ."""
    return bool(weights[weights > 0].min() < weights.max())
