"""The summary that a notebook shows: no scripts, no links, and the page's own colors."""

from html import escape
from typing import TYPE_CHECKING

import numpy as np

from .formatting import escape_text, format_count, format_number, truncate_text
from .node_labels import PALETTE
from .tree_formatter import is_weighted

if TYPE_CHECKING:
    from treecore._common.arrays import Floats
    from treecore._model.model import Model

MAX_LISTED = 5
MAX_LINE_LENGTH = 300
CELL_STYLE = "text-align:left;padding:1px 12px 1px 0;border:0;background:none"


def to_html(title: str, model: Model, importances: Floats, outline: str) -> str:
    """The model's size, its most important columns, and the text in `outline` if any."""
    parts = [f"<code><b>{escape(title)}</b></code>", f"<div>{escape(_format_summary(model))}</div>"]
    top = [i for i in np.argsort(-importances, kind="stable")[:MAX_LISTED] if importances[i]]
    if top:
        rows = "".join(_format_importance_row(model.schema.names[i], importances[i]) for i in top)
        heading = (
            f'<tr><th style="{CELL_STYLE}">Column</th><th style="{CELL_STYLE}">Importance</th></tr>'
        )
        parts.append(f'<table style="margin:8px 0;width:auto">{heading}{rows}</table>')
    if outline:
        lines = "\n".join(truncate_text(line, MAX_LINE_LENGTH) for line in outline.splitlines())
        parts.append(f'<pre style="margin:8px 0 0;overflow-x:auto">{escape(lines)}</pre>')
    frame = "border:1px solid #8888;border-radius:6px;padding:8px 12px;max-width:max-content"
    return f'<div style="{frame}">{"".join(parts)}</div>'


def _format_summary(model: Model) -> str:
    trees = model.trees
    leaves = format_count(sum(tree.n_leaves for tree in trees), "leaf", "leaves")
    depth = max(tree.max_depth for tree in trees)
    if len(trees) == 1:
        facts = [f"{leaves}, depth {depth:,}", format_count(trees[0].root.n_samples, "row")]
        if is_weighted(trees[0]):
            facts[-1] += f", weight {format_number(trees[0].root.weight, 4)}"
    else:
        facts = [f"{len(trees):,} trees, {leaves}, depth up to {depth:,}"]
    facts.append(format_count(len(model.schema.columns), "column"))
    if model.n_outputs > 1:
        facts.append(f"{model.n_outputs:,} outputs")
    elif model.classes is not None:
        labels = model.classes[0]
        listed = ", ".join(truncate_text(escape_text(str(label))) for label in labels[:MAX_LISTED])
        more = ", …" * (len(labels) > MAX_LISTED)
        facts.append(f"{format_count(len(labels), 'class', 'classes')}: {listed}{more}")
    return " · ".join(facts)


def _format_importance_row(name: str, fraction: float) -> str:
    bar = f"display:inline-block;height:0.7em;width:{10 * fraction:.2f}em;background:{PALETTE[0]}"
    return (
        f'<tr><td style="{CELL_STYLE}">{escape(truncate_text(escape_text(name)))}</td>'
        f'<td style="{CELL_STYLE}"><span style="{bar}"></span> {fraction:.1%}</td></tr>'
    )
