"""Thresholds computed in Python equal those of the split search."""

import numpy as np
import pytest

import treecore
from treecore._common.midpoints import compute_midpoints


@pytest.mark.parametrize(
    "pair",
    [(0.1, 0.3), (1 + 2**-52, 1 + 2**-51), (1e308, 1.7e308), (-1e308, 1e308), (5e-324, 25e-324)],
)
def test_midpoint_equals_the_threshold_of_best_split(pair):
    values = np.array(pair)
    assert compute_midpoints(*values) == treecore.best_split(values[:, None], [0, 1]).threshold
