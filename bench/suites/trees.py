"""One tree on numeric arrays: fit, predict, threads and memory."""

from collections.abc import Iterator
from functools import partial
from itertools import product

from bench.cases import (
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    Tier,
    create_comparison_entries,
    create_instruction_set_entries,
    create_thread_entries,
)
from bench.data import FriedmanSource, RealSource, Table
from bench.learners import Learner, Lightgbm, Sklearn, Treecore, Xgboost, Ydf
from bench.measures import (
    Measurement,
    measure_peak_memory,
    measure_predict_time,
    measure_single_row_time,
)

DEPTHS = {"full": None, "depth8": 8}
CLASS_COUNTS = (0, 2)  # regression, two classes
# rows, columns, dtype, tier, and the (classes, depth) pairs in that tier; the others are FULL
SHAPES = [
    (1_000, 10, "float64", Tier.QUICK, list(product(CLASS_COUNTS, DEPTHS))),
    (10_000, 20, "float64", Tier.QUICK, list(product(CLASS_COUNTS, DEPTHS))),
    (100_000, 20, "float32", Tier.QUICK, list(product(CLASS_COUNTS, DEPTHS))),
    (100_000, 5, "float64", Tier.DEFAULT, [(0, "full"), (2, "depth8")]),
    (10_000, 1_000, "float32", Tier.DEFAULT, [(0, "depth8")]),
    (1_000_000, 5, "float64", Tier.DEFAULT, [(2, "full")]),
    (1_000_000, 20, "float32", Tier.DEFAULT, [(0, "depth8")]),
]

FIT = {"pattern": "^tree-fit/", "min_row_count": 10_000}
INSTRUCTION_SETS = {"pattern": "^tree-fit/", "reference": "scikit-learn", "mean": True}
TARGETS = [
    Target("Tree fit, 10k rows or more", reference="scikit-learn", at_least=10, **FIT),
    Target("Tree fit, 10k rows or more", reference="YDF", at_least=4, **FIT),
    Target("Tree fit, 10k rows or more", reference="scikit-learn", at_least=18, mean=True, **FIT),
    Target("Tree fit, 10k rows or more", reference="YDF", at_least=6, mean=True, **FIT),
    Target("Tree fit, 10k rows or more", reference="XGBoost", mean=True, **FIT),
    Target("Tree fit, 1k x 10", "^tree-fit/friedman-1kx10", "scikit-learn", at_least=8),
    Target("Tree fit, depth 8, 1M x 20", "^tree-fit/", "LightGBM", at_least=4, mean=True),
    Target("Tree fit, 100k x 20, AVX2 path", subject=f"{TREECORE} avx2", **INSTRUCTION_SETS),
    Target(
        "Tree fit, 100k x 20, portable path", subject=f"{TREECORE} portable", **INSTRUCTION_SETS
    ),
    Target("Full tree, two threads", "^tree-threads/", "one thread", at_least=1.6),
    Target("Tree predict, 100k rows", "^tree-predict/", "scikit-learn", at_least=2),
    Target("Tree fit, peak memory", "^tree-memory/", "12 B per value + 100 B per row", at_most=1),
]


def compute_memory_limit(learner: Learner, table: Table) -> Measurement:
    return Measurement(12 * table.X.size + 100 * len(table.X), "B")


def create_fit_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for (row_count, column_count, dtype, tier, tier_variants), class_count, depth in product(
        SHAPES, CLASS_COUNTS, DEPTHS
    ):
        parameters = {"max_depth": DEPTHS[depth], **LEAF_PARAMETERS}
        baselines = [Sklearn, Ydf]
        if row_count * column_count <= 2_000_000:
            baselines.append(Xgboost)  # never the fastest baseline, and very slow on larger tables
        if (row_count, column_count, depth) == (1_000_000, 20, "depth8"):
            baselines.append(Lightgbm)
        entries = create_comparison_entries(baselines, **parameters)
        if (row_count, column_count) == (100_000, 20):
            entries += create_instruction_set_entries(**parameters)
        source = FriedmanSource(row_count, column_count, class_count, dtype)
        yield Case(
            "tree-fit",
            source,
            entries,
            depth,
            tier if (class_count, depth) in tier_variants else Tier.FULL,
        )
    entries = create_comparison_entries([Sklearn, Ydf], criterion="entropy", **LEAF_PARAMETERS)
    yield Case("tree-fit", FriedmanSource(30_000, 20, 2), entries, "entropy")
    for table, depth in product(real_sources.values(), DEPTHS):
        entries = create_comparison_entries(
            [Sklearn, Ydf], max_depth=DEPTHS[depth], **LEAF_PARAMETERS
        )
        tier = Tier.DEFAULT if depth == "full" else Tier.FULL
        if table.name in ("diamonds", "flights_delay"):
            tier = Tier.QUICK
        yield Case("tree-fit", table, entries, depth, tier)


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    yield from create_fit_cases(real_sources)
    for class_count, depth in product(CLASS_COUNTS, DEPTHS):
        parameters = {"max_depth": DEPTHS[depth], **LEAF_PARAMETERS}
        if depth == "full":  # the shapes suite has the other depths
            entries = create_thread_entries(Treecore, **parameters)
            source = FriedmanSource(1_000_000, 20, class_count)
            yield Case(
                "tree-threads", source, entries, depth, Tier.FULL if class_count else Tier.DEFAULT
            )
        entries = create_comparison_entries([Sklearn], measure_predict_time, **parameters)
        yield Case(
            "tree-predict", FriedmanSource(50_000, 10, class_count), entries, depth, Tier.QUICK
        )

    source = FriedmanSource(20_000, 10, 2)
    for method in ("predict_proba", "apply", "decision_path"):
        entries = create_comparison_entries(
            [Sklearn], partial(measure_predict_time, method=method), **LEAF_PARAMETERS
        )
        yield Case("tree-call", source, entries, method)
    yield Case(
        "tree-call",
        source,
        create_comparison_entries([Sklearn], measure_single_row_time, **LEAF_PARAMETERS),
        "predict_one",
    )

    memory = [
        Entry(TREECORE, Treecore(**LEAF_PARAMETERS), measure_peak_memory),
        Entry("12 B per value + 100 B per row", Treecore(), compute_memory_limit),
    ]
    yield Case("tree-memory", FriedmanSource(200_000, 5, 2, "float64"), memory, tier=Tier.QUICK)
    yield Case("tree-memory", FriedmanSource(1_000_000, 20), memory)
    yield Case("tree-memory", FriedmanSource(10_000, 1_000, 0, "float64"), memory)
