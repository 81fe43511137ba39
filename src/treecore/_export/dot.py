"""A tree as Graphviz source."""

from .node_labels import BORDER_COLOR, SECONDARY_TEXT_COLOR, make_node_labels
from .tree_formatter import TreeFormatter

MAX_LINES = 40


def to_dot(formatter: TreeFormatter, rate_class: int | None) -> str:
    """A directed graph whose node names are the tree's node ids."""
    edge_colors = f'color="{BORDER_COLOR}", fontcolor="{SECONDARY_TEXT_COLOR}"'
    lines = [
        "digraph tree {",
        "  graph [ordering=out];",
        f'  node [shape=box, fontname="Helvetica", fontsize=11, color="{BORDER_COLOR}"];',
        f'  edge [fontname="Helvetica", fontsize=10, {edge_colors}];',
    ]
    for label in make_node_labels(formatter, MAX_LINES, rate_class)[0]:
        text = _quote_lines(label.title_lines + label.note_lines)
        style = f'style="rounded,filled,{label.line_style}", fillcolor="{label.fill_color}"'
        lines.append(f"  {label.node_id} [label={text}, {style}];")
        if label.parent_id is not None:
            # Without the spaces, the label touches its edge.
            text = _quote_lines([f" {line} " for line in label.edge_lines])
            lines.append(f"  {label.parent_id} -> {label.node_id} [label={text}];")
    return "\n".join([*lines, "}\n"])


def _quote_lines(lines: list[str]) -> str:
    # Even in a quoted label, Graphviz expands backslash sequences and HTML entities.
    text = "\n".join(lines).replace("\\", "\\\\").replace('"', '\\"').replace("&", "&amp;")
    return '"' + text.replace("\n", "\\n") + '"'
