"""Shapley values and interactions by their definitions, as sums over all coalitions."""

import itertools
import math

import numpy as np


def tabulate_game(compute_value, player_count):
    players = range(player_count)
    sizes = range(player_count + 1)
    coalitions = [frozenset(s) for k in sizes for s in itertools.combinations(players, k)]
    return {coalition: np.asarray(compute_value(coalition)) for coalition in coalitions}


def compute_shapley_values(game, n):
    return np.array(
        [
            sum(
                (game[s | {j}] - game[s]) / (n * math.comb(n - 1, len(s)))
                for s in game
                if j not in s
            )
            for j in range(n)
        ]
    )


def compute_interaction_values(game, n):
    """Half of each pair's interaction index, with the rest of a player's value on the diagonal."""
    values = compute_shapley_values(game, n)
    matrix = np.zeros((n, *values.shape))
    for i, j in itertools.permutations(range(n), 2):
        matrix[i, j] = sum(
            (game[s | {i, j}] - game[s | {i}] - game[s | {j}] + game[s])
            / (2 * (n - 1) * math.comb(n - 2, len(s)))
            for s in game
            if not s & {i, j}
        )
    matrix[range(n), range(n)] = values - matrix.sum(axis=1)
    return matrix


def compute_hybrid_mean(predict, row, background, known):
    """The interventional game."""
    return predict(np.where([j in known for j in range(len(row))], row, background)).mean(axis=0)


def compute_expectation(node, row, known):
    """The path-dependent game: follow the row on `known` columns, and the weights elsewhere."""
    if node.is_leaf:
        return node.value if node.tree.linear is None else evaluate_equation(node, row, known)
    left, right = (compute_expectation(child, row, known) for child in (node.left, node.right))
    if node.feature not in known:
        return (node.left.weight * left + node.right.weight * right) / node.weight
    x, sides = row[node.feature], node.tree.levels_at(node.id)
    if np.isnan(x) or (sides and x not in np.concatenate(sides)):
        return left if node.missing_left else right
    return left if (x in sides[0] if sides else x <= node.threshold) else right


def evaluate_equation(leaf, row, known):
    """The known terms, each scaled by the fraction of all terms' sum that clipping leaves."""
    linear = leaf.tree.linear
    coef, center, low, high, output_range = (array[leaf.id] for array in linear.node_arrays)
    terms = np.nan_to_num(coef * (row[linear.features].clip(low, high) - center))
    base, output = np.clip([leaf.value, leaf.value + terms.sum()], *output_range)
    scale = (output - base) / terms.sum() if terms.sum() else 1
    return base + scale * sum(t for j, t in zip(linear.features, terms, strict=True) if j in known)
