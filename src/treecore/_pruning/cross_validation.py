"""Choose alpha by cross-validation: one tree per fold, scored at every alpha in one pass."""

from collections.abc import Callable, Iterable, Iterator
from itertools import islice
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats, Indices, Ints
from treecore._common.threads import run_tasks
from treecore._common.weights import compute_unit_weight
from treecore._data.sparse import SparseMatrix

from .cost_complexity import WeakestLinks, unscale_cost_checked
from .validation_set import LOSS_TOLERANCE, ValidationSet

RESULT_COLUMNS = ("ccp_alpha", "n_leaves", "cost", "cv_loss", "cv_std_error")
# Leave-one-out would otherwise store a weight vector and a loss curve for every row.
FOLDS_PER_THREAD = 8
# Up to this mean, weights count as repeated rows in the standard error, as in rpart.
MAX_MEAN_FREQUENCY_WEIGHT = 5.0


class Fold(NamedTuple):
    """The training weight of every row, and the indices of the held-out rows."""

    weights: Floats
    test_rows: Indices


def make_folds(
    cv: Any, validation_set: ValidationSet, y: NDArray[Any], groups: Any, seed: int
) -> Iterator[Fold]:
    """Validate ``cv`` now, and yield its folds lazily. An integer ``y`` contains class codes."""
    weights, is_text = validation_set.weights, isinstance(cv, str | bytes)
    if hasattr(cv, "split") and not is_text:
        X = validation_set.X
        X = X.to_scipy() if isinstance(X, SparseMatrix) else X
        return _generate_explicit_folds(
            cv.split(X, y[:, 0] if y.shape[1] == 1 else y, groups), weights
        )
    is_count = isinstance(cv, Integral)
    if is_text or not (cv >= 2 if is_count else isinstance(cv, Iterable)):
        raise (ValueError if is_count else TypeError)(
            "cv must be a number of folds of at least 2, a splitter, or an iterable of "
            f"(train, test) indices, not {cv!r}."
        )
    if groups is not None:
        raise ValueError(
            "groups reaches only a splitter. Set cv to one that uses it, such as "
            "sklearn.model_selection.GroupKFold(), or leave groups out."
        )
    if is_count:
        return _generate_shuffled_folds(int(cv), weights, seed, y if y.dtype.kind == "i" else None)
    return _generate_explicit_folds(cv, weights)


def _generate_shuffled_folds(
    n_folds: int, weights: Floats, seed: int, strata: Ints | None
) -> Iterator[Fold]:
    """Assign rows round-robin, class by class, so that even a rare class is spread evenly."""
    rows = np.flatnonzero(weights)
    if len(rows) < 2:
        return
    # Unlike Generator, RandomState promises the same shuffle in every version of NumPy.
    np.random.RandomState(np.random.PCG64(seed)).shuffle(rows)
    if strata is not None:
        compact_strata = strata.astype(np.min_scalar_type(strata.max()))  # sorted by radix
        rows = rows[np.lexsort(compact_strata[rows].T)]
    n_folds = min(n_folds, len(rows))
    for fold in range(n_folds):
        test_rows = np.sort(rows[fold::n_folds])
        train_weights = weights.copy()
        train_weights[test_rows] = 0
        yield Fold(train_weights, test_rows)


def _generate_explicit_folds(pairs: Iterable[Any], weights: Floats) -> Iterator[Fold]:
    has_test_rows = False
    for pair in pairs:
        try:
            train, test = pair
        except TypeError, ValueError:
            raise ValueError(f"cv must give (train, test) pairs, not {pair!r:.100}.") from None
        train_weights = weights * np.bincount(
            _validate_row_indices(train, len(weights)), minlength=len(weights)
        )
        if not train_weights.any():
            raise ValueError("cv gave a fold without a training row of positive weight.")
        test_rows = _validate_row_indices(test, len(weights))
        test_rows = test_rows[weights[test_rows] > 0]
        if len(test_rows):
            has_test_rows = True
            yield Fold(train_weights, test_rows)
    if not has_test_rows:
        raise ValueError(
            "cv held out no row of positive weight. If it is a generator, an earlier fit may "
            "have used it up: pass a list."
        )


