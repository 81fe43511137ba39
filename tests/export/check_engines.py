"""MySQL and Spark read a value as ``predict`` does or fail, however it is stored."""

import numpy as np
import pandas as pd
import pytest

from tests.export.test_agreement import (
    LABELS,
    TEXT_CASES,
    fit_column,
    predict_or_none,
    respell_label,
)
from tests.support.engines import ENGINE_ERRORS
from tests.support.export_fixtures import assert_predicts

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def select_texts(database, sql, texts):
    database.load(pd.DataFrame({"c": texts}))
    return database.select(sql)


@pytest.mark.parametrize("case", TEXT_CASES)
def test_text_is_parsed_as_predict_parses_it(database, case):
    values, parameters, supported, optional = TEXT_CASES[case]
    model = fit_column(values, **parameters)
    sql = model.to_sql(database.dialect)
    answers = {text: predict_or_none(model, text) for text in supported + optional}
    required = [text for text in supported if answers[text]]
    assert select_texts(database, sql, required) == [answers[text][0] for text in required]
    for text in answers.keys() - set(required):
        try:
            actual = select_texts(database, sql, [text])
        except ENGINE_ERRORS as error:
            assert 'treecore: column "c"' in str(error), text
        else:
            assert actual == answers[text], text


@pytest.mark.parametrize("extra_labels", [[], ["NEW YORK", "SÃO PAULO", "VIỆT NAM", "Acme Inc"]])
def test_every_spelling_of_a_label_agrees(database, extra_labels):
    rng, labels = np.random.default_rng(0), LABELS + extra_labels
    model = fit_column(labels)
    X = pd.DataFrame({"c": [*(respell_label(rng, label) for label in labels * 30), None]})
    database.load(X)
    assert_predicts(database.select(model.to_sql(database.dialect)), model.predict(X))


_BOTH = ["mysql", "spark"]
_CODES = ["01", "02", "3", "1.50", "nan", "x"]
_CASES = pd.Categorical(["a", "A", "a ", "á"])
_CASE_LITERALS = ["'a'", "'A'", "'a '", "'á'", "'b'"] * 60
_DATE_LABELS = pd.Categorical(["2024-01-01", "2024-01-01 10:00:00", "x"])
_HOURS = pd.date_range("2024-02-29 08:00", periods=3, freq="1h")
_STAMPS = ["'2024-02-29 08:30:00'", "'2024-02-29 08:30:01'", "NULL"]
# Dialects, training values, the column's SQL type, and its values.
TYPED_CASES = {
    "integers": (_BOTH, _CODES, "bigint", ["1", "2", "3", "4", "NULL", str(2**60)]),
    "floats": (_BOTH, _CODES, "double", ["1.0", "1.5", "3.0", "3.25", "NULL"]),
    "decimals": (_BOTH, _CODES, "decimal(5, 2)", ["1", "1.5", "3"]),
    "float32": (_BOTH, [0.1, 0.3, 0.5, 0.7], "float", ["0.2", "0.4", "0.6"]),
    "nan": (["spark"], [1.0, 2.0], "double", ["'NaN'", "1", "2"]),
    "booleans": (_BOTH, ["True", "False", "x"], "boolean", ["true", "false", "NULL"]),
    "integers as booleans": (_BOTH, [False, True], "int", ["0", "1", "2"]),
    "blob": (["mysql"], [b"a", "é".encode()], "blob", ["x'61'", "x'c389'", "x'62'"]),
    "binary": (["spark"], [b"a", "é".encode()], "binary", ["x'61'", "x'c389'", "x'62'"]),
    "latin1": (["mysql"], _CASES, "varchar(9) CHARACTER SET latin1", _CASE_LITERALS),
    "default collation": (["mysql"], _CASES, "varchar(9)", _CASE_LITERALS),
    "lower case collation": (["spark"], _CASES, "string COLLATE UTF8_LCASE", _CASE_LITERALS[:5]),
    "enum": (["mysql"], ["a", "b"], "enum('b', 'A')", ["'b'", "'A'"]),
    "dates": (_BOTH, _DATE_LABELS, "date", ["'2024-01-01'", "'2024-01-02'"]),
    "datetime": (["mysql"], _HOURS, "datetime", _STAMPS),
    "wall clock": (["spark"], _HOURS, "timestamp_ntz", _STAMPS),
}


@pytest.mark.parametrize("case", TYPED_CASES)
def test_typed_columns_are_read_as_the_driver_returns_them(database, case):
    dialects, values, sql_type, literals = TYPED_CASES[case]
    if database.dialect not in dialects:
        pytest.skip(f"{sql_type} is a type of another database")
    model = fit_column(values)
    database.load_column(sql_type, literals)
    expected = [model.predict_one([value]) for value in database.select("c")]
    assert len(set(expected)) > 1
    assert database.select(model.to_sql(database.dialect)) == expected


def test_mysql_literals_do_not_depend_on_the_sql_mode(database):
    if database.dialect != "mysql":
        pytest.skip("only MySQL has modes")
    X = pd.DataFrame({"c": ["a\\", "b'", 'c"', None]})
    model = fit_column(X["c"].dropna())
    database.load(X)
    database.cursor.execute("SET sql_mode = 'ANSI,NO_BACKSLASH_ESCAPES'")
    try:
        assert_predicts(database.select(model.to_sql("mysql")), model.predict(X))
    finally:
        database.cursor.execute("SET sql_mode = DEFAULT")
