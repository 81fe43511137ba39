"""What a booster minimizes: losses, their links and domains, and the constant to start from."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from treecore._common.arrays import Floats
from treecore._model.elementary import compute_log
from treecore._model.links import Link

from .losses import evaluate_loss

type ObjectiveFunction = Callable[[NDArray[Any], Floats], tuple[Any, Any]]

LOSS_NAMES = (
    *("squared_error", "huber", "quantile", "poisson", "gamma", "tweedie"),
    *("logistic", "softmax"),
)
LINKS = {"logistic": Link.LOGIT, "softmax": Link.SOFTMAX}
LINKS |= dict.fromkeys(("poisson", "gamma", "tweedie"), Link.LOG)
# Where the hessian nearly vanishes, a Newton step overshoots by orders of magnitude.
MAX_STEPS = {Link.LOG: 5.0, Link.LOGIT: 10.0, Link.SOFTMAX: 10.0}
MAX_MAGNITUDE = 1e100  # of derivatives that cannot be rescaled
ABSENT_CLASS_SCORE = -1000.0  # its exponential is exactly 0


@dataclass(frozen=True, eq=False)
class Objective:
    """A loss of raw predictions, which are shaped (n_outputs, n_rows).

    Attributes
    ----------
    name : str
        One of `LOSS_NAMES`. With a `function`, it supplies only the link.
    parameters : ndarray of shape (n_outputs,)
        Huber's delta, the quantile, or the Tweedie power.
    function : callable or None
        A user's objective.
    """

    name: str
    parameters: Floats
    function: ObjectiveFunction | None = None

    @property
    def kind(self) -> int:
        return LOSS_NAMES.index(self.name)

    @property
    def output_count(self) -> int:
        return len(self.parameters)

    @property
    def link(self) -> Link:
        return LINKS.get(self.name, Link.SORT if self.output_count > 1 else Link.IDENTITY)

    @property
    def max_step(self) -> float:
        return MAX_STEPS.get(self.link, np.inf)

    def check_targets(self, y: NDArray[Any], name: str = "y") -> None:
        """Raise ValueError if `y` is outside the loss's domain."""
        minimum, maximum = y.min(), y.max()
        if self.link is Link.LOG and (minimum <= 0 if self.name == "gamma" else minimum < 0):
            domain = "above 0" if self.name == "gamma" else "of at least 0"
            raise ValueError(
                f"objective={self.name!r} needs {name} {domain}, but row {y.argmin()} is {minimum}."
            )
        if self.link is Link.LOG and maximum > MAX_MAGNITUDE:
            raise ValueError(
                f"objective={self.name!r} needs {name} up to {MAX_MAGNITUDE:g}, not {maximum:g}."
            )

    def compute_losses(self, y: NDArray[Any], raw: Floats) -> Floats:
        """Return each row's built-in loss, summed over the outputs."""
        return evaluate_loss(self.kind, self.parameters, y, raw)[0]

    def compute_derivatives(self, y: NDArray[Any], raw: Floats) -> Floats:
        """Return the gradients and the hessians, stacked."""
        if self.function is None:
            return np.stack(evaluate_loss(self.kind, self.parameters, y, raw)[1:])
        predictions = raw[0].copy() if len(raw) == 1 else raw.T.copy()
        result = self.function(y.copy(), predictions)
        return _check_derivatives(result, predictions.shape).reshape(2, len(y), -1).mT

    def compute_base_score(
        self, y: NDArray[Any], weights: Floats | None, offsets: Floats | None
    ) -> Floats:
        """Return the constants that minimize the loss when they are added to `offsets`."""
        if self.name == "quantile":
            residuals = np.broadcast_to(
                y if offsets is None else y - offsets, (self.output_count, len(y))
            )
            pairs = zip(residuals, self.parameters, strict=True)
            return np.array([compute_quantile(row, level, weights) for row, level in pairs])
        if self.link in (Link.LOGIT, Link.SOFTMAX):
            totals = np.bincount(y, weights, max(self.output_count, 2 * (self.link is Link.LOGIT)))
            fractions = totals / totals.sum()
            start = np.array(
                [compute_log(p) if p > 1e-300 else ABSENT_CLASS_SCORE for p in fractions]
            )
            start = np.diff(start) if self.link is Link.LOGIT else start
        elif self.link is Link.LOG:
            if not (mean := np.average(y, weights=weights)) > 1e-300:
                raise ValueError(f"objective={self.name!r} needs some y above 0.")
            start = np.array([compute_log(mean)])
        else:
            start = np.array([np.average(y, weights=weights) if self.function is None else 0.0])
        if offsets is not None:
            start -= offsets.mean(axis=1)
        elif self.name != "huber" and self.function is None:
            return start
        with np.errstate(invalid="ignore"):  # the trainer reports an offset that overflows
            return self._minimize_constant(y, weights, 0 if offsets is None else offsets, start)

    def _minimize_constant(
        self, y: NDArray[Any], weights: Floats | None, offsets: Floats | int, score: Floats
    ) -> Floats:
        """Take Newton steps, within a radius that doubles while they keep their direction."""
        radius, previous_step = np.ones(len(score)), np.zeros(len(score))
        if self.link is Link.IDENTITY and self.function is None:
            radius[:] = np.inf
        for _ in range(100):
            raw = np.zeros((len(score), len(y))) + offsets + score[:, None]
            gradient, hessian = np.average(self.compute_derivatives(y, raw), 2, weights)
            step = (-gradient / hessian.clip(1e-200)).clip(-radius, radius)
            score = score + step
            if (np.abs(step) <= 1e-10 * np.abs(score) + 1e-14).all():
                break
            radius = np.where(step * previous_step < 0, np.abs(step) / 2, 2 * radius)
            previous_step = step
        return score


def compute_quantile(values: Floats, level: float, weights: Floats | None) -> float:
    return float(np.quantile(values, level, method="inverted_cdf", weights=weights))


def estimate_huber_delta(y: Floats, weights: Floats | None) -> float:
    """Return 1.345 robust standard deviations, at which the loss is 95% efficient on normal y."""
    deviations = np.abs(y - compute_quantile(y, 0.5, weights))
    if not (is_nonzero := deviations > 0).any():
        return 1.0
    weights = None if weights is None else weights[is_nonzero]
    return 1.345 * 1.4826 * compute_quantile(deviations[is_nonzero], 0.5, weights)


def _check_derivatives(result: Any, shape: tuple[int, ...]) -> Floats:
    try:
        gradient, hessian = (np.asarray(part, np.float64) for part in result)
        derivatives = np.stack([gradient, hessian if hessian.ndim else np.full(shape, hessian)])
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"The objective must return (gradient, hessian), arrays of shape {shape}: {error}"
        ) from None
    if gradient.shape != shape:
        raise ValueError(f"The objective returned shape {gradient.shape}; expected {shape}.")
    for name, values, minimum in zip(
        ("gradient", "hessian"), derivatives, (-MAX_MAGNITUDE, 0), strict=True
    ):
        if not minimum <= values.min() <= values.max() <= MAX_MAGNITUDE:
            index = tuple(np.argwhere(~((minimum <= values) & (values <= MAX_MAGNITUDE)))[0])
            raise ValueError(
                f"The objective returned a {name} of {values[index]} for row {index[0]}; expected "
                f"a number from {minimum:g} to {MAX_MAGNITUDE:g}, and not NaN."
            )
    if gradient.any() and not derivatives[1].any():
        raise ValueError("The objective returned a hessian of 0 for every row. Return 1 instead.")
    return derivatives
