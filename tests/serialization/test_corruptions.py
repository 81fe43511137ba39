"""A damaged file with a valid checksum is rejected by ``load``, or gives a model that works.

``TREECORE_CORRUPTIONS`` sets the number of damaged copies of each stored file.
"""

import io
import json
import os
import re
from pathlib import Path
from runpy import run_path

import numpy as np
import pytest

import treecore
from treecore._serialization.container import read_container, write_container

MODELS = Path(__file__).parents[1] / "models"
X = run_path(str(MODELS / "make_models.py"))["make_table"]()[0][:24]
CORRUPTION_COUNT = int(os.environ.get("TREECORE_CORRUPTIONS", 60))
JSON_VALUES = ["null", "-1", "1", "1e30", '"a"', "[]", "true", '"log"', '{"dict":[]}']
ARRAY_CHANGES = [
    lambda array: array.ravel()[1:],
    lambda array: array[None],
    lambda array: array.ravel()[::-1].reshape(array.shape),
    lambda array: np.zeros_like(array),
    lambda array: np.ones(array.shape, "<f8" if array.dtype.kind != "f" else "<i4"),
]


def corrupt_array(rng, arrays):
    index = rng.choice([i for i, array in enumerate(arrays) if array.size])
    array, kind = arrays[index], rng.random()
    if kind < 0.25:
        arrays[index] = rng.choice(ARRAY_CHANGES)(array)
    elif kind < 0.6 and array.dtype.kind == "f":
        array.flat[rng.integers(array.size)] = rng.choice([np.nan, np.inf, -np.inf, 0, -1])
    else:
        raw_bytes = array.reshape(-1).view(np.uint8)
        raw_bytes[rng.integers(len(raw_bytes))] = rng.choice([0, 127, 255, rng.integers(256)])


def corrupt_header(rng, header):
    """Replace or remove one entry of the fitted state, or change the estimator."""
    entries = [(header, key) for key in header if key not in ("parameters", "arrays")]
    for container, key in entries:
        if isinstance(inner := container[key], dict | list):
            keys = inner if isinstance(inner, dict) else range(len(inner))
            entries += [(inner, inner_key) for inner_key in keys]
    container, key = entries[rng.integers(len(entries))]
    if (kind := rng.random()) < 0.05:
        header.update(estimator=str(rng.choice(treecore.__all__)), parameters={})
    elif kind < 0.25:
        del container[key]
    else:
        container[key] = json.loads(rng.choice(JSON_VALUES))


def assert_model_is_usable(model):
    # Other names, or fewer unused columns, still make a valid schema.
    rows = X.iloc[:, : model.n_features_in_].set_axis(model.feature_names_in_, axis=1)
    predictions = model.predict(rows)
    assert len(predictions) == len(rows)
    assert not np.isnan(model.loss(rows, predictions.reshape(len(rows), -1)[:, 0])).any()
    assert len(model.feature_importances_) == rows.shape[1]
    assert model.shap_values(rows[:2], rows[:4]).shape == model.shap_values(rows[:2]).shape
    if hasattr(model, "prune") and np.isfinite(model.tree_.impurity).all():  # else a ValueError
        assert model.prune(np.inf).to_text()
    if hasattr(model, "predict_raw"):
        assert len(list(model.staged_predict(rows))) == model.n_iter_
        assert model.estimators_[-1].to_text()
        assert len(model.train_score_) == model.n_iter_ + 1
    if getattr(model._state.results, "leaf_targets", None):
        assert np.isfinite(model.predict_quantiles(rows, [0.1, 0.9])).all()


def iterate_corrupt_files(path, count):
    rng, data = np.random.default_rng(0), path.read_bytes()
    for _ in range(count):
        header, arrays = read_container(io.BytesIO(data))
        if rng.random() < 0.6:
            corrupt_array(rng, arrays)
        else:
            corrupt_header(rng, header)
        write_container(file := io.BytesIO(), header, arrays)
        yield io.BytesIO(file.getvalue())


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("path", sorted(MODELS.glob("*.treecore")), ids=lambda path: path.stem)
def test_seeded_corruptions_are_rejected_or_give_a_usable_model(path):
    rejected_count = 0
    for file in iterate_corrupt_files(path, CORRUPTION_COUNT):
        try:
            model = treecore.load(file)
        except ValueError:
            rejected_count += 1
            continue
        assert_model_is_usable(model)
    assert 0.2 < rejected_count / CORRUPTION_COUNT < 1


@pytest.mark.parametrize(
    ("name", "key", "value"),
    [
        ("RegressionBooster", "base_score", np.nan),
        ("RegressionBooster", "output_indices", 2),
        ("RegressionBooster", "loss_parameters", 1.5),
        ("ClassificationBooster", "loss_parameters", np.nan),
        ("ClassificationBooster", "features", 4),
        ("ClassificationBooster", "coef", np.inf),
        ("ClassificationBooster", "output_range", np.inf),
        ("OptimalClassificationTree", "cost_matrix", np.nan),
        ("ClassificationTree", "node_errors", np.nan),
    ],
)
def test_an_array_out_of_its_range_is_rejected(name, key, value):
    header, arrays = read_container(MODELS / f"{name}.treecore")
    arrays[int(re.search(rf'"{key}", {{"array": (\d+)', json.dumps(header))[1])][...] = value
    write_container(file := io.BytesIO(), header, arrays)
    with pytest.raises(ValueError, match=rf"{key}|equation"):
        treecore.load(io.BytesIO(file.getvalue()))
