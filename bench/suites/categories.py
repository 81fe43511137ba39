"""Columns with many categories: held-out error and fit time, with the chance correction on and off.

An error is 1 - R², which for classes is 1 minus the Brier skill score.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from bench.cases import TREECORE, Case, Entry, Target, Tier
from bench.data import RealSource, Table
from bench.learners import Learner, SklearnOrdinal, Treecore
from bench.measures import Measurement, measure_repeated_fit_time

MAX_ROW_COUNT = 6000  # of a table that gets a noise column
MODELS = {"tree": {}, "forest": {"n_estimators": 50}}
SPLIT_COUNTS = {"tree": 10, "forest": 3}
CONTINUOUS, UNCORRECTED, UNMODIFIED = "continuous noise", "category_penalty=0", "no noise"
NOISE_COLUMNS = {f"{count} categories": count for count in (30, 100, 300, 2000)} | {
    "unique IDs": None
}

TARGETS = [
    *(
        Target(title, pattern, reference, at_most=limit, difference=True)
        for title, pattern, reference, limit in [
            ("Error added by noise categories, forest", "^noise-error/.*/forest", UNMODIFIED, 0.02),
            ("Error added by noise categories, tree", "^noise-error/.*/tree", UNMODIFIED, 0.03),
            ("Importance of noise categories", "^noise-importance/", CONTINUOUS, 0),
            ("Error with a grid cell", "^grid-cell/", UNCORRECTED, 0.01),
            ("Error with a grid cell", "^grid-cell/", "scikit-learn", 0.01),
        ]
    ),
    Target("Error, unmodified", "^penalty-error/", UNCORRECTED, at_most=1, mean=True),
    Target("Fit time, corrected", "^penalty-time/", UNCORRECTED, at_most=1.05, mean=True),
]


@dataclass(frozen=True)
class HeldOutScores:
    error: float
    last_importance: float


class SklearnTargetEncoded(SklearnOrdinal):
    def create_encoder(self) -> Any:
        from sklearn.preprocessing import TargetEncoder

        return TargetEncoder(target_type="continuous")


def add_noise_column(table: Table, label: str) -> Table:
    rng, row_count = np.random.default_rng(0), len(table.y)
    if label == CONTINUOUS:
        return replace(table, X=table.X.assign(noise=rng.random(row_count)))
    count = NOISE_COLUMNS[label]
    codes = rng.permutation(row_count) if count is None else rng.integers(count, size=row_count)
    # Declared, so that the case measures the split search and not ID detection.
    return replace(table, X=table.X.assign(noise=pd.Categorical(codes)))


def replace_location_by_cell(table: Table) -> Table:
    """California's location as one of about 1,000 cells, 0.15 degrees wide."""
    location = ["latitude", "longitude"]
    cells = [f"cell {row} {column}" for row, column in table.X[location].to_numpy() // 0.15]
    return replace(table, X=table.X.drop(columns=location).assign(cell=cells))


def compute_held_out_scores(learner: Learner, table: Table, split_count: int) -> HeldOutScores:
    """Average over random splits that hold out a quarter of the rows."""
    scores = []
    for seed in range(split_count):
        is_held_out = np.random.default_rng(seed).random(len(table.y)) < 0.25
        model, held_out = learner.fit_table(table.take(~is_held_out)), table.take(is_held_out)
        if table.is_classification:
            actual, predicted = (
                held_out.y[:, None] == model.classes_,
                model.predict_proba(held_out.X),
            )
        else:
            actual, predicted = held_out.y, model.predict(held_out.X)
        error = ((actual - predicted) ** 2).sum() / ((actual - actual.mean(axis=0)) ** 2).sum()
        scores.append((error, getattr(model, "feature_importances_", [np.nan])[-1]))
    return HeldOutScores(*np.mean(scores, axis=0).tolist())


def measure_error(split_count: int, learner: Learner, table: Table) -> Measurement:
    return Measurement(compute_held_out_scores(learner, table, split_count).error, "of variance")


def create_noise_cases(source: RealSource, model: str) -> Iterator[Case]:
    """The subject of each case is the worst of the noise columns."""
    scores: dict[tuple[str, int], HeldOutScores] = {}  # both cases read the same fits

    def measure(field: str, labels: list[str], learner: Learner, table: Table) -> Measurement:
        table = table.head(MAX_ROW_COUNT)
        for label in labels:
            if (label, len(table.y)) not in scores:
                noisy = table if label == UNMODIFIED else add_noise_column(table, label)
                scores[label, len(table.y)] = compute_held_out_scores(
                    learner, noisy, SPLIT_COUNTS[model]
                )
        return Measurement(max(getattr(scores[label, len(table.y)], field) for label in labels), "")

    learner = Treecore(**MODELS[model])
    for group, field, baseline in [
        ("noise-error", "error", UNMODIFIED),
        ("noise-importance", "last_importance", CONTINUOUS),
    ]:
        entries = [
            Entry(TREECORE, learner, partial(measure, field, list(NOISE_COLUMNS))),
            Entry(baseline, learner, partial(measure, field, [baseline])),
        ]
        yield Case(
            group, source, entries, model, Tier.DEFAULT if source.name == "ames" else Tier.FULL
        )


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for name, table in real_sources.items():
        source = replace(table, raw=True)
        for model, parameters in MODELS.items():
            yield from create_noise_cases(source, model)
            learners = {
                TREECORE: Treecore(**parameters),
                UNCORRECTED: Treecore(category_penalty=0, **parameters),
            }
            error = partial(measure_error, SPLIT_COUNTS[model])
            if name in ("adult", "ames", "flights_delay"):  # no other has over 12 categories
                transform = partial(Table.head, row_count=40_000)
                for group, measure in (
                    ("penalty-error", error),
                    ("penalty-time", measure_repeated_fit_time),
                ):
                    entries = [Entry(*pair, measure, transform) for pair in learners.items()]
                    yield Case(group, source, entries, model, tolerance=None)
            if name == "california":
                if parameters:
                    learners["scikit-learn"] = SklearnTargetEncoded(**parameters)
                entries = [
                    Entry(*pair, error, replace_location_by_cell) for pair in learners.items()
                ]
                yield Case("grid-cell", source, entries, model)
