"""Training with the rows left on the workers, against Spark MLlib, xgboost.dask and a local fit."""

from collections.abc import Iterator
from functools import partial

from bench.cases import TREECORE, Case, Entry, Target
from bench.clusters import CORE_COUNT, DaskLearner, SparkLearner, XGBoostDask, measure_cluster_fit
from bench.data import FriedmanSource, RealSource, take_first_tenth
from bench.learners import Treecore

SOURCE = FriedmanSource(5_000_000, 20)
LOCAL, TENTH = "local fit", "a tenth of the rows"
BOOSTER_PARAMETERS = {"n_estimators": 100, "max_depth": 6, "learning_rate": 0.1}

TARGETS = [
    Target(
        "Dask, tree of depth 10 and forest", "^dask-spark/.*time", SparkLearner.name, at_least=10
    ),
    Target("Dask, their error", "^dask-spark/.*error", SparkLearner.name, at_most=1),
    Target("Dask, binned booster", "^dask-booster/.*time", XGBoostDask.name, at_least=1),
    Target("Dask, tree of depth 8", "^dask-depth-8/.*time", LOCAL, at_most=2),
    Target("Dask, bytes sent at 10x the rows", "^dask-depth-8/.*bytes", TENTH, at_most=1.5),
]


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    create_case = partial(Case, source=SOURCE, tolerance=None)
    measure_time, measure_bytes = (partial(measure_cluster_fit, q) for q in ("time", "bytes"))
    tree = DaskLearner("RegressionTree", max_depth=8)
    entries = [Entry(TREECORE, tree, measure_time), Entry(LOCAL, Treecore(CORE_COUNT, max_depth=8))]
    yield create_case("dask-depth-8", entries=entries, variant="time")
    entries = [Entry(TREECORE, tree, measure_bytes)]
    entries.append(Entry(TENTH, tree, measure_bytes, take_first_tenth))
    yield create_case("dask-depth-8", entries=entries, variant="bytes")

    # MLlib's regression forest draws a third of the columns.
    forest = {"n_estimators": 8, "max_depth": 10, "max_features": 7, "random_state": 0}
    booster = {"splitter": "binned", "max_leaf_nodes": 64, "subsample": 1.0, "max_features": None}
    comparisons = {
        ("dask-spark", "tree"): [
            DaskLearner("RegressionTree", max_depth=10, min_samples_leaf=1),
            SparkLearner(maxDepth=10),
        ],
        ("dask-spark", "forest"): [
            DaskLearner("RegressionForest", **forest),
            SparkLearner(maxDepth=10, numTrees=forest["n_estimators"]),
        ],
        ("dask-booster", "depth-6"): [
            DaskLearner("RegressionBooster", **booster, **BOOSTER_PARAMETERS),
            XGBoostDask(**BOOSTER_PARAMETERS),
        ],
    }
    for (group, name), learners in comparisons.items():
        for quantity in "time", "error":
            measure = partial(measure_cluster_fit, quantity)
            entries = [Entry(learner.name, learner, measure) for learner in learners]
            yield create_case(group, entries=entries, variant=f"{name}-{quantity}")
