"""Run cases, and store their measurements in a JSON file that later runs can update."""

import json
import os
import platform
import re
import sys
import time
import traceback
import warnings
from contextlib import suppress
from dataclasses import asdict
from datetime import UTC, datetime
from importlib.metadata import PackageNotFoundError, version
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from bench.cases import TREECORE, Case, Entry
from bench.data import Table
from bench.report import format_case_summary

DISTRIBUTIONS = [
    *("treecore", "numpy", "pandas", "scikit-learn", "ydf", "xgboost", "xgboost-cpu", "lightgbm"),
    *("scikit-learn-intelex", "onnxruntime", "shap", "claritree", "fast-model-trees"),
    *("pycontree", "pystreed", "distributed", "pyspark", "catboost"),
]


def describe_machine() -> dict[str, Any]:
    import treecore

    cpu = platform.processor() or platform.machine()
    with suppress(OSError, IndexError):
        cpu = re.findall(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())[0]
    versions = {"Python": platform.python_version()}
    for name in DISTRIBUTIONS:
        with suppress(PackageNotFoundError):
            versions[name] = version(name)
    return {
        "cpu": cpu,
        "cores": os.cpu_count(),
        "instruction_set": treecore.instruction_set(),
        "versions": versions,
    }


def measure_entry(entry: Entry, table: Table) -> dict[str, Any] | None:
    """Return an entry's measurement, or why there is none. A failure does not abort the run."""
    if not find_spec(entry.learner.package):
        return {"missing": entry.learner.package}
    if entry.transform:
        table = entry.transform(table)
    try:
        with warnings.catch_warnings(action="ignore"):
            measurement = entry.measure(entry.learner, table)
    except Exception as error:
        traceback.print_exc()
        return {"failed": f"{type(error).__name__}: {error}"}
    return measurement and asdict(measurement) | {
        "is_baseline": entry.learner.package != TREECORE,
        "caveat": entry.learner.get_caveat(table),
    }


def select_minimum(measurement: dict[str, Any], previous: dict[str, Any] | None) -> dict[str, Any]:
    """Of two measurements from one run, return a failure or else the minimum: noise adds time."""
    if previous is None or previous.get("run") != measurement["run"]:
        return measurement
    return min(measurement, previous, key=lambda candidate: candidate.get("value", -1))


def run_cases(
    cases: list[Case], path: Path, *, scale: float, treecore_only: bool, update: bool
) -> dict[str, Any]:
    """Write the results to ``path`` after each case.

    With ``update``, stored measurements that this run does not repeat are kept. Of a case
    that is listed more than once, each entry keeps its minimum.
    """
    results = json.loads(path.read_text()) if update else {"cases": {}}
    results["machine"] = describe_machine()
    timestamp, start = datetime.now(UTC).isoformat(), time.perf_counter()
    path.parent.mkdir(parents=True, exist_ok=True)
    for case_number, case in enumerate(cases, 1):
        progress = f"[{case_number}/{len(cases)} {time.perf_counter() - start:4.0f} s]"
        print(progress, case.name, end=" ", file=sys.stderr, flush=True)
        table = case.source.load(scale)
        previous = results["cases"].get(case.name, {})
        measurements = previous["measurements"] if previous.get("rows") == len(table.y) else {}
        for entry in case.entries:
            is_selected = entry.learner.package == TREECORE or not treecore_only
            if is_selected and (measurement := measure_entry(entry, table)):
                measurements[entry.label] = select_minimum(
                    measurement | {"run": timestamp}, measurements.get(entry.label)
                )
        result = {"rows": len(table.y), "scale": scale, "tolerance": case.tolerance}
        results["cases"][case.name] = result | {"measurements": measurements}
        temporary_path = path.with_suffix(".tmp")
        temporary_path.write_text(json.dumps(results, indent=1))
        temporary_path.replace(path)
        print(format_case_summary(measurements), file=sys.stderr)
    return results
