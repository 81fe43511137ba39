"""Optimal trees, on the numeric columns of real tables: time to a proof, and error."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from importlib import import_module
from typing import Any

import numpy as np

from bench.cases import TREECORE, Case, Entry, Target, Tier
from bench.data import RealSource, Table, encode_as_array
from bench.learners import Learner, Treecore
from bench.measures import Measurement, time_call, warm_up

MAX_ROW_COUNT = 15_000
MAX_SECONDS = 600  # for a baseline's proof
# STreeD takes a binary column for each threshold, and its time grows with their number to the
# power of the depth. It gets the first rows of a table that have at most this many, by depth.
MAX_THRESHOLD_COUNTS = {2: 1600, 3: 400}
GREEDY = "greedy"
# These fit in three minutes; --full has every table.
DEFAULT_TABLES = {
    "optimal-proof": {"adult", "credit_data", "letter"},  # at depth 3; depth 2 has all
    "optimal-regression": {"airfoil", "concrete"},
    "optimal-anytime": {"adult", "credit_data"},
}

TARGETS = [
    Target("Time to a proven optimum", "^optimal-proof/", "ConTree", at_least=3, mean=True),
    Target("The same at depth 2", "^optimal-proof/.*depth-2", "ConTree", mean=True),
    Target("The same at depth 3", "^optimal-proof/.*depth-3", "ConTree", mean=True),
    Target("Time to an optimal regression", "^optimal-regression/", "STreeD", 10, mean=True),
    Target("Depth 4: error in 5 s, beside 25 s", "^optimal-anytime/", "ConTree", at_most=1),
    Target("Held-out error at depth 3", "^optimal-held-out/", GREEDY, at_most=0.93, mean=True),
]


class OptimalTree(Treecore):
    def create_estimator(self, table: Table) -> Any:
        task = "Classification" if table.is_classification else "Regression"
        estimator_class = getattr(import_module("treecore"), f"Optimal{task}Tree")
        return estimator_class(n_jobs=self.thread_count, **self.parameters)

    def is_optimal(self, model: Any) -> bool:
        return model.is_optimal_


class ConTree(Learner):
    name, package = "ConTree", "pycontree"

    def fit(self, X: Any, table: Table) -> Any:
        return import_module(self.package).ConTree(**self.parameters).fit(X, table.y)

    def is_optimal(self, model: Any) -> bool:
        return model._config.is_within_time_limit()  # it has no public attribute for this


class STreeD(Learner):
    name, package = "STreeD", "pystreed"

    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        return np.hstack([x[:, None] <= np.unique(x)[:-1] for x in table.X.T]).astype(np.int32)

    def fit(self, X: Any, table: Table) -> Any:
        regressor = import_module(self.package).STreeDRegressor
        return regressor(cost_complexity=0, **self.parameters).fit(X, table.y)

    def is_optimal(self, model: Any) -> bool:
        return model.fit_result.is_optimal()


def select_numeric_columns(row_count: int, table: Table) -> Table:
    return replace(table, X=encode_as_array(table.X.select_dtypes("number"))).head(row_count)


def limit_thresholds(max_count: int, table: Table) -> Table:
    """Return the longest prefix of the rows that has at most `max_count` thresholds."""
    table = select_numeric_columns(MAX_ROW_COUNT, table)
    new_value_rows = np.concatenate([np.unique(x, return_index=True)[1] for x in table.X.T])
    new_value_rows = np.sort(new_value_rows[new_value_rows > 0])
    return table.head(new_value_rows[max_count]) if len(new_value_rows) > max_count else table


def compute_error(table: Table, predicted: np.ndarray) -> float:
    """Return the misclassification rate, or 1 - R²."""
    if table.is_classification:
        return float(np.mean(predicted != table.y))
    return float(np.mean((predicted - table.y) ** 2) / np.var(table.y))


def measure_proof_time(learner: Any, table: Table) -> Measurement | None:
    """Return None if the search does not finish."""
    warm_up(learner, table.head(10))
    X = learner.prepare_input(table, is_fitting=True)
    seconds, model = time_call(lambda: learner.fit(X, table))
    work = {"error": compute_error(table, model.predict(X))}
    return Measurement(seconds, work=work) if learner.is_optimal(model) else None


def measure_training_error(learner: Learner, table: Table) -> Measurement:
    return Measurement(compute_error(table, learner.fit_table(table).predict(table.X)), "")


def measure_held_out_error(learner: Learner, table: Table) -> Measurement:
    """Hold out a quarter of the rows; of a small table, each quarter in turn."""
    errors = []
    for fold in range(4 if len(table.y) < 5000 else 1):
        is_held_out = np.arange(len(table.y)) % 4 == fold
        model, held_out = learner.fit_table(table.take(~is_held_out)), table.take(is_held_out)
        errors.append(compute_error(held_out, model.predict(held_out.X)))
    return Measurement(float(np.mean(errors)), "")


def create_case(
    group: str, source: RealSource, depth: int, learners: list[Learner], measure: Any
) -> Case:
    is_default = source.name in DEFAULT_TABLES[group] or (group, depth) == ("optimal-proof", 2)
    return Case(
        group,
        source,
        [Entry(learner.name, learner, measure) for learner in learners],
        f"depth-{depth}",
        Tier.DEFAULT if is_default else Tier.FULL,
        tolerance=0.0,
    )


def create_classification_cases(source: RealSource) -> Iterator[Case]:
    source = replace(source, transform=partial(select_numeric_columns, MAX_ROW_COUNT))
    for group, depth, timeout, baseline_timeout, measure in [
        ("optimal-proof", 2, None, MAX_SECONDS, measure_proof_time),
        ("optimal-proof", 3, None, MAX_SECONDS, measure_proof_time),
        ("optimal-anytime", 4, 5, 25, measure_training_error),
    ]:
        learners = [
            OptimalTree(criterion="zero_one", max_depth=depth, min_samples_leaf=1, timeout=timeout),
            ConTree(max_depth=depth, time_limit=baseline_timeout),
        ]
        yield create_case(group, source, depth, learners, measure)


def create_regression_cases(source: RealSource) -> Iterator[Case]:
    for depth, max_count in MAX_THRESHOLD_COUNTS.items():
        learners = [
            OptimalTree(max_depth=depth, min_samples_leaf=1, timeout=None),
            STreeD(max_depth=depth, time_limit=MAX_SECONDS),
        ]
        prefix = replace(source, transform=partial(limit_thresholds, max_count))
        yield create_case("optimal-regression", prefix, depth, learners, measure_proof_time)


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for table in real_sources.values():
        source, has_classes = replace(table, raw=True), table.is_classification
        yield from (create_classification_cases if has_classes else create_regression_cases)(source)
        entries = [
            Entry(TREECORE, OptimalTree(), measure_held_out_error),
            Entry(GREEDY, Treecore(max_depth=3), measure_held_out_error),
        ]
        source = replace(source, transform=partial(select_numeric_columns, MAX_ROW_COUNT * 4 // 3))
        yield Case("optimal-held-out", source, entries)
