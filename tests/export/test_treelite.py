"""``to_treelite`` in Treelite's own evaluator."""

import numpy as np
import pandas as pd
import pytest
import treelite

import treecore

rng = np.random.default_rng(0)
X = pd.DataFrame(
    {
        "number": rng.normal(size=400),
        "text": rng.choice(["Oslo", "Århus", "Rome", "Bern"], 400),
        "code": pd.Categorical(rng.choice([10, 3, 77, 4_000_000_000], 400)),
        "size": pd.Categorical(rng.choice([8, 2, 5], 400), [8, 2, 5], ordered=True),
        "grade": pd.Categorical(rng.choice(["low", "high"], 400), ["low", "high"], ordered=True),
        "flag": pd.Categorical(rng.random(400) < 0.5),
        "day": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 300, 400), "D"),
    }
).mask(rng.random((400, 7)) < 0.1)
Y = sum(np.sin(3.0 * X[name].factorize(sort=True)[0] / X[name].nunique() - 1) for name in X)
LABELS = np.digitize(Y, np.quantile(Y, [0.3, 0.6]))
FOREST, BOOSTER = {"n_estimators": 3}, {"n_estimators": 8, "linear_leaves": False}
CASES = [
    ("RegressionTree", {"min_samples_leaf": 1}, Y),
    ("RegressionTree", {"ccp_alpha": 1e9}, Y),
    ("RegressionForest", FOREST, np.c_[Y, Y**2]),
    ("ClassificationTree", {}, LABELS > 0),
    ("ClassificationTree", {}, LABELS * 0),
    ("ClassificationForest", FOREST, LABELS),
    ("ClassificationForest", FOREST, np.c_[LABELS > 0, LABELS]),
    ("OptimalRegressionTree", {"max_depth": 2}, Y),
    ("OptimalClassificationTree", {"max_depth": 2}, LABELS),
    ("Stump", {}, LABELS),
    ("BoostedStumps", {"n_estimators": 8}, LABELS > 0),
    ("BoostedStumps", {"n_estimators": 8}, LABELS),
    ("BoostedStumps", {"n_estimators": 8, "sample_weight": LABELS * 1.0}, LABELS),
    ("RegressionBooster", BOOSTER, Y),
    ("RegressionBooster", BOOSTER | {"objective": "poisson"}, LABELS),
    ("ClassificationBooster", BOOSTER, LABELS > 0),
    ("ClassificationBooster", BOOSTER, LABELS),
]


def encode_table(table, attributes):
    """Follow the manual's rules."""
    encoded = table[attributes["feature_names"]].astype(object)
    for name in ("text", "grade"):
        labels = attributes["categories"].get(name, [])
        encoded[name] = encoded[name].map({label: code for code, label in enumerate(labels)})
    microseconds = (table["day"] - pd.Timestamp(0)) / pd.Timedelta(1, "us")
    encoded["day"] = microseconds - attributes["time_origins"]["day"]
    return encoded.to_numpy(float)


@pytest.mark.filterwarnings("ignore:.* not seen")
@pytest.mark.parametrize(("name", "parameters", "y"), CASES, ids=[case[0] for case in CASES])
def test_predictions_are_equal(name, parameters, y):
    parameters = dict(parameters)
    weights = parameters.pop("sample_weight", None)
    model = getattr(treecore, name)(**parameters).fit(X, y, weights)
    exported = treelite.Model.deserialize_bytes(model.to_treelite().serialize_bytes())
    rows = X.apply(lambda column: column.sample(frac=1, random_state=len(column.name)).array)
    rows = rows.astype({"code": float, "size": float})
    rows.loc[::9, ["code", "size", "text"]] = [4, 4, "Atlantis"]
    actual = treelite.gtil.predict(exported, encode_table(rows, exported.attributes), nthread=1)
    expected = getattr(model, "predict_proba", model.predict)(rows)
    if isinstance(expected, list):
        expected = np.stack([np.pad(p, [(0, 0), (0, 3 - p.shape[1])]) for p in expected], axis=1)
    elif name == "ClassificationBooster" and len(model.classes_) == 2:
        expected = expected[:, 1]
    has_softmax = exported.get_header_accessor().get_field("postprocessor") == "softmax"
    np.testing.assert_allclose(
        actual.reshape(expected.shape), expected, rtol=1e-6 if has_softmax else 1e-12
    )


def test_a_tree_converts_to_scikit_learn():
    numbers = X[["number", "code"]].to_numpy("float32")
    model = treecore.RegressionTree().fit(numbers, Y)
    tree = treelite.sklearn.export_model(model.to_treelite()).estimators_[0]
    np.testing.assert_array_equal(tree.predict(numbers), model.predict(numbers))
    np.testing.assert_allclose(tree.tree_.compute_feature_importances(), model.feature_importances_)


@pytest.mark.parametrize(
    ("model", "table", "cause"),
    [
        (treecore.ModelTree(), X, "linear leaves"),
        (treecore.RegressionBooster(n_estimators=2, linear_leaves=True), X, "linear_leaves=False"),
        (treecore.RegressionBooster("quantile", quantile=[0.1, 0.9], **BOOSTER), X, "quantiles"),
        (treecore.ClassificationTree(cost_matrix={(0, 1): 5}), X, "cost_matrix"),
        (treecore.Stump(categorical_features=[0]), LABELS[:, None] - 1, "category -1 of 'x0'"),
        (treecore.Stump(categorical_features=[0]), LABELS[:, None] / 2, "category 0.5 of 'x0'"),
    ],
)
def test_what_the_format_cannot_express_is_rejected(model, table, cause):
    with pytest.raises(ValueError, match=f"Treelite cannot express.*{cause}"):
        model.fit(table, LABELS).to_treelite()
