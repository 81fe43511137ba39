"""The weights of one tree's rows, which a worker draws from their indices in the table."""

from typing import NamedTuple

import numpy as np

from treecore._common.arrays import Floats
from treecore._ensemble.bootstrap import WITHHOLDING_PERIOD

from .dataset import multiply_class_weights
from .draws import draw_poisson_counts
from .shard import Shard


class Sample(NamedTuple):
    """A Poisson bootstrap: a row is drawn `rate` times its weight, on average.

    Unlike a fixed number of draws, it needs nothing from other shards. Without a `rate`, the
    sample is all rows with their own weights.
    """

    tree_index: int
    seed: int = 0
    rate: float | None = None
    withholds_rows: bool = False
    class_weights: Floats | None = None

    def draw_weights(self, shard: Shard) -> Floats | None:
        if self.rate is None:
            return shard.weights
        counts = self.draw_counts(shard)
        table = self.class_weights
        return counts if table is None else multiply_class_weights(table, shard, counts)

    def draw_counts(self, shard: Shard) -> Floats:
        rate, weights = self.rate or 0.0, shard.weights
        rates = np.broadcast_to(rate, len(shard.y)) if weights is None else weights * rate
        threshold = 1.0 if self.withholds_rows else np.inf
        return draw_poisson_counts(
            rates, self.seed, shard.first_row, threshold, self.tree_index, WITHHOLDING_PERIOD
        )
