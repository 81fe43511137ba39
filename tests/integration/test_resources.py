"""Interrupts, out-of-memory errors, memory leaks, and the documented limits."""

import _thread
import os
import signal
import subprocess
import sys
import threading
import time
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import treecore
from treecore import BoostedStumps, ClassificationTree, ModelTree, RegressionForest, RegressionTree

requires_memory_statistics = pytest.mark.skipif(
    sys.platform != "linux" or "TREECORE_SANITIZE" in os.environ,
    reason="needs /proc and the ordinary allocator",
)


def make_random_data(n_rows, n_columns):
    rng = np.random.default_rng(0)
    return rng.random((n_rows, n_columns)), rng.integers(0, 2, n_rows)


def make_degenerate_tree_data(n_rows):
    """Each split separates one row, so the fit is quadratic."""
    return np.arange(n_rows, dtype=float)[:, None], np.arange(n_rows) % 2


LONG_FITS = {
    "tree": (
        partial(RegressionTree, min_samples_leaf=1),
        partial(make_degenerate_tree_data, 300_000),
    ),
    "medians": (
        partial(RegressionTree, criterion="absolute_error"),
        partial(make_degenerate_tree_data, 300_000),
    ),
    "folds": (
        partial(ClassificationTree, ccp_alpha="cv", cv=20_000),
        partial(make_random_data, 20_000, 5),
    ),
    "forest": (partial(RegressionForest, max_depth=6), partial(make_random_data, 50_000, 5)),
    "boosting": (partial(BoostedStumps, criterion="gini"), partial(make_random_data, 50_000, 5)),
    "model tree": (ModelTree, partial(make_random_data, 5000, 400)),
}


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize("n_jobs", [1, 2])
@pytest.mark.parametrize("name", LONG_FITS)
def test_interrupt_stops_a_fit_and_keeps_the_previous_model(name, n_jobs):
    create_estimator, make_table = LONG_FITS[name]
    X, y = make_table()
    model = create_estimator(n_jobs=n_jobs).fit(X[:30], y[:30])
    expected = model.predict(X[:100])
    if hasattr(model, "n_estimators"):
        model.set_params(n_estimators=20_000)
    thread_count = _thread._count()
    fitting_thread, interrupt_times = threading.get_ident(), []

    def send_interrupt():
        interrupt_times.append(time.process_time())  # CPU time is independent of the load
        signal.pthread_kill(fitting_thread, signal.SIGINT)

    timer = threading.Timer(0.15, send_interrupt)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        timer.start()
        with pytest.raises(KeyboardInterrupt):
            model.fit(X, y)
    finally:
        timer.cancel()
        signal.signal(signal.SIGINT, handler)
    assert time.process_time() - interrupt_times[0] < n_jobs
    timer.join()
    assert _thread._count() == thread_count
    assert_array_equal(model.predict(X[:100]), expected)


def run_in_subprocess(code):
    """Run code in a process whose heap has no free blocks from other tests."""
    prelude = """
import resource, threading
from tests.support.model_digests import ESTIMATORS, compute_model_digest, fit_case, make_digest_data

def get_address_space_size():
    with open("/proc/self/statm") as sizes:
        return int(sizes.read().split()[0]) * resource.getpagesize()
"""
    # One arena, and large blocks directly from mmap, so that sizes follow what is in use.
    environment = os.environ | {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "32768"}
    command, directory = [sys.executable, "-c", prelude + code], Path(__file__).parents[2]
    run = subprocess.run(command, cwd=directory, env=environment, capture_output=True, text=True)
    assert run.returncode == 0, run.stderr
    return run.stdout


