"""Run the histogram stages of the split search on one feature of a root node."""

import numpy as np

from treecore._criteria.registry import CRITERIA
from treecore._growth.builder import acquire_worker, create_grower, quantize
from treecore._growth.parameters import GrowthParameters
from treecore._growth.targets import Targets


def inspect_stages(criterion, x, y, weights=None, *, boundary=0, min_samples_leaf=1):
    """Return each stage's output by name. Two shards of the rows meet at index `boundary`."""
    if CRITERIA[criterion].task == "classification":
        targets = Targets(y.astype(np.int32)[:, None], (int(y.max()) + 1,))
    else:
        targets = Targets(y.astype(float)[:, None])
    matrix = quantize(x[:, None], np.zeros(1, np.int32))
    parameters = GrowthParameters(criterion, min_samples_leaf=min_samples_leaf)
    grower = create_grower(matrix, targets, parameters, weights, 0)
    worker = acquire_worker(matrix, parameters)
    grower.register_worker(worker)
    return grower.inspect_stages(worker, 0, boundary)
