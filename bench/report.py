"""The results as Markdown, which is also readable in a terminal."""

from collections.abc import Iterator
from typing import Any

from bench.cases import TREECORE, Target
from bench.scoring import compute_score, find_faults, find_work_differences, get_values

METHOD = """\
Times are medians of wall time, on one thread unless the case says otherwise; a call of over 2 s
is run once. treecore gets each array in C order and the type in the case's name. Baselines get
it converted, untimed, to their fastest layout (float32 columns for scikit-learn and YDF).
Dataframes reach every library as they are. A case's ratio is the entry's value over treecore's."""
TARGET_HEADER = [
    "Target",
    "Against",
    "Over",
    "Bound",
    "Ratio",
    "Verdict",
    "Cases",
    "Worst",
    "Worst case",
]
PREFIXES = {
    "s": [(1, "s"), (1e-3, "ms"), (1e-6, "us")],
    "B": [(1e6, "MB"), (1e3, "kB")],
}


def format_number(number: float) -> str:
    return f"{number:,.0f}" if number >= 99.5 else f"{number:.3g}"


def format_quantity(measurement: dict[str, Any]) -> str:
    if "value" not in measurement:
        return "not installed" if "missing" in measurement else "FAILED"
    prefixes = PREFIXES.get(measurement["unit"], [(1, measurement["unit"])])
    size, unit = next(
        (prefix for prefix in prefixes if measurement["value"] >= prefix[0]), prefixes[-1]
    )
    return f"{format_number(measurement['value'] / size)} {unit}"


def format_ratio(measurement: dict[str, Any], subject: dict[str, Any]) -> str:
    if measurement is subject or "value" not in measurement or not subject.get("value"):
        return ""
    return f"{format_number(measurement['value'] / subject['value'])}x"


def format_case_summary(measurements: dict[str, Any]) -> str:
    """Format one case on one line."""
    subject = measurements[TREECORE]
    return ", ".join(
        f"{label} {format_ratio(measurement, subject) or format_quantity(measurement)}"
        for label, measurement in measurements.items()
    )


def format_table(header: list[str], rows: list[list[str]]) -> str:
    widths = [max(3, *map(len, column)) for column in zip(header, *rows, strict=True)]
    lines = [header, ["-" * width for width in widths], *rows]
    return "\n".join(
        f"| {' | '.join(map(str.ljust, line, widths, strict=True))} |" for line in lines
    )


def format_target_row(target: Target, results: dict[str, Any]) -> list[str]:
    reference = target.reference
    if not isinstance(reference, str):
        reference = "best of " + ", ".join(reference)
    bound, unit = "", "" if target.difference else "x"
    if target.at_least is not None:
        bound = f">= {target.at_least:g}x"
    elif target.at_most is not None:
        bound = f"<= {target.at_most:.4g}{unit}"
    mean = "mean" if target.difference else "geometric mean"
    row = [target.title, reference, mean if target.mean else "worst case", bound]
    score = compute_score(target, results)
    if score is None:
        return [*row, "", "not measured", "0", "", ""]
    verdict = {True: "met", False: "MISSED", None: ""}[score.is_met]
    ratio, worst_ratio = (format_number(value) + unit for value in (score.ratio, score.worst_ratio))
    return [*row, ratio, verdict, str(score.case_count), worst_ratio, score.worst_case]


def format_case_rows(name: str, case: dict[str, Any]) -> Iterator[list[str]]:
    subject = case["measurements"][TREECORE]
    for label, measurement in case["measurements"].items():
        work = ", ".join(
            f"{key} {format_number(value)}" for key, value in measurement.get("work", {}).items()
        )
        notes = []
        if find_work_differences(case, label):
            notes.append(f"different work: {measurement['caveat'] or 'UNEXPLAINED'}")
        if measurement["run"] != subject["run"]:
            notes.append("from an earlier run")
        first = name if measurement is subject else ""
        yield [
            first,
            label,
            format_quantity(measurement),
            format_ratio(measurement, subject),
            work,
            "; ".join(notes),
        ]


def format_changes(results: dict[str, Any], previous_results: dict[str, Any]) -> str:
    """Compare treecore's measurements with those of a previous run."""
    rows = []
    for name, case in results["cases"].items():
        previous_case = previous_results["cases"].get(name)
        if (
            previous_case
            and previous_case["rows"] == case["rows"]
            and TREECORE in get_values(previous_case)
        ):
            current, previous = (
                case["measurements"][TREECORE],
                previous_case["measurements"][TREECORE],
            )
            rows.append(
                [
                    name,
                    format_quantity(previous),
                    format_quantity(current),
                    format_ratio(current, previous),
                ]
            )
    return format_table(["Case", "Before", "Now", "Now / before"], rows)


def format_report(results: dict[str, Any], targets: list[Target]) -> str:
    machine, cases = results["machine"], results["cases"]
    measurements = [
        measurement for case in cases.values() for measurement in case["measurements"].values()
    ]
    missing = sorted(
        {measurement["missing"] for measurement in measurements if "missing" in measurement}
    )
    parts = [
        f"{machine['cpu']}, {machine['cores']} cores, {machine['instruction_set']} path.",
        ", ".join(f"{name} {number}" for name, number in machine["versions"].items()) + ".",
        METHOD,
        "## Cases",
        format_table(
            ["Case", "Entry", "Value", "Ratio", "Work", "Notes"],
            [row for name, case in cases.items() for row in format_case_rows(name, case)],
        ),
        "## Targets",
        format_table(
            TARGET_HEADER,
            [format_target_row(target, results) for target in targets],
        ),
    ]
    if any(case["scale"] != 1 for case in cases.values()):
        parts.append("Tables were scaled, so they do not have the rows that their names give.")
    if missing:
        parts.append(f"Baselines that are not installed: {', '.join(missing)}.")
    if faults := find_faults(results):
        parts += ["## Faults", "\n".join(f"- {fault}" for fault in faults)]
    return "\n\n".join(parts) + "\n"
