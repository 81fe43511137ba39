"""Time treecore and the installed baseline libraries, and compare the ratios with the targets.

The exit status is 1 if an entry failed, or if its work differs from treecore's
for no known reason; a missed target is only reported.
"""

import argparse
import json
import re
from pathlib import Path

from bench import chart, report, runner, scoring
from bench.cases import Case, Tier
from bench.data import find_real_sources
from bench.suites import HEADLINE_PATTERN, SUITES, TARGETS


def create_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser("python -m bench", description=__doc__)
    parser.set_defaults(tier=Tier.DEFAULT)
    add = parser.add_argument
    tier = {"action": "store_const", "dest": "tier"}
    add("filter", nargs="?", default="", type=re.compile, help="a regular expression on case names")
    add("--quick", const=Tier.QUICK, help="fewer cases: about two minutes", **tier)
    add("--full", const=Tier.FULL, help="every case", **tier)
    add("--headline", action="store_true", help="only the cases of the main speed targets")
    add("--treecore-only", action="store_true", help="skip the baseline libraries")
    add("--rounds", type=int, default=1, help="repeat all cases; keep each entry's minimum")
    add("--scale", type=float, default=1.0, help="multiply each table's row count by this factor")
    add("--data", type=Path, help="a directory of CSV tables, each with its target column last")
    add("--list", action="store_true", help="print the selected cases and exit")
    add("--json", type=Path, default="build/bench.json", help="results file (%(default)s)")
    add("--update", action="store_true", help="keep stored measurements that are not repeated")
    add("--no-run", action="store_true", help="only report the stored results")
    add("--markdown", type=Path, help="also write the report to this file")
    add("--chart", type=Path, help="draw the speed-ups to this file")
    add("--error-chart", type=Path, help="draw the boosters' error against fit time to this file")
    add("--baseline", type=Path, help="compare treecore with this earlier results file")
    return parser


def select_cases(pattern: re.Pattern[str], tier: Tier, directory: Path | None) -> list[Case]:
    real_sources = find_real_sources(directory)
    cases = (case for suite in SUITES for case in suite.create_cases(real_sources))
    return [case for case in cases if case.tier <= tier and pattern.search(case.name)]


def main(arguments: list[str] | None = None) -> int:
    parser = create_parser()
    options = parser.parse_args(arguments)
    stored_path = options.json if options.update or options.no_run else None
    for path in (options.data, options.baseline, stored_path):
        if path and not path.exists():
            parser.error(f"{path} does not exist")
    # Read first, since this run may overwrite the same file.
    previous_results = options.baseline and json.loads(options.baseline.read_text())

    if options.no_run:
        results = json.loads(options.json.read_text())
    else:
        tier = Tier.FULL if options.headline else options.tier
        cases = select_cases(options.filter, tier, options.data)
        if options.headline:
            cases = [case for case in cases if HEADLINE_PATTERN.search(case.name)]
        if not cases:
            parser.error("no case matches the filter; --full --list prints all cases")
        if options.list:
            print(*(case.name for case in cases), sep="\n")
            return 0
        cases *= max(options.rounds, 1)
        results = runner.run_cases(
            cases,
            options.json,
            scale=options.scale,
            treecore_only=options.treecore_only,
            update=options.update,
        )

    is_filtered = options.filter.pattern or options.headline or options.treecore_only
    targets = [
        target for target in TARGETS if not is_filtered or scoring.compute_ratios(target, results)
    ]
    text = report.format_report(results, targets)
    if previous_results:
        changes = report.format_changes(results, previous_results)
        text += f"\n## Against the previous results\n\n{changes}\n"
    print(text)
    if options.markdown:
        options.markdown.write_text(text)
    if options.chart:
        chart.draw_chart(results, options.chart)
    if options.error_chart:
        chart.draw_error_chart(results, options.error_chart)
    return 1 if scoring.find_faults(results) else 0