@requires_memory_statistics
@pytest.mark.parametrize(
    "name", ["squared_error", "absolute_error", "classification forest", "model tree"]
)
def test_running_out_of_memory_at_any_point_raises_memory_error(name):
    outcomes = run_in_subprocess(f"""
name = {name!r}
threading.stack_size(2**28)  # so that a second thread is requested, and cannot be allocated
X, targets, weights, _ = make_digest_data(8000, has_mixed_features=True)
limits = resource.getrlimit(resource.RLIMIT_AS)
model, small_X = fit_case(name, 700, has_mixed_features=True, n_jobs=2)
expected = compute_model_digest(model, small_X)
for free_bytes in range(0, 2**27, 2**17):
    resource.setrlimit(resource.RLIMIT_AS, (get_address_space_size() + free_bytes, limits[1]))
    try:
        model.fit(X, targets[ESTIMATORS[name][1]], weights)
        break
    except MemoryError:
        pass
    finally:
        resource.setrlimit(resource.RLIMIT_AS, limits)
    assert compute_model_digest(model, small_X) == expected, name
actual = compute_model_digest(model, X)
expected = compute_model_digest(*fit_case(name, 8000, has_mixed_features=True))
print(free_bytes > 0 and actual == expected)
""")
    assert outcomes.split() == ["True"]


@requires_memory_statistics
def test_starting_threads_under_a_memory_cap_neither_hangs_nor_aborts():
    exit_codes = run_in_subprocess("""
import os, signal, time
import numpy as np
from treecore._common import threads

def run_task(_):
    time.sleep(0.001)
    return str((np.ones(40_000) * 2 + 1).sum())

threading.stack_size(2**18)
exit_codes = set()
for free_bytes in [*range(0, 2**21, 2**15), *range(2**25, 2**25 + 2**22, 2**17)]:
    if not (child := os.fork()):
        signal.alarm(5)
        resource.setrlimit(resource.RLIMIT_AS, (get_address_space_size() + free_bytes, -1))
        try:
            threads.run_tasks(run_task, range(3), 3)
        except MemoryError:
            os._exit(1)
        os._exit(0)
    exit_codes.add(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]))
print(*sorted(exit_codes))
""")
    assert exit_codes.split() in (["0"], ["0", "1"])


@requires_memory_statistics
def test_a_thousand_fits_leak_nothing():
    growth = run_in_subprocess("""
import ctypes, gc, sys

class Heap(ctypes.Structure):
    _fields_ = [("counts", ctypes.c_size_t * 10)]

mallinfo = ctypes.CDLL(None).mallinfo2
mallinfo.restype = Heap

def measure_memory_after(n_fits):
    for i in range(n_fits // len(ESTIMATORS) + 1):
        for name in ESTIMATORS:
            model, X = fit_case(name, 300 if i % 8 < 2 else 40, has_mixed_features=i % 2)
            model.predict(X), model.predict_one(X[0])
    gc.collect()
    counts = mallinfo().counts
    return counts[4] + counts[7], sys.getallocatedblocks()  # mapped and heap bytes; objects

before, after = measure_memory_after(200), measure_memory_after(1000)
print(after[0] - before[0], after[1] - before[1])
""")
    n_bytes, n_objects = map(int, growth.split())
    assert n_bytes < 32_000  # one minimal malloc block per fit
    assert n_objects < 500


@pytest.mark.parametrize("shape", [(2**31, 1), (2, 2**24 + 1)])
@pytest.mark.parametrize("fit", [RegressionForest().fit, ModelTree().fit, treecore.best_split])
def test_too_many_rows_or_columns_are_rejected_before_they_are_read(fit, shape):
    with pytest.raises(ValueError, match="2,147,483,647 and 16,777,216"):
        fit(np.broadcast_to(np.nan, shape), np.broadcast_to(0.0, shape[0]))


def test_too_many_outputs_times_classes_are_rejected():
    y = np.zeros((2049, 2048), np.int16)
    y[:, 0] = np.arange(len(y))
    with pytest.raises(ValueError, match="outputs times classes"):
        ClassificationTree().fit(y[:, :1], y)


def test_too_many_inputs_of_an_equation_are_rejected():
    with pytest.raises(ValueError, match=r"at most 500 columns.*linear_features"):
        ModelTree().fit(*make_random_data(5, 501))
