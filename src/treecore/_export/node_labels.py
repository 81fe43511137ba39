"""The lines of text and the colors that both Graphviz and matplotlib draw for a tree."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from .condition_formatter import OR_MISSING, ConditionFormatter
from .formatting import MAX_NAME_LENGTH, append_commas, format_rate, truncate_text
from .tree_formatter import TreeFormatter

# Okabe and Ito's palette, which stays distinct under each kind of color blindness.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
TEXT_COLOR, SECONDARY_TEXT_COLOR = "#1A1A1A", "#4D4D4D"
BORDER_COLOR, BACKGROUND_COLOR, OTHER_CLASSES_COLOR = "#8C8C8C", "#FFFFFF", "#BBBBBB"

OPERATOR_SYMBOLS = {"<=": "≤ ", ">": "> "}
EDGE_WIDTH, LEAF_WIDTH, NOTE_WIDTH = 33, 56, 72  # in characters
MAX_CLASS_RATES = 3

type Legend = list[tuple[str, str]]  # the color and label of each entry


@dataclass(slots=True)
class NodeLabel:
    """What is drawn for one node, and on the edge from its parent."""

    node_id: int
    parent_id: int | None
    row_count: int
    edge_lines: list[str]
    title_lines: list[str]
    note_lines: list[str]
    is_leaf: bool = False
    line_style: str = "solid"
    fill_color: str = BACKGROUND_COLOR
    class_fractions: tuple[tuple[str, float], ...] = ()  # by color, for the classes present


def make_node_labels(
    formatter: TreeFormatter, max_lines: int, rate_class: int | None = None
) -> tuple[list[NodeLabel], Legend]:
    """The labels in preorder, and the legend of the classes.

    A list of categories, an equation or one of its clauses is truncated after `max_lines`. Every
    node shows the rate of the class with index `rate_class`: by default the second of two.
    """
    tree, conditions, node_ids = formatter.tree, formatter.conditions, formatter.node_ids
    rows = zip(node_ids, tree.n_node_samples.tolist(), formatter.format_sizes(), strict=True)
    labels = [NodeLabel(node_id, None, count, [], [], [size]) for node_id, count, size in rows]
    children_right = tree.children_right.tolist()
    for node in conditions.splits:
        name = conditions.feature_names[conditions.merged[node + 1].feature]
        labels[node].title_lines = [truncate_text(name)]
        for child in node + 1, children_right[node]:
            labels[child].parent_id = node_ids[node]
            labels[child].edge_lines = _format_edge(conditions, node, child, max_lines)

    leaf_labels = [labels[leaf] for leaf in formatter.leaves]
    for label, fragments in zip(leaf_labels, formatter.format_prediction_fragments(), strict=True):
        label.is_leaf, label.title_lines = True, _wrap_fragments(fragments, LEAF_WIDTH, max_lines)
    for leaf in formatter.hidden_leaf_counts:
        labels[leaf].line_style = "dashed"
    for index, (leaf, equation) in enumerate(formatter.equations.items()):
        size_line = f"mean {formatter.outputs[0][index]}, {labels[leaf].note_lines.pop()}"
        for clause in equation.clauses:
            labels[leaf].note_lines += _wrap_fragments(clause, NOTE_WIDTH, max_lines)
        labels[leaf].note_lines.append(size_line)
    for label in labels:
        label.note_lines[-1] = f"[{label.node_id}] {label.note_lines[-1]}"
    if len(formatter.classes) == 1:
        _add_class_rates(formatter, labels, rate_class)
        return labels, _color_by_class(formatter, labels)
    if tree.value[0].size == 1:
        _color_by_mean(formatter, leaf_labels)
    return labels, []


def _format_edge(
    conditions: ConditionFormatter, parent: int, child: int, max_lines: int
) -> list[str]:
    condition = conditions.get_edge_condition(parent, child)
    operator, operands = conditions.get_relation(condition)
    # The categories that are not accepted are listed on the other edge.
    fragments = ["any other"] if operator == "not in" else append_commas(operands)
    fragments[0] = OPERATOR_SYMBOLS.get(operator, "") + fragments[0]
    lines = _wrap_fragments(fragments, EDGE_WIDTH, max_lines)
    return [*lines, OR_MISSING] if condition.mentions_missing else lines


def _wrap_fragments(fragments: list[str], width: int, max_lines: int) -> list[str]:
    """Join the fragments into lines, and count those beyond `max_lines`."""
    lines: list[str] = []
    for index, fragment in enumerate(fragments):
        if len(fragment) > width:
            fragment = truncate_text(fragment, max(width, MAX_NAME_LENGTH))
        if lines and len(lines[-1]) + len(fragment) < width:
            lines[-1] += f" {fragment}"
        elif len(lines) < max_lines or index == len(fragments) - 1:
            lines.append(fragment)
        else:
            return [*lines, f"and {len(fragments) - index:,} more"]
    return lines


def _add_class_rates(
    formatter: TreeFormatter, labels: list[NodeLabel], rate_class: int | None
) -> None:
    """Show the rate of one class in every node, or those of the most frequent at each split."""
    names = list(map(truncate_text, formatter.classes[0]))
    unit = " of weight" if formatter.is_weighted else ""
    if rate_class is None and len(names) == 2:
        rate_class = 1
    for label, rates in zip(labels, formatter.tree.value[:, 0], strict=True):
        if rate_class is not None:
            shown = [rate_class]
        else:
            ranking = np.argsort(-rates, kind="stable")[:MAX_CLASS_RATES]
            shown = [] if label.is_leaf else ranking[rates[ranking] > 0].tolist()
        label.note_lines[:0] = [f"{names[k]}: {format_rate(rates.item(k))}{unit}" for k in shown]
    if rate_class is not None and not formatter.describe_leaf:
        for leaf, code in zip(formatter.leaves, formatter.class_codes[:, 0].tolist(), strict=True):
            labels[leaf].title_lines = [names[code]]


def _color_by_class(formatter: TreeFormatter, labels: list[NodeLabel]) -> Legend:
    """Color each node by its classes. The least frequent classes may all be gray."""
    values = formatter.tree.value[:, 0]
    ranking = np.argsort(-values[formatter.leaves].sum(axis=0), kind="stable").tolist()
    colored, others = sorted(ranking[: len(PALETTE)]), ranking[len(PALETTE) :]
    groups = {color: [index] for color, index in zip(PALETTE, colored, strict=False)}
    if others:
        groups[OTHER_CLASSES_COLOR] = others
    fractions = np.column_stack([values[:, indices].sum(axis=1) for indices in groups.values()])
    colors = {index: color for color, indices in groups.items() for index in indices}
    for label, row in zip(labels, fractions.tolist(), strict=True):
        label.class_fractions = tuple(pair for pair in zip(groups, row, strict=True) if pair[1])
    for leaf, code in zip(formatter.leaves, formatter.class_codes[:, 0].tolist(), strict=True):
        labels[leaf].fill_color = _lighten_color(colors[code], 0.14)
    names = formatter.classes[0]
    return [
        (color, f"{len(group)} other classes" if group[1:] else truncate_text(names[group[0]]))
        for color, group in groups.items()
    ]


def _color_by_mean(formatter: TreeFormatter, leaf_labels: list[NodeLabel]) -> None:
    """Make a leaf darker the greater its mean target."""
    halves = formatter.tree.value[formatter.leaves, 0, 0] / 2  # a difference could overflow
    opacities = 0.04 + 0.42 * ((halves - halves.min()) / (np.ptp(halves) or 1))
    for label, opacity in zip(leaf_labels, opacities.round(2).tolist(), strict=True):
        label.fill_color = _lighten_color(PALETTE[0], opacity)


@lru_cache(maxsize=64)
def _lighten_color(color: str, opacity: float) -> str:
    return "#" + bytes(round(255 - opacity * (255 - c)) for c in bytes.fromhex(color[1:])).hex()
