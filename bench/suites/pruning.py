"""Pruning, and the model file."""

from collections.abc import Iterator
from functools import partial

from bench.cases import (
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    Tier,
    create_comparison_entries,
)
from bench.data import FriedmanSource, RealSource, Table
from bench.learners import Learner, Sklearn, Treecore
from bench.measures import Measurement, measure_file_cost, measure_repeated_fit_time, time_call

TARGETS = [
    Target(
        "Fit and pruning path, 200k x 5",
        "^path/",
        "scikit-learn",
        at_least=100,
        min_row_count=200_000,
    ),
    Target('ccp_alpha="cv", 10 folds', "^cv/", "one fit", at_most=13),
    Target("File size, against a pickle", "^file/.*size", "scikit-learn", at_most=1 / 3),
    Target("Save and load, 100k nodes", "^file/.*(save|load)", "one fit", at_most=1),
    Target("Save and load, against a pickle", "^file/.*(save|load)", "scikit-learn"),
]


def measure_path_time(learner: Learner, table: Table) -> Measurement:
    X = learner.prepare_input(table, is_fitting=True)
    if isinstance(learner, Treecore):
        seconds, path = time_call(lambda: learner.fit(X, table).pruning_path())
    else:
        estimator = learner.create_estimator(table)
        seconds, path = time_call(lambda: estimator.cost_complexity_pruning_path(X, table.y))
    return Measurement(seconds, work={"last alpha": float(path.ccp_alphas[-1])})


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    path = create_comparison_entries([Sklearn], measure_path_time, min_samples_leaf=2)
    yield Case("path", FriedmanSource(20_000, 5), path, tier=Tier.QUICK)
    yield Case("path", FriedmanSource(200_000, 5), path)

    cv = [
        Entry(TREECORE, Treecore(ccp_alpha="cv", cv=10, **LEAF_PARAMETERS)),
        Entry("one fit", Treecore(**LEAF_PARAMETERS), measure_repeated_fit_time),
    ]
    for class_count in (0, 2):
        yield Case(
            "cv", FriedmanSource(100_000, 20, class_count), cv, tier=Tier.QUICK, tolerance=None
        )

    for step in ("size", "save", "load"):
        entries = create_comparison_entries(
            [Sklearn], partial(measure_file_cost, step), min_samples_leaf=1
        )
        if step != "size":
            entries.append(Entry("one fit", Treecore(min_samples_leaf=1)))
        yield Case("file", FriedmanSource(50_000, 10), entries, step, Tier.QUICK)  # 99,999 nodes
