"""A tree as indented text."""

from .tree_formatter import TreeFormatter

# Unlimited indentation would make the text's size quadratic in the depth.
MAX_INDENTED_DEPTH = 50


def to_text(formatter: TreeFormatter) -> str:
    """One line for each node. The edges are ASCII, which any terminal or log can show."""
    tree, conditions = formatter.tree, formatter.conditions
    texts, suffixes = conditions.format_edge_conditions(), [""] * tree.node_count
    for leaf, prediction in zip(formatter.leaves, formatter.format_predictions(), strict=True):
        texts[leaf] = f"{texts[leaf]} -> {prediction}"
    for leaf in formatter.equations:
        suffixes[leaf] = formatter.format_clauses(leaf)

    prefixes, indents = [""] * tree.node_count, [""] * tree.node_count
    children_right, depths = tree.children_right.tolist(), tree.depths.tolist()
    for node in conditions.splits:
        left, right, indent = node + 1, children_right[node], indents[node]
        if depths[node] < MAX_INDENTED_DEPTH:
            indents[left], indents[right] = indent + "|   ", indent + "    "
        else:
            indents[left] = indents[right] = indent
            indent = f"{indent}(depth {depths[left]}) "
        prefixes[left], prefixes[right] = indent + "|-- ", indent + "`-- "
    rows = zip(prefixes, formatter.node_ids, texts, formatter.format_sizes(), suffixes, strict=True)
    return "\n".join(
        [f"{prefix}[{node}] {text}  ({size}){suffix}" for prefix, node, text, size, suffix in rows]
    )
