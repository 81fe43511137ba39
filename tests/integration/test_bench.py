"""The bench harness: its arithmetic, its check of equal work, and its results file."""

import json
import re
import sys
from dataclasses import replace

import matplotlib.image
import numpy as np
import pandas as pd
import pytest

from bench import cli, measures, report, runner, scoring
from bench.cases import (
    BEST_BASELINE,
    LEAF_PARAMETERS,
    TREECORE,
    Case,
    Entry,
    Target,
    Tier,
    create_comparison_entries,
)
from bench.data import FriedmanSource, find_real_sources
from bench.learners import OnnxRuntime, Sklearn, Treecore
from bench.suites import TARGETS

SMALL_SOURCE = FriedmanSource(500, 5)
SMALL_CASE = "tree-fit/friedman-1kx10-f64-reg/full"


@pytest.fixture(autouse=True)
def time_each_call_once(monkeypatch):
    monkeypatch.setattr(measures, "MAX_TOTAL_SECONDS", 0)
    monkeypatch.setattr(measures, "MIN_TOTAL_SECONDS", 0)


@pytest.fixture
def run_entries(tmp_path):
    def run_entries(*entries, scale=1, treecore_only=False, update=False, source=SMALL_SOURCE):
        case = Case("test", source, list(entries))
        path = tmp_path / "results.json"
        results = runner.run_cases(
            [case], path, scale=scale, treecore_only=treecore_only, update=update
        )
        assert json.loads(path.read_text()) == results
        return results, results["cases"][case.name]["measurements"]

    return run_entries


def add_category_column(table):
    codes = np.random.default_rng(0).permutation(30)[(table.X[:, 3] * 30).astype(int)]
    frame = pd.DataFrame(table.X).add_prefix("x")
    return replace(table, X=frame.assign(x3=pd.Categorical(codes)))


def create_case_result(rows, **values):
    measurements = {
        name: {"value": value, "is_baseline": name[0] == "p"} for name, value in values.items()
    }
    return {"rows": rows, "measurements": measurements}


RESULTS = {
    "cases": {
        "fit/small": create_case_result(100, treecore=1, p1=2, p2=3, own=0.5),
        "fit/large": create_case_result(10_000, treecore=2, p1=64, p2=24),
        "other": create_case_result(100, treecore=1, p1=1),
    }
}


@pytest.mark.parametrize(
    ("settings", "ratio", "is_met", "worst"),
    [
        ({"reference": "p1", "at_least": 5}, 2, False, "fit/small"),
        ({"reference": "p1", "at_least": 5, "mean": True}, 8, True, "fit/small"),
        ({"reference": "p1", "at_least": 5, "min_row_count": 10_000}, 32, True, "fit/large"),
        ({"reference": "p1", "at_most": 0.4}, 0.5, False, "fit/small"),
        ({"reference": ("p2", "own"), "at_most": 3}, 2, True, "fit/small"),
        ({"reference": BEST_BASELINE, "mean": True}, 24**0.5, None, "fit/small"),
        ({"reference": "p1", "subject": "own"}, 4, None, "fit/small"),
    ],
)
def test_target_arithmetic(settings, ratio, is_met, worst):
    score = scoring.compute_score(Target("", "^fit/", **settings), RESULTS)
    assert (score.ratio, score.is_met, score.worst_case) == (pytest.approx(ratio), is_met, worst)


def test_target_without_its_baseline_is_not_measured():
    assert "not measured" in report.format_target_row(Target("", "", "absent", at_least=1), RESULTS)


def test_mean_is_reported_with_its_worst_case():
    row = report.format_target_row(Target("", "^fit/", "p1", mean=True), RESULTS)
    assert row[4:] == ["8x", "", "2", "2x", "fit/small"]


def test_target_with_a_unit_ignores_other_units():
    cases = {unit: create_case_result(100, treecore=1, p1=2) for unit in ("s", "RMSE")}
    for unit, case in cases.items():
        case["measurements"][TREECORE]["unit"] = unit
    target = Target("", "", BEST_BASELINE, unit="s")
    assert scoring.compute_ratios(target, {"cases": cases}) == {"s": 2}


def test_scikit_learn_splits_category_columns_as_treecore_does(run_entries):
    source = replace(SMALL_SOURCE, transform=add_category_column)
    results, measurements = run_entries(
        *create_comparison_entries([Sklearn], **LEAF_PARAMETERS), source=source
    )
    assert measurements["scikit-learn"]["work"] == pytest.approx(
        measurements[TREECORE]["work"], rel=0.02
    )
    assert measurements["scikit-learn"]["caveat"] == ""
    assert scoring.find_faults(results) == []


def test_timing_takes_the_median(monkeypatch):
    clock = iter([0, 9, 10, 11, 20, 22])
    monkeypatch.setattr(measures.time, "perf_counter", lambda: next(clock))
    assert measures.time_call(lambda: "result", min_run_count=3) == (2, "result")


