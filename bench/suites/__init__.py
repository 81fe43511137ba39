"""Each suite has ``create_cases(real_sources)``, given the real tables by name, and ``TARGETS``."""

import re

from bench.suites import (
    boosting,
    categories,
    clusters,
    ensembles,
    explanations,
    frames,
    model_trees,
    optimal,
    options,
    outputs,
    pruning,
    shapes,
    sparse,
    sweep,
    trees,
)

SUITES = (
    trees,
    frames,
    categories,
    clusters,
    pruning,
    model_trees,
    ensembles,
    outputs,
    explanations,
    options,
    optimal,
    sweep,
    shapes,
    sparse,
    boosting,
)
TARGETS = [target for suite in SUITES for target in suite.TARGETS]
# The cases of --headline.
HEADLINE_PATTERN = re.compile("^(shape-|sparse|penalty-time/|id-column/)")
