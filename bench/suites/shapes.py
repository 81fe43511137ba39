"""The main speed targets, on real tables and on narrow, few-valued and heavy-tailed ones."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from bench.cases import (
    FOREST_TOLERANCE,
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    create_comparison_entries,
    create_thread_entries,
)
from bench.data import (
    FriedmanSource,
    RealSource,
    Table,
    convert_to_array,
    encode_as_array,
    get_text_columns,
    make_heavy_tailed,
    take_first_tenth,
)
from bench.learners import AdaBoost, BoostedStumps, Intel, Learner, Sklearn, Treecore, Ydf
from bench.measures import (
    Measurement,
    measure_file_cost,
    measure_peak_memory,
    measure_predict_time,
    measure_repeated_fit_time,
)

MIN_ROW_COUNT = 2_000  # of a real table
MIN_TREE_ROW_COUNT = 40_000  # of a table on which single trees are timed
FOREST_PARAMETERS = {"n_estimators": 24, "max_features": "sqrt", "min_samples_leaf": 1}

TARGETS = [
    *(
        Target(title, f"^shape-{group}/", reference, at_least=bound, mean=True)
        for title, group, reference, bound in [
            ("Tree fit, 40k rows or more", "tree", "scikit-learn", 30),
            ("Tree fit, 40k rows or more", "tree", "YDF", 15),
            ("Forest fit, all shapes", "forest", "scikit-learn", 15),
            ("Forest fit, all shapes", "forest", "Intel", 5.5),
            ("Forest predict, all shapes", "predict", "scikit-learn", 6),
            ("100 boosted stumps", "boosting", "scikit-learn", 80),
        ]
    ),
    Target("Forest fit, all shapes", "^shape-forest/", "scikit-learn", at_least=8),
    Target("Forest fit, all shapes", "^shape-forest/", "Intel", at_least=3),
    Target("Two threads, 1M x 20", "^shape-threads/", "one thread", at_least=1.7),
    Target("Depth 8, 10M rows", "^shape-scaling/", "a tenth of the rows", at_most=12),
    Target("Depth 8, 10M rows, peak memory", "^shape-memory/", "the table", at_most=1.5),
    Target("500 classes", "^shape-classes/", "scikit-learn", at_least=8),
    Target("Forest load, against a pickle", "^shape-load/", "scikit-learn", at_least=1),
]


def make_third_few_valued(table: Table) -> Table:
    """Quantize every third column to between 2 and 9 values."""
    X = table.X.copy()
    value_counts = 2 + np.arange(X[:, ::3].shape[1]) % 8
    X[:, ::3] = np.floor(X[:, ::3] * value_counts)
    return replace(table, X=X)


def make_17_valued(table: Table) -> Table:
    return replace(table, X=np.floor(table.X * 17))


def make_integer_valued(table: Table) -> Table:
    """Quantize five columns to between 12 and 1,000 values."""
    return replace(table, X=np.floor(table.X * np.float32([100, 30, 12, 1000, 300])))


def make_duplicate_rows(table: Table) -> Table:
    """Quantize three columns so that there are 300 distinct rows."""
    return replace(table, X=np.floor(table.X * np.float32([10, 6, 5])))


def select_numeric_columns(table: Table) -> Table:
    return replace(table, X=encode_as_array(table.X.drop(columns=get_text_columns(table.X))))


def declare_categories(table: Table) -> Table:
    """Convert text to the ``category`` dtype, which scikit-learn needs for subset splits."""
    return replace(table, X=table.X.astype(dict.fromkeys(get_text_columns(table.X), "category")))


GENERATED_SOURCES = [
    FriedmanSource(2_000, 56, 2, transform=make_heavy_tailed),
    FriedmanSource(30_000, 24, 2, transform=make_third_few_valued),
    FriedmanSource(6_000, 64, 10, transform=make_17_valued),
    FriedmanSource(8_000, 21, transform=make_heavy_tailed),
    FriedmanSource(50_000, 12, transform=make_heavy_tailed),
    FriedmanSource(80_000, 5, transform=make_integer_valued),
    FriedmanSource(45_000, 3, 2, transform=make_duplicate_rows),
]


def measure_table_size(learner: Learner, table: Table) -> Measurement:
    return Measurement(table.X.nbytes, "B")


def list_sources(real_sources: dict[str, RealSource]) -> Iterator[FriedmanSource | RealSource]:
    """Yield each real table's numeric columns, the whole table if it differs, then the others."""
    for name, source in real_sources.items():
        if source.row_count >= MIN_ROW_COUNT:
            frame = replace(source, raw=True)
            yield replace(frame, name=f"{name}-numeric", transform=select_numeric_columns)
            if get_text_columns(source.read().iloc[:, :-1]):
                yield replace(frame, name=f"{name}-whole", transform=declare_categories)
    yield from GENERATED_SOURCES


