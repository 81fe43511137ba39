"""Interventional values and interactions. Every library explains the trees that treecore grew."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from bench.cases import Case, Target, Tier, create_comparison_entries
from bench.data import FriedmanSource, RealSource, Table
from bench.learners import Learner, Treecore
from bench.measures import Measurement, time_call
from bench.suites.outputs import Shap, create_shap_explainer

TARGETS = [
    Target("Interventional values", "^interventional/", "shap", at_least=3),
    Target("Interaction values", "^interactions/", ("shap", "XGBoost"), at_least=3),
]
# Training rows, columns, trees, depth, explained rows, background rows.
INTERVENTIONAL_SHAPES = [
    (10_000, 10, 50, 6, 200, 100),
    (10_000, 10, 5, None, 200, 100),
    (10_000, 50, 5, None, 200, 100),
    (10_000, 20, 10, 10, 1000, 10),
    (10_000, 20, 10, 10, 10, 1000),
    (10_000, 20, 10, None, 1, 100),
    (10_000, 20, 10, None, 1000, 1),
]
INTERACTION_SHAPES = [
    (10_000, 10, 100, 4, 200),
    (10_000, 10, 10, 8, 100),
    (10_000, 50, 10, 6, 100),
    (2_000, 200, 50, 6, 100),
    (5_000, 20, 3, None, 16),
    (10_000, 20, 50, 6, 1),
]


class XgboostCopy(Treecore):
    """XGBoost, on the trees that treecore grew."""

    name, package = "XGBoost", "xgboost"


def convert_to_xgboost(forest: Any, table: Table) -> Any:
    """Replace the trees in the JSON form of a booster that has as many."""
    import xgboost

    matrix, count = xgboost.DMatrix(table.X[:10], table.y[:10]), len(forest.estimators_)
    template = json.loads(xgboost.train({"base_score": 0}, matrix, count).save_raw("json"))
    entries = template["learner"]["gradient_booster"]["model"]["trees"]
    for entry, tree in zip(entries, (member.tree_ for member in forest.estimators_), strict=True):
        # XGBoost needs a right child next to its sibling, and sends x < threshold left.
        order = np.argsort(tree.depths, kind="stable")
        ids, is_leaf = np.append(np.argsort(order), -1), tree.children_left < 0
        thresholds = np.nextafter(tree.threshold.astype(np.float32), np.float32(np.inf))
        arrays = {
            "left_children": ids[tree.children_left],
            "right_children": ids[tree.children_right],
            "parents": np.where(tree.parents < 0, 2**31 - 1, ids[tree.parents]),
            "split_indices": tree.feature.clip(0),
            "split_conditions": np.where(is_leaf, tree.value.ravel() / count, thresholds),
            "default_left": tree.missing_go_to_left,
            "sum_hessian": tree.weighted_n_node_samples,
            "base_weights": tree.value.ravel() / count,
            "loss_changes": np.zeros(tree.node_count),
            "split_type": np.zeros(tree.node_count, int),
        }
        entry.update({name: array[order].tolist() for name, array in arrays.items()})
        entry["tree_param"]["num_nodes"] = str(tree.node_count)
    return xgboost.Booster({"nthread": 1}, model_file=bytearray(json.dumps(template).encode()))


def create_measurement(seconds: float, values: np.ndarray) -> Measurement:
    return Measurement(seconds, work={"mean magnitude": float(np.abs(values).mean())})


def measure_interventional_time(
    row_count: int, background_count: int, learner: Learner, table: Table
) -> Measurement:
    model = learner.fit_table(table)
    X, background = table.X[:row_count], table.X[-background_count:]
    if isinstance(learner, Shap):
        from shap.maskers import Independent

        explainer = create_shap_explainer(model, Independent(background, len(background)))
        call = partial(explainer.shap_values, X, check_additivity=False)
    else:
        call = partial(model.shap_values, X, background)
    return create_measurement(*time_call(call))


def measure_interaction_time(row_count: int, learner: Learner, table: Table) -> Measurement:
    model, X = learner.fit_table(table), table.X[:row_count]
    if isinstance(learner, XgboostCopy):
        from xgboost import DMatrix

        booster, matrix = convert_to_xgboost(model, table), DMatrix(X)
        seconds, values = time_call(lambda: booster.predict(matrix, pred_interactions=True))
        return create_measurement(seconds, values[:, :-1, :-1])
    explainer = create_shap_explainer(model) if isinstance(learner, Shap) else model
    return create_measurement(*time_call(lambda: explainer.shap_interaction_values(X)))


def create_cases(real_sources: dict[str, RealSource]) -> Iterator[Case]:
    groups: list[tuple[str, Any, Any, list[type[Learner]]]] = [
        ("interventional", INTERVENTIONAL_SHAPES, measure_interventional_time, [Shap]),
        ("interactions", INTERACTION_SHAPES, measure_interaction_time, [Shap, XgboostCopy]),
    ]
    for group, shapes, measure, baselines in groups:
        for row_count, column_count, tree_count, depth, *counts in shapes:
            entries = create_comparison_entries(
                baselines, partial(measure, *counts), n_estimators=tree_count, max_depth=depth
            )
            variant = f"{tree_count}trees/depth{depth or 'full'}/{'x'.join(map(str, counts))}rows"
            source = FriedmanSource(row_count, column_count)
            yield Case(group, source, entries, variant, Tier.DEFAULT, 1e-3)
