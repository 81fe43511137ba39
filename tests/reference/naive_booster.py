"""Newton boosting by definition: every threshold and missing side is tried on boolean masks."""

import numpy as np
from scipy.special import expit, softmax


def compute_derivatives(objective, y, raw, parameter):
    """Return gradients and hessians, shaped as `raw`: rows by outputs."""
    target, ones = y[:, None], np.ones_like(raw)
    match objective:
        case "squared_error":
            return raw - target, ones
        case "huber":
            residual = raw - target
            return residual.clip(-parameter, parameter), parameter / abs(residual).clip(parameter)
        case "quantile":
            return np.where(raw > target, 1 - parameter, 0) - parameter * (raw < target), ones
        case "poisson":
            return np.exp(raw) - target, np.exp(raw)
        case "gamma":
            return 1 - target / np.exp(raw), target / np.exp(raw)
        case "tweedie":
            first, second = target * np.exp((1 - parameter) * raw), np.exp((2 - parameter) * raw)
            return second - first, (2 - parameter) * second - (1 - parameter) * first
    if raw.shape[1] == 1:
        probability, is_class = expit(raw), target
    else:
        probability, is_class = softmax(raw, axis=1), target == np.arange(raw.shape[1])
    return probability - is_class, probability * (1 - probability)


def list_left_sides(column, is_category):
    """Return a mask for each candidate split of a node's values."""
    is_missing, values = np.isnan(column), np.unique(column[~np.isnan(column)])
    if is_category:
        subsets = np.arange(1 << len(values))[:, None] >> np.arange(len(values)) & 1
        masks = np.array([np.isin(column, values[subset == 1]) for subset in subsets])
    else:
        masks = column <= values[:, None]
    return np.concatenate([masks, masks | is_missing])


def find_best_split(X, rows, gradient, hessian, l2, min_leaf, categories):
    """Return the gain and the left rows of the best split of `rows`."""
    g, h, best = gradient[rows], hessian[rows], (0.0, None)
    for feature in range(X.shape[1]):
        masks = list_left_sides(X[rows, feature], feature in categories)
        masks = masks[np.minimum(masks.sum(axis=1), (~masks).sum(axis=1)) >= min_leaf]
        scores = sum((side @ g) ** 2 / (side @ h + l2) for side in (masks, ~masks))
        gains = scores - g.sum() ** 2 / (h.sum() + l2)
        if len(gains) and gains.max() > best[0] + 1e-11:
            best = gains.max(), rows[masks[(gains > gains.max() - 1e-11).argmax()]]
    return best


def grow_leaves(X, gradient, hessian, max_leaves, *arguments):
    """Return the rows of each leaf of a tree that is grown best first."""
    leaves = [np.arange(len(X))]
    splits = [find_best_split(X, leaves[0], gradient, hessian, *arguments)]
    while len(leaves) < max_leaves and max(gain for gain, _ in splits) > 0:
        index = np.argmax([gain for gain, _ in splits])
        rows, (_, left) = leaves.pop(index), splits.pop(index)
        leaves += [left, np.setdiff1d(rows, left)]
        splits += [find_best_split(X, r, gradient, hessian, *arguments) for r in leaves[-2:]]
    return leaves


def boost(X, y, weights, raw, objective, *, rounds, rate, max_leaves, l2, min_leaf, **options):
    """Return the raw predictions of the training rows, starting from `raw`."""
    raw, parameter = raw.copy(), options.get("parameter")
    for _ in range(rounds):
        gradients, hessians = compute_derivatives(objective, y, raw, parameter)
        for output in range(raw.shape[1]):
            g, h = gradients[:, output] * weights, hessians[:, output] * weights
            categories = options.get("categories", ())
            for rows in grow_leaves(X, g, h, max_leaves, l2, min_leaf, categories):
                step = -g[rows].sum() / (h[rows].sum() + l2)
                if objective == "quantile":
                    residuals = y[rows] - raw[rows, output]
                    step = np.quantile(
                        residuals, parameter, method="inverted_cdf", weights=weights[rows]
                    )
                raw[rows, output] += rate * step
    return raw
