"""The manual's MLflow example. Only ``make test-mlflow`` collects this file."""

import re
from pathlib import Path

import numpy as np

import treecore
from tests.support.export_fixtures import make_mixed_table

PAGE = Path(__file__).parents[2] / "docs/other-libraries.md"


def test_mlflow_stores_a_model_that_needs_only_its_class_trusted(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "true")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", (tmp_path / "tracking").as_uri())
    X, y = make_mixed_table(200, seed=0)
    model = treecore.ClassificationForest(3, cost_matrix={("low", "high"): 5})
    namespace = {"model": model.fit(X, np.where(y > 0, "high", "low"))}
    exec(re.search(r"```py\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)[1], namespace)
    assert namespace["loaded"].get_params() == model.get_params()
    np.testing.assert_array_equal(namespace["loaded"].predict_proba(X), model.predict_proba(X))
    served = namespace["mlflow"].pyfunc.load_model("species_model")
    np.testing.assert_array_equal(served.predict(X), model.predict(X))
