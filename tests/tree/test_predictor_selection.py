"""Selection of the prediction kernel."""

import numpy as np

from treecore import RegressionTree
from treecore._tree.batch_predictor import BatchPredictor
from treecore._tree.predictor_selection import PredictorSelector


def test_repeated_calls_amortize_the_batch_predictor():
    X = np.arange(2000.0)[:, None]
    tree = RegressionTree(min_samples_leaf=1).fit(X, X[:, 0]).tree_
    selector = PredictorSelector([tree], [tree.value[:, 0]], 1.0)
    selected = [type(selector.select_predictor(X[:count])) for count in (400, 400, 400, 300, 10)]
    assert [kind is BatchPredictor for kind in selected] == [False, False, True, True, False]
