"""Forests at one and two threads: fit, predict and memory."""

from collections.abc import Iterator
from itertools import product

from bench.cases import (
    BEST_BASELINE,
    FOREST_TOLERANCE,
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Target,
    Tier,
    create_comparison_entries,
    create_instruction_set_entries,
    create_thread_entries,
)
from bench.data import FriedmanSource, RealSource
from bench.learners import Intel, OnnxRuntime, Sklearn, Treecore, Ydf
from bench.measures import (
    measure_peak_memory,
    measure_predict_time,
    measure_single_row_time,
)

BASELINES = [Sklearn, Ydf, Intel]
THREAD_COUNTS = {"1thread": 1, "2threads": 2}
FOREST_PARAMETERS = {"max_features": 6, **LEAF_PARAMETERS}
# table, trees, parameters, tier. Where no leaf size is given it is 1, as in scikit-learn.
FORESTS = [
    (FriedmanSource(50_000, 20), 10, FOREST_PARAMETERS, Tier.QUICK),
    (FriedmanSource(50_000, 20, 2), 10, {"max_features": 4}, Tier.DEFAULT),
    (FriedmanSource(10_000, 500, 2), 10, {"max_features": 22}, Tier.DEFAULT),
    (FriedmanSource(1_000, 10, dtype="float64"), 100, {"max_features": 10}, Tier.QUICK),
    ("letter", 20, {"max_features": 4}, Tier.DEFAULT),
    ("diamonds", 10, {"max_features": 3, **LEAF_PARAMETERS}, Tier.DEFAULT),
    ("flights_delay", 10, {"max_features": 3, **LEAF_PARAMETERS}, Tier.FULL),
    (FriedmanSource(100_000, 20), 100, FOREST_PARAMETERS, Tier.FULL),
    (FriedmanSource(10_000, 500), 10, {"max_features": 166, **LEAF_PARAMETERS}, Tier.FULL),
]

FIT = {"pattern": "^forest-fit/", "mean": True}
PREDICT = {"title": "Forest predict, 100k rows", "pattern": "^forest-predict/"}
TARGETS = [
    Target(
        "Forest fit, two threads", "^forest-fit/.*2threads", "scikit-learn", at_least=12, mean=True
    ),
    Target("Forest fit", reference="YDF", at_least=6, **FIT),
    Target("Forest fit, two threads", "^forest-fit/.*2threads", "Intel", at_least=4, mean=True),
    Target("Forest fit", "^forest-fit/", BEST_BASELINE, at_least=1.5),
    Target("Forest fit, AVX2 path", reference="scikit-learn", subject=f"{TREECORE} avx2", **FIT),
    Target(
        "Forest fit, portable path", reference="scikit-learn", subject=f"{TREECORE} portable", **FIT
    ),
    Target(reference="scikit-learn", at_least=3, **PREDICT),
    Target(
        "Forest predict, two threads",
        "^forest-predict/.*2threads",
        "scikit-learn",
        at_least=4,
        mean=True,
    ),
    Target(reference=("Intel", "YDF", "ONNX Runtime"), at_least=1, **PREDICT),
    Target("predict_one, 50 deep trees", "^forest-one-row/", "ONNX Runtime", at_least=1),
    Target("Forest fit, two threads", "^forest-threads/", "one thread", at_least=1.8),
    Target("Forest fit, peak memory", "^forest-memory/", "scikit-learn", at_most=1),
]


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for (source, tree_count, parameters, tier), (label, thread_count) in product(
        FORESTS, THREAD_COUNTS.items()
    ):
        if table := real_sources.get(source) if isinstance(source, str) else source:
            entries = create_comparison_entries(
                BASELINES, thread_count=thread_count, n_estimators=tree_count, **parameters
            )
            if thread_count == 1 and tier == Tier.QUICK:
                entries += create_instruction_set_entries(n_estimators=tree_count, **parameters)
            yield Case(
                "forest-fit", table, entries, f"{tree_count}trees/{label}", tier, FOREST_TOLERANCE
            )

    for class_count, (label, thread_count) in product((0, 2), THREAD_COUNTS.items()):
        parameters = {"thread_count": thread_count, "n_estimators": 20, **FOREST_PARAMETERS}
        entries = create_comparison_entries(
            [*BASELINES, OnnxRuntime], measure_predict_time, **parameters
        )
        tier = Tier.QUICK if (class_count, thread_count) == (0, 1) else Tier.DEFAULT
        source = FriedmanSource(20_000, 20, class_count)
        yield Case("forest-predict", source, entries, f"20trees/{label}", tier, FOREST_TOLERANCE)

    entries = create_comparison_entries(
        [OnnxRuntime], measure_single_row_time, n_estimators=50, **FOREST_PARAMETERS
    )
    yield Case(
        "forest-one-row", FriedmanSource(20_000, 20), entries, "50trees", tolerance=FOREST_TOLERANCE
    )

    for class_count in (0, 2):
        source = FriedmanSource(50_000, 20, class_count)
        entries = create_thread_entries(Treecore, n_estimators=40, **FOREST_PARAMETERS)
        yield Case("forest-threads", source, entries, "40trees")
        entries = create_comparison_entries(
            [Sklearn], measure_peak_memory, n_estimators=20, max_features=4
        )
        yield Case(
            "forest-memory",
            FriedmanSource(30_000, 20, class_count),
            entries,
            "20trees",
            tolerance=FOREST_TOLERANCE,
        )