def _validate_row_indices(indices: Any, n_rows: int) -> Indices:
    rows = np.asarray(indices)
    if rows.dtype == bool and rows.shape == (n_rows,):
        return np.flatnonzero(rows)
    if rows.ndim != 1 or (
        len(rows) and (rows.dtype.kind not in "iu" or rows.min() < 0 or rows.max() >= n_rows)
    ):
        raise ValueError(f"cv must give row indices from 0 to {n_rows - 1}, not {indices!r:.100}.")
    return rows.astype(np.intp)


def cross_validate(
    full_links: WeakestLinks,
    grow_links: Callable[[Floats], WeakestLinks],
    folds: Iterator[Fold],
    validation_set: ValidationSet,
    n_threads: int,
    report_progress: Callable[[], object],
) -> dict[str, Any]:
    """Return the `RESULT_COLUMNS` of ``cv_results_``, one entry for each step of ``full_links``."""
    path = full_links.path()
    # A subtree is best over a range of alphas, and is evaluated at their geometric mean.
    square_roots = np.sqrt(full_links.alphas)
    midpoints = np.concatenate([square_roots[:-1] * square_roots[1:], [np.inf]])
    # Losses are squared, so they are counted in a unit of about their own size.
    loss_scale = max(abs(full_links.costs[0]) or 1.0, np.finfo(float).tiny)

    def score_fold(fold: Fold) -> Floats:
        links, rows = grow_links(fold.weights), fold.test_rows
        leaves = links.tree.apply(validation_set.X[rows])
        sums = validation_set.sum_node_losses(links.tree, links.steps, rows, leaves, loss_scale)
        steps = links.find_step(midpoints)
        report_progress()
        return np.array([links.sum_over_leaves(column).take(steps) for column in sums.T])

    moments, total = np.zeros((2, len(midpoints))), 0.0
    is_scored = np.zeros(len(validation_set.X), bool)
    while batch := list(islice(folds, FOLDS_PER_THREAD * n_threads)):
        for fold, sums in zip(batch, run_tasks(score_fold, batch, n_threads), strict=True):
            moments += sums
            total += validation_set.scaled_weights[fold.test_rows].sum()
            is_scored[fold.test_rows] = True
    with np.errstate(invalid="ignore", over="ignore"):
        mean, mean_square = moments / total
        n_rows = _count_observations(validation_set.weights[is_scored])
        error = np.sqrt((mean_square - mean**2).clip(0) / n_rows)
    losses = unscale_cost_checked(
        full_links.tree, np.array([mean, error]) * loss_scale, "The cross-validated losses"
    )
    columns = path.ccp_alphas, path.n_leaves, path.costs, *losses
    return dict(zip(RESULT_COLUMNS, columns, strict=True))


def _count_observations(weights: Floats) -> float:
    """Return the sample size that rows of these positive weights have in a standard error."""
    total = float(weights.sum())
    if total > MAX_MEAN_FREQUENCY_WEIGHT * len(weights):
        # Survey weights and exposures have an arbitrary scale, which must not shrink the error.
        return float((weights / compute_unit_weight(weights)).sum())
    return max(total, len(weights))  # weights that average under 1 cannot be counts


def choose_alpha(results: dict[str, Any], rule: str) -> float:
    """Return the largest alpha of minimum loss or, for ``"cv-1se"``, within a standard error."""
    losses = np.where(np.isnan(results["cv_loss"]), np.inf, results["cv_loss"])

    def find_last_within(limit: float) -> int:
        return int(np.flatnonzero(losses <= limit + LOSS_TOLERANCE * abs(limit))[-1])

    best = find_last_within(losses.min())
    error = results["cv_std_error"][best]
    if rule == "cv-1se" and error > 0:
        best = find_last_within(losses[best] + error)
    return float(results["ccp_alpha"][best])


def validate_cv_results(results: Any) -> None:
    """Raise ValueError unless `cross_validate` could have returned this."""
    if not (
        isinstance(results, dict)
        and tuple(results) == RESULT_COLUMNS
        and all(isinstance(c, np.ndarray) and c.dtype.kind in "if" for c in results.values())
        and {c.shape for c in results.values()} == {(max(1, results["cost"].size),)}
    ):
        raise ValueError(
            "cv_results is not a dict of equally long numeric arrays with the expected keys"
        )
