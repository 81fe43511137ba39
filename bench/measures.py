"""Measurements of a learner on a table, and the function that times a call."""

import multiprocessing
import os
import pickle
import re
import statistics
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np

from bench.data import Table
from bench.learners import Learner, Treecore

MIN_TOTAL_SECONDS = 0.15  # seconds spent on a fast call, however many runs that takes
MAX_TOTAL_SECONDS = 2.0  # seconds after which a slow call is not run again
CHECKED_ROW_COUNT = 10_000
PREDICTED_ROW_COUNT = 100_000


@dataclass(frozen=True)
class Measurement:
    value: float
    unit: str = "s"
    work: dict[str, float] = field(default_factory=dict)  # equal if the work was equal


Measure = Callable[[Learner, Table], Measurement | None]


def time_call(call: Callable[[], Any], min_run_count: int = 1) -> tuple[float, Any]:
    """Return the median wall time of ``call`` and its last result."""
    times: list[float] = []
    total = 0.0
    while len(times) < min_run_count or total < (
        MAX_TOTAL_SECONDS if len(times) < 3 else MIN_TOTAL_SECONDS
    ):
        result = None  # deallocation of the previous result is not timed
        start = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - start)
        total += times[-1]
    return statistics.median_low(times), result


def summarize_work(learner: Learner, model: Any, table: Table) -> dict[str, float]:
    """Return the leaf count and the training error: the misclassification rate, or 1 - R²."""
    sample = table.head(CHECKED_ROW_COUNT)
    predicted = learner.predict(model, learner.prepare_input(sample, is_fitting=False))
    if table.is_classification:
        error = np.mean(predicted != sample.y)
    else:
        error = np.mean((predicted - sample.y) ** 2) / np.var(sample.y)
    leaves = learner.count_leaves(model)
    return {"error": float(error)} | ({} if leaves is None else {"leaves": int(leaves)})


def warm_up(learner: Learner, table: Table) -> None:
    """Load the library's code, which must not be timed."""
    learner.fit_table(table.head(60))


def measure_fit_time(learner: Learner, table: Table, min_run_count: int = 1) -> Measurement:
    warm_up(learner, table)
    X = learner.prepare_input(table, is_fitting=True)
    seconds, model = time_call(lambda: learner.fit(X, table), min_run_count)
    return Measurement(seconds, work=summarize_work(learner, model, table))


def measure_repeated_fit_time(learner: Learner, table: Table) -> Measurement:
    """Time at least 3 runs, for ratios near 1, where a single run is too noisy."""
    return measure_fit_time(learner, table, min_run_count=3)


def measure_predict_time(learner: Learner, table: Table, method: str | None = None) -> Measurement:
    """Predict on 100,000 rows drawn from the table, or call another method on them."""
    model = learner.fit_table(table)
    rows = np.random.default_rng(0).integers(len(table.y), size=PREDICTED_ROW_COUNT)
    X = learner.prepare_input(table.take(rows), is_fitting=False)
    seconds, _ = time_call(
        lambda: getattr(model, method)(X) if method else learner.predict(model, X)
    )
    return Measurement(seconds, work=summarize_work(learner, model, table))


def measure_single_row_time(learner: Learner, table: Table) -> Measurement:
    """Predict row by row. Each call gets another row, so its path is not already in the cache."""
    model = learner.fit_table(table)
    X = learner.prepare_input(table.head(200), is_fitting=False)
    if hasattr(model, "predict_one"):
        rows = X.tolist()
        seconds, _ = time_call(lambda: [model.predict_one(row) for row in rows])
    else:
        rows = np.split(X, len(X))
        seconds, _ = time_call(lambda: [learner.predict(model, row) for row in rows])
    return Measurement(seconds / len(rows), work=summarize_work(learner, model, table))


def measure_file_cost(step: str, learner: Learner, table: Table) -> Measurement:
    """Measure the ``size`` of a model's file, or the time to ``save`` or ``load`` it."""
    if isinstance(learner, Treecore):
        from treecore import load

        def save(model: Any, path: Path) -> None:
            model.save(path)
    else:

        def load(path: Path) -> Any:
            return pickle.loads(path.read_bytes())

        def save(model: Any, path: Path) -> None:
            path.write_bytes(pickle.dumps(model))

    model = learner.fit_table(table)
    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "model")
        save(model, path)
        work = summarize_work(learner, load(path), table)
        if step == "size":
            return Measurement(path.stat().st_size, "B", work)
        seconds, _ = time_call(
            partial(save, model, path) if step == "save" else partial(load, path)
        )
    return Measurement(seconds, work=work)


def measure_peak_memory(learner: Learner, table: Table) -> Measurement:
    """Measure the peak increase of resident memory in ``fit``, in a new process. Linux only."""
    return run_in_subprocess(_measure_peak_memory, learner, table)


def _measure_peak_memory(learner: Learner, table: Table) -> Measurement:
    def read_status_bytes(key: str) -> int:
        return 1024 * int(re.findall(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[0])

    warm_up(learner, table)
    X = learner.prepare_input(table, is_fitting=True)
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak to the current size
    initial_size = read_status_bytes("VmRSS")
    model = learner.fit(X, table)
    # The kernel counts in pages, and a small fit may allocate no new page.
    increase = max(read_status_bytes("VmHWM") - initial_size, os.sysconf("SC_PAGE_SIZE"))
    return Measurement(increase, "B", summarize_work(learner, model, table))


def measure_fit_time_on_instruction_set(
    instruction_set: str, learner: Learner, table: Table
) -> Measurement | None:
    """Fit on one of treecore's code paths; None if this CPU does not have it."""
    return run_in_subprocess(_measure_fit_time_on_instruction_set, instruction_set, learner, table)


def _measure_fit_time_on_instruction_set(
    instruction_set: str, learner: Learner, table: Table
) -> Measurement | None:
    os.environ["TREECORE_ISA"] = instruction_set
    try:
        import_module("treecore")
    except ImportError:
        return None
    return measure_fit_time(learner, table)


def run_in_subprocess(function: Callable[..., Any], *arguments: Any) -> Any:
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        return pool.submit(function, *arguments).result()
