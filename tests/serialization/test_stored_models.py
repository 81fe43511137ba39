"""Files and pickles of earlier releases open with all their attributes and outputs."""

import gzip
import json
import pickle
import re
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from stored_models import CASES, encode_json, make_dataset, take_snapshot

import treecore

MODELS = Path(__file__).parents[1] / "models"
PATHS = sorted(
    path for path in MODELS.glob("[0-9]*/*") if path.stem in CASES and path.suffix != ".gz"
)
WEIGHTED_TREES = {"classification_error", "model_tree", "regression_array", "regression_median"}
CLIPPING_CLAUSES = re.compile(r"; clip [^;\n]+; clip the result to \[\S+, \S+\]")


@cache
def read_snapshots(directory):
    return json.loads(gzip.decompress((directory / "snapshots.json.gz").read_bytes()))


def load_model(path):
    return treecore.load(path) if path.suffix == ".treecore" else pickle.loads(path.read_bytes())


def remove_weights(text, tree):
    """Check the weights that `to_text` prints, and return the text as 0.1.0 printed it."""
    pattern = re.compile(r", weight ([\d.]+)")
    weights = list(map(float, pattern.findall(text)))
    assert weights == pytest.approx(tree.weighted_n_node_samples, rel=1e-3)
    assert "%)" not in text
    return pattern.sub("", text).replace("% of weight)", "%)")


def assert_matches_snapshot(model, path):
    expected = read_snapshots(path.parent)[path.stem]
    actual = take_snapshot(model, path.stem)
    if path.stem in WEIGHTED_TREES:
        actual["to_text"] = remove_weights(actual["to_text"], model.tree_)
    if path.stem == "model_tree":
        actual["to_text"], count = CLIPPING_CLAUSES.subn("", actual["to_text"])
        assert count == model.get_n_leaves()
        for rule in actual["to_rules"]:
            rule["prediction"] = CLIPPING_CLAUSES.sub("", rule["prediction"])
    if path.stem == "custom_mean":  # the private class of the default leaf model was renamed
        actual["leaf_models_"] = [["Mean", attributes] for _, attributes in actual["leaf_models_"]]
    if path.stem == "regression_poisson":  # 0.1.0 lost digits of a count close to its mean
        losses = [list(map(float.fromhex, snapshot["loss"])) for snapshot in (actual, expected)]
        assert losses[0] == pytest.approx(losses[1], rel=0, abs=1e-14)
        actual["loss"] = expected["loss"]
    if path.stem == "boosted_stumps":  # 0.1.0 used NumPy's exp, whose last bit varies by machine
        for key in (key for key in expected if key.endswith("_proba")):
            values = [np.vectorize(float.fromhex)(snapshot[key]) for snapshot in (actual, expected)]
            np.testing.assert_allclose(*values, rtol=1e-15)
            actual[key] = expected[key]
    for key, value in expected.items():
        assert actual[key] == value, key


def test_every_case_has_a_stored_model():
    assert {path.stem for path in PATHS} == set(CASES)


@pytest.mark.parametrize("path", PATHS, ids=lambda path: f"{path.parent.name}/{path.name}")
class TestStoredModel:
    def test_attributes_and_outputs_survive(self, path):
        assert_matches_snapshot(load_model(path), path)

    def test_later_penalties_are_zero(self, path):
        model = load_model(path)
        assert model.category_penalty == getattr(model, "term_penalty", 0) == 0

    def test_storing_again_loses_nothing(self, path, tmp_path):
        copy_path, model = tmp_path / path.name, load_model(path)
        if path.suffix == ".treecore":
            model.save(copy_path)
        else:
            copy_path.write_bytes(pickle.dumps(model))
        assert_matches_snapshot(load_model(copy_path), path)

    @pytest.mark.filterwarnings("ignore::UserWarning")
    def test_model_can_be_fitted_again(self, path):
        X, y, weights = make_dataset(path.stem)
        model = load_model(path).fit(X[:90], y[:90], None if weights is None else weights[:90])
        assert len(model.predict(X[90:])) == 30


@pytest.mark.parametrize("directory", sorted({path.parent for path in PATHS}), ids=lambda d: d.name)
def test_pickled_trees_results_and_unfitted_estimators_survive(directory):
    parts = load_model(directory / "parts.pickle")
    expected = read_snapshots(directory)["parts"]
    assert encode_json(parts) == expected
    X, y, _ = make_dataset("classification_forest")
    assert len(parts["unfitted"].fit(X, y)) == 7


@pytest.mark.parametrize(
    ("module", "name"),
    [("_storage.plain", "Unsaved"), ("_node", "Node"), ("_tree", "Tree")],
)
def test_a_legacy_name_resolves_before_treecore_is_imported(module, name):
    data = f"ctreecore.{module}\n{name}\n.".encode()
    script = f"import pickle; print(pickle.loads({data!r}).__name__)"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == name
