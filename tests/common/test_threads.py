"""Threads and forks change no result."""

import _thread
import multiprocessing
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from numpy.testing import assert_array_equal

from tests.support.model_digests import ESTIMATORS, compute_model_digest, fit_case
from treecore._common import threads
from treecore._common.cpu_quota import read_cpu_quota


@pytest.fixture(autouse=True)
def use_threads_for_small_jobs(monkeypatch):
    monkeypatch.setattr(threads, "NANOSECONDS_PER_THREAD", 1e3)


@pytest.mark.parametrize("has_mixed_features", [False, True])
@pytest.mark.parametrize("name", ESTIMATORS)
def test_the_thread_count_changes_no_bit(name, has_mixed_features, count_threads):
    digests = set()
    for n_jobs in 1, 2, 7:
        thread_count, (model, X) = count_threads(fit_case, name, 4000, has_mixed_features, n_jobs)
        assert n_jobs <= thread_count < 2 * n_jobs  # subtree threads wait for a large node's
        digests.add(compute_model_digest(model, X))
    assert len(digests) == 1


@pytest.mark.parametrize("name", ["squared_error", "classification forest", "model tree"])
def test_many_threads_predict_on_one_model(name):
    reference, X = fit_case(name, 4000, has_mixed_features=True)
    expected = reference.predict(X)
    # It has not predicted yet, so the threads also race to build what it caches.
    model, _ = fit_case(name, 4000, has_mixed_features=True, n_jobs=2)
    barrier = threading.Barrier(8)

    def predict(first):
        barrier.wait()
        for step in 1, 100, 1, 7:
            assert_array_equal(model.predict(X[first::step]), expected[first::step])
            assert model.predict_one(X[first + step]) == expected[first + step]

    with ThreadPoolExecutor(8) as pool:
        list(pool.map(predict, range(8)))


def test_many_threads_fit_concurrently():
    def compute_digest(name):
        return compute_model_digest(*fit_case(name, 700, has_mixed_features=True, n_jobs=2))

    with ThreadPoolExecutor(6) as pool:
        assert list(pool.map(compute_digest, ESTIMATORS)) == list(map(compute_digest, ESTIMATORS))


@pytest.mark.skipif(sys.platform == "win32", reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("name", ["cross-validated", "regression forest", "model tree"])
def test_a_forked_child_fits_and_predicts(name):
    model, X = fit_case(name, 4000, has_mixed_features=True, n_jobs=2)
    expected = compute_model_digest(model, X)

    def refit():
        assert (
            compute_model_digest(model, X)
            == compute_model_digest(*fit_case(name, 4000, has_mixed_features=True, n_jobs=2))
            == expected
        )

    child = multiprocessing.get_context("fork").Process(target=refit, daemon=True)
    child.start()
    child.join(60)
    assert child.exitcode == 0


def test_a_failing_task_stops_the_others_and_leaves_no_thread():
    def task(item):
        while item:
            threads.check_cancellation()
        raise KeyError("first")

    thread_count = _thread._count()
    with pytest.raises(KeyError, match="first"):
        threads.run_tasks(task, [1, 1, 0], 3)
    assert _thread._count() == thread_count


@pytest.mark.parametrize(("cap", "expected"), [("", 6), ("2", 2), ("3,1", 3), ("64", 6), ("x", 6)])
def test_the_default_is_the_usable_cores_under_the_openmp_cap(monkeypatch, cap, expected):
    monkeypatch.setattr("os.process_cpu_count", lambda: 6)
    monkeypatch.setattr(threads, "read_cpu_quota", lambda: None)
    monkeypatch.setenv("OMP_NUM_THREADS", cap)
    assert threads.resolve_thread_count(None) == expected
    assert [threads.resolve_thread_count(n) for n in (9, -1, -2, -9)] == [9, 6, 5, 1]


def test_python_cpu_count_limits_the_default():
    code = (
        "from treecore._common.threads import resolve_thread_count\n"
        "print(*map(resolve_thread_count, (None, -1, 3)))"
    )
    environment = os.environ | {"PYTHON_CPU_COUNT": "1"}
    output = subprocess.check_output([sys.executable, "-c", code], env=environment, text=True)
    assert output.split() == ["1", "1", "3"]


def test_a_cpu_quota_limits_the_default_and_negative_counts(monkeypatch):
    monkeypatch.setattr("os.process_cpu_count", lambda: 64)
    monkeypatch.setattr(threads, "read_cpu_quota", lambda: 4)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert [threads.resolve_thread_count(n) for n in (None, -1, -2, 9)] == [4, 4, 3, 9]


@pytest.mark.parametrize(
    ("membership", "files", "expected"),
    [
        ("0::/", {"cpu.max": "250000 100000"}, 3),
        ("0::/", {"cpu.max": "max 100000"}, None),
        ("0::/a/b", {"a/cpu.max": "50000 100000", "a/b/cpu.max": "400000 100000"}, 1),
        (
            "5:cpuset:/\n4:cpu,cpuacct:/docker/1f\n0::/",
            {"cpu/cpu.cfs_quota_us": "200000", "cpu/cpu.cfs_period_us": "100000"},
            2,
        ),
        ("4:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, None),
        ("", {}, None),
    ],
)
def test_cgroup_files_give_the_quota(tmp_path, membership, files, expected):
    for name, text in (files | {"membership": membership}).items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n" if text else "")
    assert read_cpu_quota(str(tmp_path / "membership"), str(tmp_path)) == expected
