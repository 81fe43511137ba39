"""A tree as one record for each leaf."""

from collections.abc import Iterator
from typing import Any

from .tree_formatter import TreeFormatter


def to_rules(formatter: TreeFormatter) -> list[dict[str, Any]]:
    """The leaves from left to right, with one merged condition for each column on the path."""
    tree = formatter.tree
    row_counts, weights = tree.n_node_samples.tolist(), tree.weighted_n_node_samples.tolist()
    return [
        {
            "leaf": formatter.node_ids[leaf],
            "rule": rule,
            "conditions": conditions,
            "n_samples": row_counts[leaf],
            "weight": weights[leaf],
            **outcome,
        }
        for leaf, (rule, conditions), outcome in zip(
            formatter.leaves, _format_paths(formatter), _list_outcomes(formatter), strict=True
        )
    ]


def _format_paths(formatter: TreeFormatter) -> Iterator[tuple[str, list[str]]]:
    """For each leaf, its rule and its conditions."""
    conditions = formatter.conditions
    # By feature, a path's conditions, and the same as operands of "and".
    stack: list[tuple[dict[int, str], dict[int, str]]] = [({}, {})]
    for node, right in enumerate(formatter.tree.children_right.tolist()):
        texts, operands = stack.pop()
        if node:
            condition = conditions.merged[node]
            text = texts[condition.feature] = conditions.format_condition(condition)
            operands[condition.feature] = f"({text})" if condition.mentions_missing else text
        if right >= 0:
            stack += (texts.copy(), operands.copy()), (texts, operands)
        else:
            rule = " and ".join((operands if len(texts) > 1 else texts).values())
            yield rule or "always", list(texts.values())


def _list_outcomes(formatter: TreeFormatter) -> list[dict[str, Any]]:
    """For each leaf, its prediction and a classifier's probabilities."""
    if formatter.describe_leaf or formatter.equations:
        predictions = formatter.format_predictions()
        for index, leaf in enumerate(formatter.equations):
            predictions[index] += formatter.format_clauses(leaf)
        return [{"prediction": prediction} for prediction in predictions]
    values = formatter.tree.value[formatter.leaves]
    outputs = 0 if formatter.tree.n_outputs == 1 else slice(None)
    if formatter.model.classes is None:
        return [{"prediction": mean} for mean in values[:, outputs, 0].tolist()]
    classes, outcomes = [labels.tolist() for labels in formatter.model.classes], []
    for value, codes in zip(values.tolist(), formatter.class_codes.tolist(), strict=True):
        # An output with fewer classes than another has its probabilities padded with zeros.
        probabilities = [
            dict(zip(labels, fractions, strict=False))
            for labels, fractions in zip(classes, value, strict=True)
        ]
        predicted = [labels[code] for labels, code in zip(classes, codes, strict=True)]
        outcomes.append({"prediction": predicted[outputs], "probabilities": probabilities[outputs]})
    return outcomes
