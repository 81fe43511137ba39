"""From measurements to ratios: whether the work was the same, and whether a target is met."""

import math
import re
from dataclasses import dataclass
from statistics import fmean, geometric_mean
from typing import Any

from bench.cases import BEST_BASELINE, TREECORE, Target
from bench.measures import CHECKED_ROW_COUNT


@dataclass(frozen=True)
class Score:
    ratio: float
    case_count: int
    worst_ratio: float
    worst_case: str
    is_met: bool | None  # None where the target has no bound


def get_values(case: dict[str, Any]) -> dict[str, float]:
    return {
        label: measurement["value"]
        for label, measurement in case["measurements"].items()
        if "value" in measurement
    }


def find_work_differences(case: dict[str, Any], label: str) -> list[str]:
    """Return the measures of work in which an entry differs from treecore."""
    if case["tolerance"] is None:
        return []
    subject_work, entry_work = (
        case["measurements"].get(name, {}).get("work", {}) for name in (TREECORE, label)
    )
    # Ties and random draws move a tree by a few leaves, and its error by about a standard error.
    absolute_tolerances = {
        "leaves": 3,
        "error": 0.5 / math.sqrt(min(case["rows"], CHECKED_ROW_COUNT)),
    }
    return [
        key
        for key in subject_work
        if key in entry_work
        and not math.isclose(
            subject_work[key],
            entry_work[key],
            rel_tol=case["tolerance"],
            abs_tol=absolute_tolerances.get(key, 0),
        )
    ]


def find_faults(results: dict[str, Any]) -> list[str]:
    """Return the entries that raised, or whose work differs from treecore's for no known reason."""
    faults = []
    for name, case in results["cases"].items():
        for label, measurement in case["measurements"].items():
            if "failed" in measurement:
                faults.append(f"{name}: {label} failed with {measurement['failed']}")
            elif (keys := find_work_differences(case, label)) and not measurement["caveat"]:
                faults.append(f"{name}: {label} differs from treecore in {' and '.join(keys)}")
    return faults


def compute_ratios(target: Target, results: dict[str, Any]) -> dict[str, float]:
    """Return the target's ratio in each case that has both the subject and a reference."""
    ratios = {}
    for name, case in results["cases"].items():
        if not re.search(target.pattern, name) or case["rows"] < target.min_row_count:
            continue
        measured = get_values(case)
        if target.reference == BEST_BASELINE:
            labels = [label for label in measured if case["measurements"][label]["is_baseline"]]
        else:
            labels = (
                [target.reference] if isinstance(target.reference, str) else list(target.reference)
            )
        reference_values = [measured[label] for label in labels if label in measured]
        if not reference_values or target.subject not in measured:
            continue
        if target.unit and case["measurements"][target.subject]["unit"] != target.unit:
            continue
        if target.difference:
            ratios[name] = measured[target.subject] - min(reference_values)
        else:
            speed_up = min(reference_values) / measured[target.subject]
            ratios[name] = speed_up if target.at_most is None else 1 / speed_up
    return ratios


def compute_score(target: Target, results: dict[str, Any]) -> Score | None:
    by_case = compute_ratios(target, results)
    if not by_case:
        return None
    worst = (min if target.at_most is None else max)(by_case, key=by_case.__getitem__)
    average = fmean if target.difference else geometric_mean
    ratio = average(by_case.values()) if target.mean else by_case[worst]
    is_met = None
    if target.at_least is not None:
        is_met = ratio >= target.at_least
    elif target.at_most is not None:
        is_met = ratio <= target.at_most
    return Score(ratio, len(by_case), by_case[worst], worst, is_met)
