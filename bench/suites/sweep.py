"""Unusual shapes and contents, scaling, and the targets that span every suite."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.cases import (
    BEST_BASELINE,
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    Tier,
    create_comparison_entries,
)
from bench.data import (
    FriedmanSource,
    RealSource,
    Table,
    add_missing_values,
    add_weights,
    make_heavy_tailed,
    take_first_tenth,
)
from bench.learners import Sklearn, SklearnOrdinal, Treecore, Ydf
from bench.measures import measure_fit_time, measure_peak_memory, measure_repeated_fit_time


def make_few_valued(table: Table) -> Table:
    return replace(table, X=np.floor(table.X * 8))


def make_mostly_zero(table: Table) -> Table:
    return replace(table, X=np.where(table.X < 0.95, 0, table.X))


def make_presorted(table: Table) -> Table:
    return table.take(np.argsort(table.X[:, 0]))


def add_outliers(table: Table) -> Table:
    """Use Cauchy-distributed targets, which give unbalanced splits."""
    return replace(table, y=np.random.default_rng(1).standard_cauchy(len(table.y)))


def make_frame(table: Table) -> Table:
    return replace(table, X=pd.DataFrame(table.X).add_prefix("x"))


def add_many_categories(table: Table) -> Table:
    """Convert an informative column to 10,000 categories in random order."""
    labels = np.char.add("category ", np.random.default_rng(1).permutation(10_000).astype(str))
    column = pd.Categorical(labels[(table.X[:, 3] * 9_999).astype(int)])
    return replace(table, X=make_frame(table).X.assign(x3=column))


TRANSFORMS = (
    make_few_valued,
    make_mostly_zero,
    make_heavy_tailed,
    make_presorted,
    add_weights,
    add_missing_values,
    make_frame,
)
TABLES = [
    *((FriedmanSource(30_000, 20, transform=transform), Tier.DEFAULT) for transform in TRANSFORMS),
    *((FriedmanSource(30_000, 20, 2, transform=transform), Tier.FULL) for transform in TRANSFORMS),
    (FriedmanSource(100, 5), Tier.QUICK),
    (FriedmanSource(100_000, 1), Tier.QUICK),
    (FriedmanSource(1_000, 5_000), Tier.DEFAULT),
    (FriedmanSource(30_000, 10, 10), Tier.QUICK),
    (FriedmanSource(20_000, 10, 100), Tier.DEFAULT),
    (FriedmanSource(10_000, 10, transform=add_outliers), Tier.DEFAULT),
    (FriedmanSource(100_000, 5, transform=add_many_categories), Tier.DEFAULT),
    (FriedmanSource(10_000_000, 5), Tier.FULL),
]

ALL_TREES = {"title": "Tree fit, all shapes", "pattern": "^(tree-fit|sweep)/", "mean": True}
TARGETS = [
    Target(reference="scikit-learn", at_least=25, **ALL_TREES),
    Target(reference="YDF", at_least=8, **ALL_TREES),
    # n log n allows 12 times the time from 100k to 1M rows, and 11.67 from 1M to 10M.
    Target("Tree fit, 1M rows", "^scaling/.*-1M.*time", "a tenth of the rows", at_most=12),
    Target("Tree fit, 10M rows", "^scaling/.*-10M.*time", "a tenth of the rows", at_most=11.67),
    Target("Tree fit, memory", "^scaling/.*memory", "a tenth of the rows", at_most=10),
    Target(
        "Any timed call but save and load",
        "^(?!file/|shape-load/)",
        BEST_BASELINE,
        at_least=2,
        unit="s",
    ),
]


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for source, tier in TABLES:
        # YDF takes minutes on 10,000 categories.
        baselines = [SklearnOrdinal] if source.transform is add_many_categories else [Sklearn, Ydf]
        tolerance = 0.2 if source.transform is add_outliers else 0.05
        entries = create_comparison_entries(baselines, **LEAF_PARAMETERS)
        yield Case("sweep", source, entries, tier=tier, tolerance=tolerance)

    tree = Treecore(**LEAF_PARAMETERS)
    million, ten_million = FriedmanSource(1_000_000, 10), FriedmanSource(10_000_000, 2)
    for source, name, measure, tier in [
        (million, "time", measure_repeated_fit_time, Tier.DEFAULT),
        (million, "memory", measure_peak_memory, Tier.DEFAULT),
        (ten_million, "time", measure_fit_time, Tier.DEFAULT),
        (ten_million, "memory", measure_peak_memory, Tier.FULL),
    ]:
        entries = [
            Entry(TREECORE, tree, measure),
            Entry("a tenth of the rows", tree, measure, take_first_tenth),
        ]
        yield Case("scaling", source, entries, name, tier, tolerance=None)
