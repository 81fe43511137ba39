"""Shapley values and exports."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any
from unittest.mock import patch

import numpy as np

from bench.cases import (
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    Tier,
    create_comparison_entries,
)
from bench.data import FriedmanSource, RealSource, Table, take_first_tenth
from bench.learners import Learner, Sklearn, Treecore, Xgboost
from bench.measures import Measurement, summarize_work, time_call

EXPLAINED_ROW_COUNT = 200
CASE_FORM = "nested CASE expressions"

TARGETS = [
    Target("Shapley values", "^shap/", "shap", at_least=4),
    Target("Shapley values", "^shap/", "XGBoost", at_least=1),
    # Linear time gives 1; quadratic time would give about 10.
    Target(
        "Exports, time per unit of output", "^export-scaling/", "a tenth of the rows", at_most=2
    ),
    Target("A forest in DuckDB, planning included", "^duckdb/.*/1114rows", CASE_FORM, at_least=5),
    Target("A forest in DuckDB, on many rows", "^duckdb/.*/50000rows", CASE_FORM),
]


class Shap(Treecore):
    """The ``shap`` package, on the trees that treecore grew."""

    name = package = "shap"


class XgboostForest(Xgboost):
    """Trees of the same size: each samples the fraction of rows that a bootstrap contains."""

    def create_estimator(self, table: Table) -> Any:
        tree_count = self.parameters["n_estimators"]
        return (
            super()
            .create_estimator(table)
            .set_params(num_parallel_tree=tree_count, subsample=0.632)
        )


def measure_shap_time(learner: Learner, table: Table) -> Measurement:
    model, X = learner.fit_table(table), table.X[:EXPLAINED_ROW_COUNT]
    if isinstance(learner, Shap):
        explainer = create_shap_explainer(model)
        seconds, values = time_call(lambda: explainer.shap_values(X, check_additivity=False))
    elif isinstance(learner, Treecore):
        seconds, values = time_call(lambda: model.shap_values(X))
    else:
        import xgboost

        booster = model[0].get_booster()
        seconds, values = time_call(lambda: booster.predict(xgboost.DMatrix(X), pred_contribs=True))
    magnitude = float(np.abs(values[:, : X.shape[1]]).mean())
    return Measurement(
        seconds, work={"leaves": int(learner.count_leaves(model)), "mean magnitude": magnitude}
    )


def create_shap_explainer(forest: Any, background: Any = None) -> Any:
    import shap

    members = forest.estimators_
    trees = [convert_to_shap_tree(member.tree_, len(members)) for member in members]
    return shap.TreeExplainer({"trees": trees}, background)


def convert_to_shap_tree(tree: Any, tree_count: int) -> dict[str, np.ndarray]:
    return {
        "children_left": tree.children_left,
        "children_right": tree.children_right,
        "children_default": tree.children_left,
        "features": tree.feature,
        "thresholds": tree.threshold,
        "values": tree.value.reshape(-1, 1) / tree_count,
        "node_sample_weight": tree.weighted_n_node_samples,
    }


def measure_export_time(method: str, learner: Learner, table: Table) -> Measurement:
    model = learner.fit_table(table)
    if isinstance(learner, Treecore):
        export = getattr(model, method)
    else:
        from sklearn.tree import export_graphviz, export_text

        baseline = {"to_text": export_text, "to_dot": export_graphviz}[method]
        export = partial(baseline, model, max_depth=model.get_depth())
    return Measurement(time_call(export)[0], work=summarize_work(learner, model, table))


def measure_export_time_per_byte(method: str, learner: Learner, table: Table) -> Measurement:
    seconds, output = time_call(getattr(learner.fit_table(table), method))
    size = output.ByteSize() if method == "to_onnx" else len(str(output))
    return Measurement(seconds / size * 1e6, "s/MB")


def measure_duckdb_time(
    row_count: int, uses_case: bool, learner: Learner, table: Table
) -> Measurement:
    """Fit on three quarters of the table, and query `row_count` rows drawn from the rest."""
    import duckdb

    from treecore._export.sql import expression

    training_count = len(table.y) * 3 // 4
    model = learner.fit_table(table.head(training_count))
    select_form = (lambda model, dialect: False) if uses_case else expression.prefers_lookup
    with patch.object(expression, "prefers_lookup", select_form):
        query = f"SELECT {model.to_sql('duckdb')} AS y FROM t"
    rows = table.X[training_count:].sample(row_count, replace=True, random_state=0)
    with duckdb.connect(config={"threads": learner.thread_count}) as connection:
        connection.from_df(rows).create("t")
        seconds, result = time_call(lambda: connection.execute(query).fetchnumpy()["y"])
    return Measurement(seconds, work={"mean magnitude": float(result.mean())})


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    for row_count in (1114, 50_000) if "credit_data" in real_sources else ():
        entries = [
            Entry(
                label,
                Treecore(n_estimators=20),
                partial(measure_duckdb_time, row_count, label == CASE_FORM),
            )
            for label in (TREECORE, CASE_FORM)
        ]
        source = replace(real_sources["credit_data"], raw=True)
        yield Case("duckdb", source, entries, f"{row_count}rows")

    for tree_count, depth, tier in [(20, 10, Tier.QUICK), (50, 6, Tier.DEFAULT)]:
        parameters = {"n_estimators": tree_count, "max_depth": depth, **LEAF_PARAMETERS}
        entries = create_comparison_entries([Shap, XgboostForest], measure_shap_time, **parameters)
        yield Case(
            "shap",
            FriedmanSource(10_000, 10),
            entries,
            f"{tree_count}trees/depth{depth}",
            tier,
            0.1,
        )

    for method in ("to_text", "to_dot"):
        entries = create_comparison_entries(
            [Sklearn], partial(measure_export_time, method), **LEAF_PARAMETERS
        )
        yield Case("export", FriedmanSource(10_000, 10), entries, method)
    for method in ("to_text", "to_rules", "to_dot", "to_sql", "to_onnx"):
        measure = partial(measure_export_time_per_byte, method)
        entries = [
            Entry(TREECORE, Treecore(**LEAF_PARAMETERS), measure),
            Entry("a tenth of the rows", Treecore(**LEAF_PARAMETERS), measure, take_first_tenth),
        ]
        yield Case("export-scaling", FriedmanSource(50_000, 10), entries, method)