def create_boosting_case(source: FriedmanSource | RealSource) -> Case:
    learners = [BoostedStumps(n_estimators=100), AdaBoost(n_estimators=100)]
    # scikit-learn's AdaBoost accepts neither categories nor missing values.
    entries = [Entry(learner.name, learner, transform=convert_to_array) for learner in learners]
    return Case("shape-boosting", source, entries)


def create_table_cases(source: FriedmanSource | RealSource) -> Iterator[Case]:
    if source.row_count >= MIN_TREE_ROW_COUNT:
        for variant, depth in ("depth8", 8), ("full", None):
            entries = create_comparison_entries([Sklearn, Ydf], max_depth=depth, **LEAF_PARAMETERS)
            yield Case("shape-tree", source, entries, variant)
    entries = create_comparison_entries([Sklearn, Intel], **FOREST_PARAMETERS)
    yield Case("shape-forest", source, entries, tolerance=FOREST_TOLERANCE)
    entries = create_comparison_entries([Sklearn], measure_predict_time, **FOREST_PARAMETERS)
    yield Case("shape-predict", source, entries, tolerance=FOREST_TOLERANCE)
    if source.is_classification:
        yield create_boosting_case(source)


def create_large_table_cases() -> Iterator[Case]:
    for variant, parameters in [
        ("depth1", {"max_depth": 1}),
        ("depth8", {"max_depth": 8}),
        ("64leaves", {"max_leaf_nodes": 64}),
    ]:
        entries = create_thread_entries(Treecore, **parameters, **LEAF_PARAMETERS)
        for class_count in (0, 2):
            yield Case(
                "shape-threads", FriedmanSource(1_000_000, 20, class_count), entries, variant
            )
    entries = create_thread_entries(BoostedStumps, n_estimators=100)
    yield Case("shape-threads", FriedmanSource(1_000_000, 20, 2), entries, "100stumps")

    tree = Treecore(max_depth=8, **LEAF_PARAMETERS)
    time_entries = [
        Entry(TREECORE, tree, measure_repeated_fit_time),
        Entry("a tenth of the rows", tree, measure_repeated_fit_time, take_first_tenth),
    ]
    memory_entries = [
        Entry(TREECORE, tree, measure_peak_memory),
        Entry("the table", tree, measure_table_size),
    ]
    for column_count in (5, 20):
        source = FriedmanSource(10_000_000, column_count)
        yield Case("shape-scaling", source, time_entries, tolerance=None)
        yield Case("shape-memory", source, memory_entries)


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for source in list_sources(real_sources):
        yield from create_table_cases(source)
    yield create_boosting_case(FriedmanSource(20_000, 20, 2))
    yield from create_large_table_cases()

    source = FriedmanSource(10_000, 10, 500)
    yield Case(
        "shape-classes", source, create_comparison_entries([Sklearn], **LEAF_PARAMETERS), "tree"
    )
    entries = create_comparison_entries([Sklearn], **FOREST_PARAMETERS | {"n_estimators": 8})
    yield Case("shape-classes", source, entries, "8trees", tolerance=FOREST_TOLERANCE)

    measure_load_time = partial(measure_file_cost, "load")
    entries = create_comparison_entries([Sklearn], measure_load_time, **FOREST_PARAMETERS)
    for class_count in (0, 2):
        source = FriedmanSource(20_000, 20, class_count)
        yield Case("shape-load", source, entries, tolerance=FOREST_TOLERANCE)
