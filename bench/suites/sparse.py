"""Sparse input: a matrix with the column frequencies of words in documents."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from bench.cases import FOREST_TOLERANCE, TREECORE, Case, Entry, Target
from bench.data import RealSource, Table, scale_row_count
from bench.learners import Sklearn, Treecore
from bench.measures import measure_fit_time, measure_predict_time

ROW_COUNT, COLUMN_COUNT = 30_000, 20_000
DRAWS_PER_ROW = 40  # about 33 distinct columns, so 1M entries
FOREST_PARAMETERS = {"n_estimators": 24, "max_features": "sqrt", "min_samples_leaf": 1}

TARGETS = [
    Target("Sparse 30k x 20k, tree of depth 12", "^sparse-tree/", "scikit-learn", at_least=8),
    Target("Sparse 30k x 20k, forest", "^sparse-forest/", "scikit-learn", at_least=8),
    Target("Sparse 30k x 20k, forest predict", "^sparse-predict/", "scikit-learn"),
]


@dataclass(frozen=True)
class ZipfSource:
    """The k-th most frequent column is drawn in proportion to 1 / k. The target is linear."""

    class_count: int = 0  # the number of quantile bins of the target; 0 is regression

    @property
    def name(self) -> str:
        return "zipf-30kx20k-" + (f"{self.class_count}class" if self.class_count else "reg")

    def load(self, scale: float) -> Table:
        from scipy.sparse import csr_array

        rng, row_count = np.random.default_rng(0), scale_row_count(ROW_COUNT, scale)
        frequencies = 1 / rng.permutation(np.arange(1, COLUMN_COUNT + 1))
        rows = np.arange(row_count, dtype=np.int32).repeat(DRAWS_PER_ROW)
        columns = rng.choice(COLUMN_COUNT, len(rows), p=frequencies / frequencies.sum())
        values = rng.random(len(rows), np.float32) + 0.1
        X = csr_array((values, (rows, columns.astype(np.int32))), (row_count, COLUMN_COUNT))
        y = X @ rng.normal(size=COLUMN_COUNT) + rng.normal(size=row_count)
        if self.class_count:
            y = y.argsort().argsort() * self.class_count // row_count
        return Table(X, y, self.class_count > 0)


class SparseSklearn(Sklearn):
    def prepare_input(self, table: Table, is_fitting: bool) -> Any:
        return table.X.tocsc() if is_fitting else table.X


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for group, measure, parameters, tolerance in [
        ("sparse-tree", measure_fit_time, {"max_depth": 12, "min_samples_leaf": 1}, 0.05),
        ("sparse-forest", measure_fit_time, FOREST_PARAMETERS, FOREST_TOLERANCE),
        ("sparse-predict", measure_predict_time, FOREST_PARAMETERS, FOREST_TOLERANCE),
    ]:
        entries = [
            Entry(TREECORE, Treecore(**parameters), measure),
            Entry(Sklearn.name, SparseSklearn(**parameters), measure),
        ]
        for class_count in (0, 2):
            yield Case(group, ZipfSource(class_count), entries, tolerance=tolerance)