def test_default_run_has_a_case_for_every_target(reference_data_directory):
    cases = cli.select_cases(re.compile(""), Tier.DEFAULT, reference_data_directory / "data")
    assert len({case.name for case in cases}) == len(cases)
    results = {"cases": {}}
    for case in cases:
        measurements = {
            entry.label: {"value": 1, "unit": "s", "is_baseline": entry.learner.package != TREECORE}
            for entry in case.entries
        }
        rows = getattr(case.source, "row_count", 0)
        results["cases"][case.name] = {"rows": rows, "measurements": measurements}
    assert [target for target in TARGETS if not scoring.compute_ratios(target, results)] == []


def test_equal_work_passes_and_unequal_work_is_a_fault(run_entries):
    results, _ = run_entries(
        *create_comparison_entries([Sklearn], **LEAF_PARAMETERS),
        Entry("shallow", Sklearn(max_depth=2, **LEAF_PARAMETERS)),
    )
    (fault,) = scoring.find_faults(results)
    assert "shallow differs from treecore in error and leaves" in fault
    assert fault in report.format_report(results, [])


def test_missing_and_failing_baselines_are_reported_and_the_run_continues(run_entries):
    class UninstalledLearner(Sklearn):
        package = "no_such_package"

    failing_entry = Entry("broken", Sklearn(max_depth=-1))
    results, measurements = run_entries(
        Entry("absent", UninstalledLearner()), failing_entry, Entry(TREECORE, Treecore())
    )
    assert measurements[TREECORE]["value"] > 0
    (fault,) = scoring.find_faults(results)
    assert "broken failed" in fault
    assert "not installed: no_such_package" in report.format_report(results, [])


def test_update_keeps_baselines_only_for_the_same_rows(run_entries):
    entries, source = (
        create_comparison_entries([Sklearn], **LEAF_PARAMETERS),
        FriedmanSource(1_000, 5),
    )
    _, first = run_entries(*entries, source=source)
    _, second = run_entries(*entries, source=source, treecore_only=True, update=True)
    assert second["scikit-learn"] == first["scikit-learn"]
    assert second[TREECORE]["value"] != first[TREECORE]["value"]
    assert second[TREECORE]["run"] != first[TREECORE]["run"]
    _, smaller = run_entries(*entries, source=source, treecore_only=True, update=True, scale=0.5)
    assert list(smaller) == [TREECORE]


@pytest.mark.parametrize("class_count", [0, 2])
def test_onnx_baseline_matches_its_source_forest(class_count):
    table = replace(SMALL_SOURCE, class_count=class_count).load(1)
    actual, expected = (
        learner.predict(learner.fit_table(table), table.X)
        for learner in (OnnxRuntime(n_estimators=3), Sklearn(n_estimators=3))
    )
    np.testing.assert_allclose(actual, expected, rtol=1e-5)


class HighMemoryLearner(Treecore):
    def fit(self, X, table):
        np.ones(len(X) * 10_000)  # 40 MB, freed at once
        return super().fit(X, table)


@pytest.mark.skipif(sys.platform != "linux", reason="memory is read from /proc")
def test_peak_memory_includes_a_temporary_allocation():
    assert measures.measure_peak_memory(
        HighMemoryLearner(), SMALL_SOURCE.load(1)
    ).value == pytest.approx(40e6, rel=0.2)


def test_directory_tables_keep_each_row_with_its_target(tmp_path):
    frame = pd.DataFrame({"x": [1, None, 5, 6], "text": list("baab"), "y": [0.5, 1.5, 2.5, 3.5]})
    frame.to_csv(tmp_path / "mine.csv.gz", index=False)
    table = find_real_sources(tmp_path)["mine"].load(1)
    assert not table.is_classification
    assert table.X[np.argsort(table.y)].tolist() == [[1, 1], [5, 0], [5, 0], [6, 1]]


def test_command_writes_results_report_and_chart(tmp_path, capsys):
    results, report_path, chart = (tmp_path / name for name in ("r.json", "r.md", "r.png"))
    assert cli.main([SMALL_CASE, "--json", str(results)]) == 0
    printed = capsys.readouterr()
    assert f"{SMALL_CASE} treecore" in printed.err
    assert "Tree fit, 1k x 10" in printed.out

    stored = ["--json", results, "--no-run", "--baseline", results]
    assert cli.main([*map(str, [*stored, "--markdown", report_path, "--chart", chart])]) == 0
    assert re.search(
        rf"Against the previous results.*{SMALL_CASE}.* 1x", report_path.read_text(), re.DOTALL
    )
    assert matplotlib.image.imread(chart).std() > 0


@pytest.mark.parametrize("arguments", [["no-such-case"], ["--data", "no-such-directory"]])
def test_command_rejects_unknown_cases_and_paths(arguments):
    with pytest.raises(SystemExit, match="2"):
        cli.main(arguments)


def test_rounds_keep_the_minimum_of_this_run_and_any_failure():
    fast, slow = {"value": 1.0, "run": "now"}, {"value": 2.0, "run": "now"}
    failed = {"failed": "MemoryError", "run": "now"}
    assert runner.select_minimum(slow, fast) == runner.select_minimum(fast, slow) == fast
    assert runner.select_minimum(slow, fast | {"run": "before"}) == slow
    assert runner.select_minimum(fast, failed) == runner.select_minimum(failed, fast) == failed
