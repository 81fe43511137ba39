"""Dataframes with text columns, missing values, and the import time."""

import statistics
import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pandas as pd

from bench.cases import (
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    Tier,
    create_comparison_entries,
)
from bench.data import FriedmanSource, RealSource, Table, add_missing_values
from bench.learners import Learner, SklearnOneHot, SklearnOrdinal, Treecore, Ydf
from bench.measures import Measurement, measure_predict_time, measure_repeated_fit_time

FRAME_TIERS = {
    "adult": Tier.QUICK,
    "ames": Tier.QUICK,
    "diamonds": Tier.QUICK,
    "flights_delay": Tier.DEFAULT,
}
IMPORT_TIMING_SCRIPT = """
import sys, time, numpy
sys.dont_write_bytecode = False  # an installed package has its bytecode; the first run writes it
start = time.perf_counter()
import treecore
print(time.perf_counter() - start)
"""

TARGETS = [
    Target("Raw frame to tree", "^frame-fit/", "YDF", at_least=3),
    Target("Raw frame to tree", "^frame-fit/", "scikit-learn one-hot", at_least=8),
    Target("Raw frame to tree (ordinal encoder)", "^frame-fit/", "scikit-learn", at_least=8),
    Target("Tree fit, 10% missing", "^missing/", "complete", at_most=1.5),
    Target("Tree fit with a column of IDs", "^id-column/", "without IDs", at_most=1.5),
    Target("Import, on top of NumPy", "^import/", "50 ms", at_most=1),
]


def measure_import_time(learner: Learner, table: Table) -> Measurement:
    command = [sys.executable, "-c", IMPORT_TIMING_SCRIPT]
    return Measurement(statistics.median(float(subprocess.check_output(command)) for _ in range(5)))


def convert_to_text(table: Table) -> Table:
    """Return the table as a frame whose last two columns are text, of 12 and 100 categories."""
    frame = pd.DataFrame(table.X).add_prefix("x")
    for name, category_count in zip(frame.columns[-2:], (12, 100), strict=True):
        frame[name] = "group " + (frame[name] * category_count).astype(int).astype(str)
    return replace(table, X=frame)


def add_id_column(table: Table) -> Table:
    numbers = np.random.default_rng(1).permutation(len(table.y))
    return replace(table, X=table.X.assign(id=[f"customer-{number:08}" for number in numbers]))


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    frames = {
        name: replace(real_sources[name], raw=True) for name in FRAME_TIERS if name in real_sources
    }
    for name, frame in frames.items():
        entries = create_comparison_entries([SklearnOrdinal, SklearnOneHot, Ydf], **LEAF_PARAMETERS)
        yield Case("frame-fit", frame, entries, tier=FRAME_TIERS[name])
    if "diamonds" in frames:
        entries = create_comparison_entries(
            [SklearnOrdinal, Ydf], measure_predict_time, **LEAF_PARAMETERS
        )
        yield Case("frame-predict", frames["diamonds"], entries)

    missing = [
        Entry(TREECORE, Treecore(**LEAF_PARAMETERS), measure_repeated_fit_time, add_missing_values),
        Entry("complete", Treecore(**LEAF_PARAMETERS), measure_repeated_fit_time),
    ]
    for class_count in (0, 2):
        source = FriedmanSource(100_000, 20, class_count)
        yield Case("missing", source, missing, tier=Tier.QUICK, tolerance=None)

    identifiers = [
        Entry(TREECORE, Treecore(**LEAF_PARAMETERS), measure_repeated_fit_time, add_id_column),
        Entry("without IDs", Treecore(**LEAF_PARAMETERS), measure_repeated_fit_time),
    ]
    yield Case("id-column", FriedmanSource(1_000_000, 5, transform=convert_to_text), identifiers)

    imports = [
        Entry(TREECORE, Treecore(), measure_import_time),
        Entry("50 ms", Treecore(), lambda learner, table: Measurement(0.05)),
    ]
    yield Case("import", FriedmanSource(1, 1), imports, tier=Tier.QUICK)
