"""Every export gives the answer of ``predict`` or fails, however the table is stored."""

import itertools
import unicodedata
from contextlib import ExitStack

import numpy as np
import pandas as pd
import psycopg
import pytest

import treecore
from tests.support.databases import DATABASE_ERRORS, open_database
from tests.support.export_fixtures import assert_predicts
from tests.support.onnx_sessions import ONNX_ERRORS, open_session, run_onnx

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

DIALECTS = ["sqlite", "duckdb", "postgres"]
MARKERS = ["", " ", "?", "-", "NA", "n/a", "NaN", " null", "None"]
LABELS = [
    *["New York", "São Paulo", "Việt Nam", "서울", "Ångström", "Kiel", "İzmir", "izmir", "Straße"],
    *["Съешь ещё", "ΟΔΟΣ", "a.b", "(a|b)*", "[x]\\", "it's", "Acme Inc.", "x\u0323\u0301", "ǰ"],
]


@pytest.fixture(scope="module")
def databases():
    with ExitStack() as stack:
        yield {dialect: stack.enter_context(open_database(dialect)) for dialect in DIALECTS}


def fit_column(values, **parameters):
    """Fit a tree that has one leaf for each of `values`, and one for a missing value."""
    column = pd.Series(values).reindex(range(len(values) + 1))
    X = pd.DataFrame({"c": column.repeat(20).reset_index(drop=True)})
    model = treecore.RegressionTree(min_samples_leaf=1, category_penalty=0, **parameters)
    model.fit(X, np.arange(len(X)) // 20)
    assert model.get_n_leaves() == len(column)
    return model


def predict_or_none(model, value):
    try:
        return [model.predict_one([value])]
    except ValueError:
        return None


def select_or_none(database, model):
    try:
        return database.select(model.to_sql(database.dialect))
    except DATABASE_ERRORS:
        return None


def respell_label(rng, label):
    """Return `label` in a random case, Unicode form and padding, at times with a typing error."""
    if rng.random() < 0.5:
        label = "".join(c.swapcase() if rng.random() < 0.5 else c for c in label)
    characters = unicodedata.normalize("NFD", label)
    truncated = rng.integers(len(characters) + 1)
    label = rng.choice(
        [
            label,
            characters,
            unicodedata.normalize("NFC", characters[:truncated]) + characters[truncated:],
        ]
    )
    errors = [(" ", "  "), (" ", "\xa0"), (".", ""), ("K", "\u212a"), ("Å", "\u212b"), ("a", "")]
    if rng.random() < 0.3:
        label = label.replace(*errors[rng.integers(len(errors))])
    left, right = rng.choice(["", "", " ", "\t", "\xa0", "\r\n "], 2)
    return str(left + label + right)


def generate_tables(seed, row_count=300):
    """Return a training table, its target, and new rows both as typed values and as typed text."""
    rng = np.random.default_rng(seed)
    labels = rng.choice([*LABELS, "NEW YORK", "SÃO PAULO", "Acme Inc"], 12, replace=False)
    start = pd.Timestamp(rng.choice(["1969-12-01", "2024-02-01"]))
    unit = rng.choice(["s", "ms", "us"])

    def generate_times(unit):
        return (start + pd.to_timedelta(rng.integers(0, 5e12, row_count), "us")).floor(unit)

    def generate_table():
        table = {
            "number": rng.normal(size=row_count).round(rng.integers(1, 4)),
            "count": rng.integers(0, 9, row_count).astype(float),
            "flag": pd.array(rng.random(row_count) > 0.5),
            "label": rng.choice(labels, row_count),
            "answer": rng.choice(["yes", "no"], row_count),
            "code": pd.Categorical(rng.choice(["01", "02", "10", "2.50"], row_count)),
            "day": generate_times("D"),
            "moment": generate_times(unit),
            "instant": generate_times(unit).tz_localize("UTC").tz_convert("America/St_Johns"),
        }
        return pd.DataFrame(table).mask(rng.random((row_count, len(table))) < 0.1)

    X, typed = generate_table(), generate_table()
    y = sum(np.sin(X[name].rank(method="dense", pct=True).fillna(2) * 9) for name in X)
    typed["label"] = [respell_label(rng, label) for label in rng.choice(labels, row_count)]
    text = typed.copy()
    for name in ["number", "count", "flag", "day", "moment", "instant"]:
        text[name] = [
            rng.choice(MARKERS) if pd.isna(value) else rng.choice(["", " ", "\xa0"]) + str(value)
            for value in typed[name]
        ]
    text["instant"] = text["instant"].str.replace("-03:30", rng.choice(["-0330", "-03:30"]))
    return X, y, typed, text


def store_table(database, frame, directory):
    """Store `frame` the way that users of each database do."""
    if database.dialect == "sqlite":
        frame.to_sql("t", database.connection, if_exists="replace", index_label="row_index")
    elif database.dialect == "duckdb":
        frame.to_csv(directory / "t.csv", index_label="row_index")
        query = "CREATE OR REPLACE TABLE t AS FROM read_csv(?)"
        database.connection.execute(query, [str(directory / "t.csv")])
    else:
        database.load(frame)


@pytest.mark.parametrize("seed", range(12))
def test_generated_tables_agree_in_every_engine(databases, seed, tmp_path):
    X, y, typed, text = generate_tables(seed)
    model, target = [
        (treecore.RegressionTree(min_samples_leaf=1, category_penalty=0), y),
        (treecore.RegressionForest(3, category_penalty=0, random_state=seed), y),
        (treecore.ClassificationForest(3, random_state=seed), np.where(y > 0, "high", "low")),
        (treecore.ModelTree(max_depth=3), y),
    ][seed % 4]
    expected = model.fit(X, target).predict(typed)
    assert len(set(expected)) > 1
    assert_predicts(model.predict(text), expected)
    assert_predicts(run_onnx(model, typed)["prediction"], expected)
    for database, frame in itertools.product(databases.values(), [typed, text]):
        store_table(database, frame, tmp_path)
        assert_predicts(database.select(model.to_sql(database.dialect)), expected)


@pytest.mark.parametrize("extra_labels", [[], ["NEW YORK", "SÃO PAULO", "VIỆT NAM", "Acme Inc"]])
def test_every_spelling_of_a_label_agrees(databases, extra_labels):
    rng, labels = np.random.default_rng(0), LABELS + extra_labels
    model = fit_column(labels)
    values = [respell_label(rng, label) for label in labels * 30]
    X = pd.DataFrame({"c": [*values, "Vie\u0302\u0323t Nam", "x\u0301\u0323", "J\u030c", None]})
    expected = model.predict(X)
    assert len(set(expected)) == len(labels) + 1
    assert_predicts(run_onnx(model, X)["prediction"], expected)
    for dialect, database in databases.items():
        database.load(X)
        assert_predicts(database.select(model.to_sql(dialect)), expected)


_NUMBERS = [-1.0, 0.0, 0.1, 1.0, 12.0, 13.0, 1000.0]
_TIMES = pd.date_range("2024-02-29 08:00", periods=9, freq="1h")
_DAYS = pd.date_range("2024-02-20", periods=25)
_WORDS = ["unknown", "неизвестно", "—", "1_2", "1e", "12 kg", "0x10", "e", "1 2", "--1", "now"]
_NUMBER_TEXTS = [" 13", "13\xa0", "+1", "1.", ".1", "1E3", "012", "-nan", "true", *MARKERS]
_UNUSUAL_NUMBER_TEXTS = ["inf", "-Infinity", "1e999", "١٢", "\u200312", "\v12"]
_TIME_TEXTS = [
    *[f"2024-02-29{time}" for time in ["", "T10:00", " 10:00:00", " 10:30:00.000001 "]],
    *["2024-02-29T10:30:00.0000006", "2024-02-29 10:30:00.5", *MARKERS],
]
_ZONED_TEXTS = [
    *[f"2024-02-29 12:00:00{zone}" for zone in ["Z", "+02", "+0200", "+02:00", "-00:30", "-0130"]],
    *["2024-02-29T12:30:00.000001+02:00", "2024-02-29 12:30:00.25+02", *MARKERS],
]
_UNUSUAL_TIME_TEXTS = [
    *["20240229", "2024-W09-4", "2024-02-30", "2024-02-28 24:00:00", "2024-02-29 10:61:00"],
    *["2024-02-29 10", "2024-02-29 10:30:00,5", "2024-02-29T12:00+02", "2024-02-29 10:00:00 UTC"],
    *["2024-13-01", "2460370.5", "infinity", "2024-02-29+02:00", "2024-02-29 12:00:00+02:00:30"],
]
_ALL_TIME_TEXTS = _TIME_TEXTS + _ZONED_TEXTS + _UNUSUAL_TIME_TEXTS
_DECLARED = {"categorical_features": ["c"]}
# Training values, parameters, the text that must be answered, and the text that may fail.
TEXT_CASES = {
    "number": (_NUMBERS, {}, _NUMBER_TEXTS, _WORDS + _UNUSUAL_NUMBER_TEXTS),
    "parsed number": (list(map(str, _NUMBERS)), {}, _NUMBER_TEXTS + _WORDS, _UNUSUAL_NUMBER_TEXTS),
    "number category": (_NUMBERS, _DECLARED, _NUMBER_TEXTS + _WORDS, _UNUSUAL_NUMBER_TEXTS),
    "boolean": ([False, True], {}, ["TRUE", " false", "1", "0.4", *MARKERS], ["yes", "t"]),
    "naive": (_TIMES, {}, _TIME_TEXTS, _ALL_TIME_TEXTS + _WORDS),
    "zoned": (_TIMES.tz_localize("UTC"), {}, _ZONED_TEXTS, _ALL_TIME_TEXTS + _WORDS),
    "parsed date": (_DAYS.astype(str), {}, _TIME_TEXTS + _WORDS, _ALL_TIME_TEXTS),
    "time category": (_TIMES, _DECLARED, _TIME_TEXTS + _ZONED_TEXTS + _WORDS, _UNUSUAL_TIME_TEXTS),
    "clock": (_TIMES.time, {}, ["10:30", "10:30:00.000001", "?"], ["24:00:00", "10:00+02", "1030"]),
    "elapsed": (_TIMES - _TIMES[0], {}, MARKERS, ["3600", "01:00:00", "1 day"]),
}


@pytest.mark.parametrize("dialect", DIALECTS)
@pytest.mark.parametrize("case", TEXT_CASES)
def test_text_is_parsed_as_predict_parses_it(databases, dialect, case):
    values, parameters, supported, optional = TEXT_CASES[case]
    model, database = fit_column(values, **parameters), databases[dialect]
    for text in dict.fromkeys(supported + optional):
        database.load_column("text", [f"'{text}'"])
        allowed = [predict_or_none(model, text)] + [None] * (text not in supported)
        assert select_or_none(database, model) in allowed, text


_CODES = ["01", "02", "3", "1.50", "nan", "x"]
_BIG = 2**60
_INTERVALS = pd.to_timedelta([359, 360, 361, 365, 365.25, 366, 390, 395, 396], "D")
_DATE_LABELS = pd.Categorical(["2024-01-01", "2024-01-01 10:00:00", "10:00:00", "x"])
# Dialects, training values, the column's SQL type, and its values.
TYPED_CASES = {
    "integers": (DIALECTS, _CODES, "bigint", ["1", "2", "3", "4", "NULL", str(_BIG)]),
    "floats": (DIALECTS, _CODES, "double precision", ["1.0", "1.5", "3.0", "3.25", "NULL"]),
    "nan": (DIALECTS[1:], _CODES, "double precision", ["'NaN'", "3"]),
    "decimals": (DIALECTS[1:], _CODES, "decimal(5, 2)", ["1", "1.5", "3"]),
    "booleans": (DIALECTS, ["True", "False", "x"], "boolean", ["true", "false", "NULL"]),
    "yes and no": (DIALECTS[1:], ["Yes", "No", "x"], "boolean", ["true", "false"]),
    "integers as booleans": (DIALECTS, [False, True], "int", ["0", "1", "2"]),
    "sqlite bytes": (["sqlite"], [b"a", "é".encode()], "blob", ["x'61'", "x'c389'", "x'62'"]),
    "duckdb bytes": (["duckdb"], [b"a", "é".encode()], "blob", ["'a'", r"'\xC3\x89'", "'b'"]),
    "bytea": (["postgres"], [b"a", "é".encode()], "bytea", ["'a'", r"'\xc389'", "'b'"]),
    "nocase": (DIALECTS[:2], pd.Categorical(["a", "A"]), "text COLLATE NOCASE", ["'a'", "'A'"]),
    "noaccent": (["duckdb"], ["e", "é"], "text COLLATE NOACCENT", ["'e'", "'É'"]),
    "icu": (["postgres"], pd.Categorical(["a", "A"]), "text COLLATE loose", ["'a'", "'A'", "'á'"]),
    "icu text": (["postgres"], ["e", "é"], "text COLLATE loose", ["'e'", "'É'"]),
    "enum": (["duckdb"], ["a", "b"], "enum('b', 'A')", ["'b'", "'A'"]),
    "char": (["postgres"], pd.Categorical(["a  ", "a", "b  "]), "char(3)", ["'a'", "'b'", "NULL"]),
    "char text": (["postgres"], ["a", "b"], "char(3)", ["'a'", "'B'"]),
    "real": (["postgres"], [0.1, 0.3, 0.5, 0.7], "real", ["0.2", "0.4", "0.6", "'NaN'"]),
    "interval": (DIALECTS[1:], _INTERVALS, "interval", ["'1 year'", "'13 months'", "'365 days'"]),
    "dates": (DIALECTS[1:], _DATE_LABELS, "date", ["'2024-01-01'", "'2024-01-02'"]),
    "stamps": (DIALECTS[1:], _DATE_LABELS, "timestamp", ["'2024-01-01'", "'2024-01-01 10:00'"]),
}


@pytest.mark.parametrize("case", TYPED_CASES)
def test_typed_columns_are_read_as_the_driver_returns_them(databases, case):
    dialects, values, sql_type, literals = TYPED_CASES[case]
    model = fit_column(values)
    databases["postgres"].connection.execute(
        "CREATE COLLATION IF NOT EXISTS loose "
        "(provider = icu, locale = 'und-u-ks-level1', deterministic = false)"
    )
    for dialect in dialects:
        database = databases[dialect]
        database.load_column(sql_type, literals)
        expected = [model.predict_one([value]) for value in database.select("c")]
        assert len(set(expected)) > 1
        assert database.select(model.to_sql(dialect)) == expected, dialect


def test_postgres_matches_labels_in_a_latin1_database(databases):
    model, server = fit_column(["Élan", "Kiel"]), databases["postgres"].connection
    server.execute("CREATE DATABASE latin ENCODING 'LATIN1' TEMPLATE template0")
    with psycopg.connect(server.info.dsn, password=server.info.password, dbname="latin") as latin:
        query = f"SELECT {model.to_sql('postgres')} FROM (VALUES (' éLAN'), ('KIEL'), ('x')) t(c)"
        assert latin.execute(query).fetchall() == [(0,), (1,), (2,)]


def test_postgres_widens_a_real_that_was_float32_at_fit(databases):
    values = np.arange(1, 40, dtype=np.float32) / 10
    model, X = fit_column(values[::2]), pd.DataFrame({"c": values})
    databases["postgres"].load(X)
    assert_predicts(databases["postgres"].select(model.to_sql("postgres")), model.predict(X))


# Dialects, training values, the column's SQL type, its value, and a part of the message.
FAILING_CASES = {
    "word": (DIALECTS, _NUMBERS, "text", "'12 kg'", "not a finite number: 12 kg"),
    "sqlite infinity": (["sqlite"], _NUMBERS, "real", "9e999", "not a finite number"),
    "infinity": (DIALECTS[1:], _NUMBERS, "float8", "'-Infinity'", "not a finite number"),
    "infinite time": (DIALECTS[1:], _TIMES, "timestamp", "'infinity'", "infinite"),
    "extra zone": (DIALECTS[1:], _TIMES, "timestamptz", "'2024-01-01'", "without a UTC offset"),
    "no zone": (DIALECTS, _TIMES.tz_localize("UTC"), "timestamp", "'2024-01-01'", "with a UTC"),
    "epoch seconds": (["sqlite"], _TIMES, "int", "1709200000", "not an ISO 8601 date"),
    "duration unit": (["sqlite"], _INTERVALS, "int", "3600", "unknown unit"),
    "two spellings": (DIALECTS, ["01", "1.0", "x"], "int", "1", "several categories"),
    "padding": (["postgres"], pd.Categorical(["a", "b"]), "char(3)", "'a'", "padding"),
    "invalid bytes": (["sqlite"], [b"a", b"\xff"], "blob", "x'ff'", "not text"),
}


@pytest.mark.parametrize("case", FAILING_CASES)
def test_an_unreadable_value_fails_the_query_and_names_its_column(databases, case):
    dialects, values, sql_type, literal, message = FAILING_CASES[case]
    model = fit_column(values)
    for dialect in dialects:
        databases[dialect].load_column(sql_type, [literal])
        with pytest.raises(DATABASE_ERRORS, match=f'column "c" .*{message}'):
            databases[dialect].select(model.to_sql(dialect))


def test_byte_classes_stay_bytes(databases):
    X = pd.DataFrame({"x": np.arange(20.0)})
    y = np.where(X["x"] > 9, b"a'", "é".encode())
    for model in treecore.ClassificationTree(), treecore.ClassificationForest(2, random_state=0):
        expected = model.fit(X, y).predict(X)
        assert_predicts([label.encode() for label in run_onnx(model, X)["prediction"]], expected)
        for dialect, database in databases.items():
            database.load(X)
            assert_predicts(database.select(model.to_sql(dialect)), expected)
    with pytest.raises(ValueError, match="UTF-8"):
        treecore.ClassificationTree().fit(X, np.where(X["x"] > 9, b"a", b"\xff")).to_onnx()


@pytest.mark.parametrize("depth", [1, None])
def test_unused_columns_are_not_read(databases, depth):
    X = pd.DataFrame({"name": ["a", "b"] * 10, "x": np.arange(20.0), "constant": 1.0})
    model = treecore.RegressionTree().fit(X, X["x"] // 10 if depth else np.ones(20))
    expected = model.predict(X)
    assert_predicts(run_onnx(model, X.assign(constant=np.inf))["prediction"], expected)
    for dialect, database in databases.items():
        database.load(X[["x"]])
        assert_predicts(database.select(model.to_sql(dialect)), expected)


@pytest.mark.parametrize(
    "values", [_TIMES, _TIMES.tz_localize("Asia/Kolkata"), _TIMES.time, _INTERVALS, _DAYS.date]
)
def test_onnx_matches_a_category_of_times(values):
    model = fit_column(values[1:], **_DECLARED)
    X = pd.DataFrame({"c": values})
    assert_predicts(run_onnx(model, X)["prediction"], model.predict(X))


_NANOSECONDS = pd.date_range("2024-01-01", periods=9, freq="ns")


@pytest.mark.parametrize(
    ("values", "parameters", "feed", "message"),
    [
        (_NUMBERS, {}, np.array([1, np.inf]), "infinity"),
        (_NUMBERS, _DECLARED, np.array([-np.inf]), "infinity"),
        (["a", "b"], {}, np.array([b"a"], object), "'c' .* bytes"),
        (_TIMES, {}, _TIMES.as_unit("ns").asi8, "microseconds"),
        (_TIMES, _DECLARED, _TIMES.as_unit("ns").asi8, "'c' .* microseconds"),
        (_NANOSECONDS, {}, _NANOSECONDS.as_unit("us").asi8, "'c' needs nanoseconds"),
        (_DAYS, _DECLARED, np.array(["2024-02-20 00:00:00"], object), "'c' .* YYYY-MM-DD"),
        (np.array([_BIG, _BIG + 1], object), _DECLARED, np.array([f" {_BIG}"], object), "digits"),
    ],
)
def test_onnx_fails_on_a_value_that_it_cannot_read(values, parameters, feed, message):
    session = open_session(fit_column(values, **parameters))
    with pytest.raises(ONNX_ERRORS, match=message):
        session.run(None, {"c": feed})


def test_onnx_takes_no_rows():
    X, y, *_ = generate_tables(0)
    session = open_session(treecore.RegressionTree().fit(X, y))
    dtypes = {"tensor(double)": float, "tensor(int64)": np.int64, "tensor(string)": object}
    feed = {i.name: np.empty(0, dtypes[i.type]) for i in session.get_inputs()}
    assert session.run(None, feed)[0].shape == (0,)
