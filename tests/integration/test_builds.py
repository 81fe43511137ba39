"""Every build of the kernels that this CPU can run gives bit-identical models.

The build is selected at import, so this module runs itself in a subprocess for each one.
"""

import itertools
import json
import os
import subprocess
import sys
from functools import cache
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_allclose

import treecore
from tests.support.model_digests import ESTIMATORS, compute_model_digest, fit_case
from tests.support.stages import inspect_stages
from treecore._common.cpu import get_supported_instruction_sets

SHAP_CASES = ["squared_error", "two outputs", "boosting", "classification forest"]
SEARCH_MODULES = {"portable": "_split", "avx2": "_split_avx2", "avx512": "_split_avx512"}


def compute_results():
    digests, shap_values = {}, {}
    for name, row_count, has_mixed_features in itertools.product(
        ESTIMATORS, [37, 700, 20_000], [False, True]
    ):
        model, X = fit_case(name, row_count, has_mixed_features)
        case = f"{name}, {row_count} rows, {has_mixed_features=}"
        digests[case] = compute_model_digest(model, X)
        if name in SHAP_CASES and row_count < 20_000:
            shap_values[case] = model.shap_values(X[:21]).tolist()
    histogram = inspect_stages("squared_error", np.arange(50.0), np.arange(50.0))["whole"]
    return {
        "instruction_set": treecore.instruction_set(),
        "modules": [name for name in sys.modules if name.startswith("treecore.")],
        "lane_count": histogram.shape[1],
        "digests": digests,
        "shap_values": shap_values,
    }


def run_in_subprocess(instruction_set, **variables):
    environment = os.environ | {"TREECORE_ISA": instruction_set} | variables
    command, root = [sys.executable, "-m", __name__], Path(__file__).parents[2]
    return subprocess.run(command, cwd=root, env=environment, capture_output=True, text=True)


@cache
def get_results(instruction_set, **variables):
    process = run_in_subprocess(instruction_set, **variables)
    assert process.returncode == 0, process.stderr
    results = json.loads(process.stdout)
    assert results["instruction_set"] == instruction_set
    assert f"treecore.{SEARCH_MODULES[instruction_set]}" in results["modules"]
    is_portable = instruction_set == "portable"
    assert ("treecore._shap.kernels_avx2" in results["modules"]) != is_portable
    assert any("_avx" in name for name in results["modules"]) != is_portable
    return results


def assert_same_results(actual, expected):
    assert actual["digests"] == expected["digests"]
    for case, values in expected["shap_values"].items():
        assert_allclose(actual["shap_values"][case], values, rtol=0, atol=1e-12, err_msg=case)


@pytest.mark.parametrize("instruction_set", get_supported_instruction_sets()[1:])
def test_a_vector_build_equals_the_portable_build(instruction_set):
    actual, expected = get_results(instruction_set), get_results("portable")
    assert actual["lane_count"] > expected["lane_count"]
    assert_same_results(actual, expected)


@pytest.mark.skipif("TREECORE_ONE_LANE_PATH" not in os.environ, reason="run `make test-one-lane`")
def test_the_one_lane_build_equals_the_portable_build():
    actual = get_results("portable", PYTHONPATH=os.environ["TREECORE_ONE_LANE_PATH"])
    expected = get_results("portable")
    assert (actual["lane_count"], expected["lane_count"]) == (1, 2)
    assert_same_results(actual, expected)


def test_an_unknown_instruction_set_is_rejected():
    assert "ImportError: TREECORE_ISA is 'mmx'" in run_in_subprocess("mmx").stderr


if __name__ == "__main__":
    print(json.dumps(compute_results()))
