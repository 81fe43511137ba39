"""Targets and weights."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis.extra import numpy as arrays
from numpy.testing import assert_array_equal

import treecore
from treecore._data import check_weights, encode_labels, encode_numbers, infer_and_encode_labels

pytestmark = pytest.mark.filterwarnings("error")
CONTAINERS = [list, np.array, pd.Series, pd.array, pd.Categorical, pl.Series, pa.array]
CONTAINERS += [lambda y: np.array(y, dtype=object), lambda y: pl.DataFrame({"y": y})]


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("y", [[1.5, 0.0, 2.0], [3, 1, 2], [True, False, True]])
def test_numbers_come_from_any_container(container, y):
    encoded = encode_numbers(container(y), 3)
    assert encoded.dtype == np.float64
    assert encoded.tolist() == [[value] for value in y]
    assert check_weights(container(y), 3).tolist() == y


@pytest.mark.parametrize("container", CONTAINERS)
@pytest.mark.parametrize("y", [["b", "a", "b"], [7, -2, 7], [True, False, True], [2.0, 1.0, 2.0]])
def test_labels_keep_their_type(container, y):
    (classes,), codes = infer_and_encode_labels(container(y), 3)
    assert [(type(c), c) for c in classes.tolist()] == [(type(c), c) for c in (y[1], y[0])]
    assert codes.tolist() == [[1], [0], [1]]
    assert_array_equal(encode_labels((classes,), container(y), 3), codes)


@given(arrays.arrays(arrays.integer_dtypes() | arrays.unsigned_integer_dtypes(), 6))
def test_integer_labels_agree_with_numpy(y):
    (classes,), codes = infer_and_encode_labels(y, 6)
    assert classes.tolist() == sorted(set(y.tolist()))
    assert_array_equal(classes[codes[:, 0]], y)


def test_plain_number_text_is_a_regression_target():
    assert encode_numbers(pl.Series([" 1.5", "2"]), 2).tolist() == [[1.5], [2]]


def test_several_outputs():
    classes, codes = infer_and_encode_labels(pd.DataFrame({"a": ["q", "p"], "b": [1, 2]}), 2)
    assert [c.tolist() for c in classes] == [["p", "q"], [1, 2]]
    assert codes.tolist() == [[1, 0], [0, 1]]
    numbers = encode_numbers(pl.DataFrame({"a": [1, 2], "b": [0.5, 1.5]}), 2)
    assert numbers.flags.c_contiguous
    assert numbers.tolist() == [[1, 0.5], [2, 1.5]]
    with pytest.raises(ValueError, match="y has 1 outputs, but the model has 2"):
        encode_labels(classes, [1, 2], 2)


def test_classes_are_the_labels_in_use():
    y = pd.Categorical([1.5, 0.5], [2.5, 1.5, 0.5], ordered=True)
    assert infer_and_encode_labels(y, 2)[0][0].tolist() == [0.5, 1.5]


def test_new_labels_match_by_value_or_label():
    assert encode_labels((np.array([1, 4]),), [True, "4", 4.0, 9, "x"], 5).ravel().tolist() == [
        *[0, 1, 1, -1, -1]
    ]


@pytest.mark.parametrize("read", [encode_numbers, infer_and_encode_labels])
@pytest.mark.parametrize(
    ("y", "message"),
    [
        (None, "the target y is None"),
        ([1, 2, 3], "X has 2 rows but y has 3"),
        (np.ones((2, 0)), "no columns"),
        (np.ones((2, 1, 1)), "3 dimensions"),
        ([1, np.inf], "y contains infinity in 1 of 2 rows, first at index 1"),
        *[
            (y, "y contains missing values .* first at index 1")
            for y in (
                [1, np.nan],
                [1, None],
                pd.Series([1, None], dtype="Int64"),
                pd.Series([1, None], dtype="category"),
                pl.Series([True, None]),
                np.ma.array([1, 2], mask=[0, 1]),
            )
        ],
    ],
)
def test_invalid_targets_raise_descriptive_errors(read, y, message):
    with pytest.raises(ValueError, match=message):
        read(y, 2)


@pytest.mark.parametrize(
    ("read", "y", "message"),
    [
        (encode_numbers, ["1", "3,5"], "real numbers, but contains '3,5'.*classifier"),
        (encode_numbers, ["1", "?"], "missing values"),
        (encode_numbers, np.array([1j, 2]), "real numbers"),
        (encode_numbers, np.array([1, 2], dtype="m8[s]"), "real numbers"),
        (infer_and_encode_labels, [1, 0.5], "Unknown label type: continuous. y contains 0.5"),
        (infer_and_encode_labels, [1, "a"], "Unknown label type: .* cannot be sorted"),
        (infer_and_encode_labels, ["a", " "], "missing values"),
        (infer_and_encode_labels, pd.Series(["a", None]), "missing values"),
    ],
)
def test_targets_of_the_wrong_kind_are_rejected(read, y, message):
    with pytest.raises(ValueError, match=message):
        read(y, 2)


def test_weights_may_be_absent_constant_or_tiny():
    assert check_weights(None, 2) is None
    assert check_weights(2, 2).tolist() == [2, 2]
    assert check_weights([0, 5e-324], 2).tolist() == [0, 5e-324]


@pytest.mark.parametrize(
    ("weights", "message"),
    [
        ([1, -1], "negative"),
        ([1, np.nan], "missing"),
        ([1, np.inf], "infinity"),
        ([0, 0], "is zero"),
        ([1], "has 1"),
        (np.ones((2, 2)), "one column"),
        (["a", "b"], "real numbers"),
    ],
)
def test_invalid_weights_raise_descriptive_errors(weights, message):
    with pytest.raises(ValueError, match=f"sample_weight .*{message}"):
        check_weights(weights, 2)


@pytest.mark.parametrize("container", [list, np.array, pd.Series])
def test_padding_and_unicode_form_do_not_make_classes(container):
    y = container(["non", " sí", "si\u0301 ", "sí"])
    (classes,), codes = infer_and_encode_labels(y, 4)
    assert classes.tolist() == ["non", "sí"]
    assert codes.ravel().tolist() == [0, 1, 1, 1]
    assert_array_equal(encode_labels((classes,), y, 4), codes)
    assert len(infer_and_encode_labels(pd.Series(y, dtype="category"), 4)[0][0]) == 4


def test_a_class_with_one_spelling_keeps_it():
    classes, _ = infer_and_encode_labels([" no", " yes"], 2)
    assert classes[0].tolist() == [" no", " yes"]
    assert encode_labels(classes, ["yes", "NO"], 2).tolist() == [[1], [0]]


def test_classes_that_differ_in_case_stay_distinct_with_a_warning():
    with pytest.warns(UserWarning, match="stay distinct: 'Yes', 'yes' in y"):
        classes, _ = infer_and_encode_labels(["no", "yes", "Yes"], 3)
    assert encode_labels(classes, ["Yes ", "yes", "YES"], 3).tolist() == [[0], [2], [-1]]


@pytest.mark.parametrize(("at_fit", "later"), [(["no", "yes"], [0, 1]), ([0, 1], ["no", "yes"])])
def test_labels_of_another_kind_than_the_classes_are_rejected(at_fit, later):
    with pytest.raises(ValueError, match="but the model's classes are"):
        encode_labels(infer_and_encode_labels(at_fit, 2)[0], later, 2)


_INSTANTS = pd.Series(pd.to_datetime(["2024-03-01 10:00", "2024-01-01 09:30"] * 10))
_ZONED = _INSTANTS.dt.tz_localize("Europe/Paris")
TIME_LABELS = {
    "period": _INSTANTS.dt.to_period("M"),
    "zoned": _ZONED,
    "polars_zoned": pl.Series(_ZONED),
    "pyarrow_zoned": pa.array(_ZONED),
    "polars_time": pl.Series(_INSTANTS).dt.time(),
}


@pytest.mark.parametrize("y", TIME_LABELS.values(), ids=TIME_LABELS)
def test_time_labels_keep_their_type_in_predictions(y, tmp_path):
    X = np.arange(20).reshape(-1, 1) % 2
    expected = y.to_pylist() if isinstance(y, pa.Array) else y.to_list()
    model = treecore.ClassificationTree().fit(X, y)
    model.save(tmp_path / "model")
    for fitted in model, treecore.load(tmp_path / "model"):
        assert fitted.predict(X).tolist() == expected
        assert fitted.score(X, y) == 1


@pytest.mark.parametrize("name", ["period", "zoned"])
def test_time_labels_match_the_datetime64_classes_of_a_stored_model(name):
    classes = {"period": ["2024-01", "2024-03"], "zoned": ["2024-01-01T08:30", "2024-03-01T09:00"]}
    codes = encode_labels((np.array(classes[name], "M8[us]"),), TIME_LABELS[name], 20)
    assert codes.ravel().tolist() == [1, 0] * 10
