"""The records that define a suite: cases, their entries, and targets."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from enum import IntEnum
from functools import partial
from typing import Protocol

from bench.data import Table
from bench.learners import Learner, Treecore
from bench.measures import (
    Measure,
    measure_fit_time,
    measure_fit_time_on_instruction_set,
    measure_repeated_fit_time,
)

TREECORE = "treecore"
BEST_BASELINE = "the best baseline"
LEAF_PARAMETERS = {"min_samples_leaf": 5}  # treecore's default, which every library is given
FOREST_TOLERANCE = 0.15  # libraries sample different rows and columns, so their forests differ


class Tier(IntEnum):
    """The shortest run that includes a case."""

    QUICK = 0
    DEFAULT = 1
    FULL = 2


class Source(Protocol):
    """A named table that can be loaded with a fraction of its rows."""

    @property
    def name(self) -> str: ...

    def load(self, scale: float) -> Table: ...


@dataclass(frozen=True)
class Entry:
    """One measurement in a case."""

    label: str
    learner: Learner
    measure: Measure = measure_fit_time
    transform: Callable[[Table], Table] | None = None  # run on this variant of the case's table


@dataclass(frozen=True)
class Case:
    """Entries that run on one table. The one labelled ``TREECORE`` is the subject."""

    group: str
    source: Source
    entries: list[Entry]
    variant: str = ""
    tier: Tier = Tier.DEFAULT
    tolerance: float | None = 0.05  # on leaves and error; None where the work differs by design

    @property
    def name(self) -> str:
        return "/".join(filter(None, (self.group, self.source.name, self.variant)))


@dataclass(frozen=True)
class Target:
    """A bound on the ratio of two entries, over the cases whose names match a pattern.

    ``at_most`` bounds subject / other. Otherwise the ratio is other / subject, a speed-up.
    With ``difference`` it bounds subject - other. With no bound the ratio is only reported.
    """

    title: str
    pattern: str
    reference: str | tuple[str, ...]  # of several, the best in each case
    at_least: float | None = None
    at_most: float | None = None
    mean: bool = False  # the geometric mean of the cases, rather than the worst
    min_row_count: int = 0
    subject: str = TREECORE
    difference: bool = False
    unit: str | None = None  # if set, only cases that are measured in this unit count


def create_comparison_entries(
    baselines: Iterable[type[Learner]], measure: Measure = measure_fit_time, **parameters: object
) -> list[Entry]:
    """Return entries for treecore and each baseline library, with the same parameters."""
    # No baseline corrects the gain of categorical splits, so only uncorrected trees are comparable.
    # The categories suite bounds the cost of the correction.
    learners = [Treecore(category_penalty=0, **parameters)]
    learners += [learner_class(**parameters) for learner_class in baselines]
    return [Entry(learner.name, learner, measure) for learner in learners]


def create_thread_entries(learner_class: type[Treecore], **parameters: object) -> list[Entry]:
    """Return entries for two threads, the subject, and for one thread."""
    return [
        Entry(label, learner_class(thread_count, **parameters), measure_repeated_fit_time)
        for label, thread_count in ((TREECORE, 2), ("one thread", 1))
    ]


def create_instruction_set_entries(**parameters: object) -> list[Entry]:
    return [
        Entry(
            f"{TREECORE} {name}",
            Treecore(**parameters),
            partial(measure_fit_time_on_instruction_set, name),
        )
        for name in ("avx2", "portable")
    ]
