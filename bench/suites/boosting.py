"""Gradient boosting: the defaults' held-out error and fit time, and speed at equal work.

An error is the RMSE, or the root of the Brier score.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from bench.boosters import (
    CatboostBooster,
    LightgbmBooster,
    TreecoreBooster,
    XgboostBooster,
    compute_squared_errors,
)
from bench.cases import Case, Entry, Target, Tier
from bench.data import FriedmanSource, RealSource, Table
from bench.learners import Learner
from bench.measures import (
    Measure,
    Measurement,
    measure_fit_time,
    measure_peak_memory,
    measure_predict_time,
    measure_single_row_time,
    warm_up,
)

MAX_ROW_COUNT = 10_000  # of the tables on which the defaults have their main targets
FOLD_COUNT = 4
MIN_TEST_ROW_COUNT = 1000  # over the folds that are used
EQUAL_WORK = {
    "n_estimators": 100,
    "learning_rate": 0.1,
    "max_leaf_nodes": 31,
    "min_samples_leaf": 20,
    "l2_regularization": 1.0,
    "splitter": "binned",
}
PEERS = LightgbmBooster, XgboostBooster
PEER_NAMES = "LightGBM", "XGBoost"
GENERATED = [
    FriedmanSource(10_000, 20),
    FriedmanSource(100_000, 50, 2),
    FriedmanSource(1_000_000, 20),
]
REAL_NAMES = "magic", "protein", "flights_delay"

TARGETS = [
    Target("Booster error, defaults", "^boost-error/", "CatBoost", at_most=0.98, mean=True),
    Target("Booster error, defaults", "^boost-error/", "CatBoost", at_most=1.1),
    Target("Booster fit, defaults", "^boost-time/", "CatBoost", at_least=4, mean=True),
    Target("Booster error, whole tables", "^boost-whole-error/", "CatBoost", at_most=1, mean=True),
    Target("Booster fit, whole tables", "^boost-whole-time/", "CatBoost", at_least=1, mean=True),
    Target("Booster fit, binned", "^boost-binned/.*/1$", PEER_NAMES, at_least=2, mean=True),
    Target("Booster fit, 2 threads", "^boost-binned/.*/2$", PEER_NAMES, at_least=2, mean=True),
    Target("Booster error, binned", "^boost-binned-error/", "LightGBM", at_most=1.01),
    Target("Booster fit, exact", "^boost-best/", "LightGBM", at_least=1, mean=True),
    Target("Booster fit, exact", "^boost-exact/", "XGBoost", at_least=20, mean=True),
    Target("Booster predict", "^boost-predict/", PEER_NAMES, at_least=3, mean=True),
    Target("Booster predict, one row", "^boost-row/", PEER_NAMES, at_least=3, mean=True),
    Target("Booster memory", "^boost-memory/", "LightGBM", at_most=1),
]


@dataclass(frozen=True)
class HeldOutResult:
    error: float
    seconds: float


def cross_validate(learner: Learner, table: Table) -> HeldOutResult:
    """Hold out a quarter of the rows; on a small table, several quarters in turn."""
    warm_up(learner, table)
    table = replace(table, X=learner.prepare_input(table, is_fitting=True))
    folds, errors, times = np.arange(len(table.y)) % FOLD_COUNT, [], []
    for fold in range(FOLD_COUNT):
        train, test = (table.take(np.flatnonzero(mask)) for mask in (folds != fold, folds == fold))
        start = time.perf_counter()
        model = learner.fit(train.X, train)
        times.append(time.perf_counter() - start)
        errors.extend(compute_squared_errors(model, test.X, test))
        if len(errors) >= MIN_TEST_ROW_COUNT:
            break
    return HeldOutResult(float(np.sqrt(np.mean(errors))), float(np.mean(times)))


class HeldOutMeasures:
    """Two measures that share their fits, which are too slow to repeat."""

    def __init__(self) -> None:
        self._results: dict[Learner, HeldOutResult] = {}

    def measure_error(self, learner: Learner, table: Table) -> Measurement:
        self._results[learner] = result = cross_validate(learner, table)
        return Measurement(result.error, "error")

    def measure_time(self, learner: Learner, table: Table) -> Measurement:
        result = self._results.pop(learner, None) or cross_validate(learner, table)
        return Measurement(result.seconds)


def create_entries(learners: list[Learner], measure: Measure) -> list[Entry]:
    return [Entry(learner.name, learner, measure) for learner in learners]


def create_default_cases(group: str, source: RealSource, thread_count: int) -> Iterator[Case]:
    learners = [cls(thread_count) for cls in (TreecoreBooster, CatboostBooster, LightgbmBooster)]
    measures, tier = HeldOutMeasures(), Tier.DEFAULT if source.row_count < 20_000 else Tier.FULL
    for suffix, measure in ("error", measures.measure_error), ("time", measures.measure_time):
        entries = create_entries(learners, measure)
        yield Case(f"{group}-{suffix}", source, entries, tier=tier, tolerance=None)


def create_equal_work_cases(source: Any, tier: Tier) -> Iterator[Case]:
    def create_case(
        group: str, peers: Any, measure: Measure, thread_count: int | None = None, **changes: Any
    ) -> Case:
        learners = [cls(thread_count or 1, **EQUAL_WORK | changes) for cls in peers]
        learners.insert(0, TreecoreBooster(thread_count or 1, **EQUAL_WORK | changes))
        entries = create_entries(learners, measure)
        return Case(group, source, entries, str(thread_count or ""), tier)

    for thread_count in 1, 2:
        yield create_case("boost-binned", PEERS, measure_fit_time, thread_count)
        yield create_case(
            "boost-best", [LightgbmBooster], measure_fit_time, thread_count, splitter="best"
        )
    if source in GENERATED:
        yield create_case("boost-memory", [LightgbmBooster], measure_peak_memory, n_estimators=10)
    if source is GENERATED[-1]:
        return
    yield create_case("boost-binned-error", [LightgbmBooster], HeldOutMeasures().measure_error)
    depth_limit = {"splitter": "best", "max_depth": 5, "max_leaf_nodes": 32, "n_estimators": 30}
    yield create_case("boost-exact", [XgboostBooster], measure_fit_time, **depth_limit)
    yield create_case("boost-predict", PEERS, measure_predict_time)
    yield create_case("boost-row", PEERS, measure_single_row_time)


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for source in real_sources.values():
        take_rows = partial(Table.head, row_count=MAX_ROW_COUNT)
        yield from create_default_cases("boost", replace(source, raw=True, transform=take_rows), 1)
        if source.row_count > MAX_ROW_COUNT:
            yield from create_default_cases("boost-whole", replace(source, raw=True), 2)
    for source in [*GENERATED, *filter(None, map(real_sources.get, REAL_NAMES))]:
        yield from create_equal_work_cases(
            source, Tier.DEFAULT if source is GENERATED[0] else Tier.FULL
        )
