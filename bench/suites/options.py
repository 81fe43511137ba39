"""scikit-learn's other options, each against scikit-learn with the same option."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bench.cases import LEAF_PARAMETERS, Case, Target, Tier, create_comparison_entries
from bench.data import FriedmanSource, RealSource, Table
from bench.learners import Sklearn

ROW_COUNT, COLUMN_COUNT = 100_000, 20


def make_counts(table: Table) -> Table:
    return replace(table, y=np.random.default_rng(1).poisson(np.abs(table.y)).astype(float))


def make_three_outputs(table: Table) -> Table:
    noise = np.random.default_rng(1).normal(size=(2, len(table.y)))
    extra_outputs = 10 * table.X[:, :2].T + noise
    return replace(
        table,
        y=np.column_stack(
            [table.y, *(extra_outputs > 5 if table.is_classification else extra_outputs)]
        ),
    )


def make_rare_class(table: Table) -> Table:
    return replace(table, y=(table.y == 0).astype(int))


REGRESSION_SOURCE = FriedmanSource(ROW_COUNT, COLUMN_COUNT)
RARE_CLASS_SOURCE = FriedmanSource(ROW_COUNT, COLUMN_COUNT, 5, transform=make_rare_class)
OPTIONS = [
    ("absolute_error", REGRESSION_SOURCE, {"criterion": "absolute_error"}),
    (
        "poisson",
        FriedmanSource(ROW_COUNT, COLUMN_COUNT, transform=make_counts),
        {"criterion": "poisson"},
    ),
    ("multi_output", FriedmanSource(ROW_COUNT, COLUMN_COUNT, transform=make_three_outputs), {}),
    ("multi_output", FriedmanSource(ROW_COUNT, COLUMN_COUNT, 2, transform=make_three_outputs), {}),
    ("max_leaf_nodes", REGRESSION_SOURCE, {"max_leaf_nodes": 1000}),
    ("fractions", REGRESSION_SOURCE, {"min_samples_leaf": 0.001, "min_samples_split": 0.005}),
    ("class_weight", RARE_CLASS_SOURCE, {"class_weight": "balanced"}),
    (
        "monotonic_cst",
        REGRESSION_SOURCE,
        {"monotonic_cst": [0, 0, 0, 1, 1] + [0] * (COLUMN_COUNT - 5)},
    ),
    ("random", REGRESSION_SOURCE, {"splitter": "random"}),
]
FOREST_PARAMETERS = {"n_estimators": 5, "max_features": 6}

TARGETS = [
    Target(
        "Options, 100k x 20", "^option/(?!.*(absolute_error|random))", "scikit-learn", at_least=8
    ),
    Target(
        "absolute_error, random splits",
        "^option/.*(absolute_error|random)",
        "scikit-learn",
        at_least=3,
    ),
]


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for name, source, option in OPTIONS:
        tier = Tier.QUICK if name in ("poisson", "random") else Tier.DEFAULT
        entries = create_comparison_entries([Sklearn], **LEAF_PARAMETERS | option)
        yield Case("option", source, entries, name, tier, 0.15 if name == "random" else 0.05)
        entries = create_comparison_entries(
            [Sklearn], **LEAF_PARAMETERS | FOREST_PARAMETERS | option
        )
        tier = Tier.DEFAULT if name == "random" else Tier.FULL
        yield Case("option", source, entries, f"{name}/forest", tier, 0.15)
    entries = create_comparison_entries(
        [Sklearn], class_weight="balanced_subsample", **LEAF_PARAMETERS | FOREST_PARAMETERS
    )
    yield Case("option", RARE_CLASS_SOURCE, entries, "balanced_subsample/forest", tolerance=0.15)
