"""The coordinates of the boxes and labels of a tree, in points, with y growing downwards.

The root is on the left and the leaves form a column on the right, which leaves space for long
names, categories and equations. Each subtree has a horizontal band to itself, so nothing overlaps.
A split's box lies on the line that joins its children; the upper child's label is above its
edge and the lower child's below, clear of that box.
"""

from collections.abc import Callable
from dataclasses import dataclass

from treecore._export.node_labels import Legend, NodeLabel

TITLE_SIZE, NOTE_SIZE = 9.5, 8.0
LINE_HEIGHT, NOTE_HEIGHT = 12.5, 10.5
PADDING, GAP, BAR_HEIGHT, SWATCH = 5.0, 6.0, 5.0, 9.0

# The width of a line of text at a font size.
Measure = Callable[[str, float], float]


@dataclass
class Box:
    label: NodeLabel
    width: float
    height: float
    left: float = 0.0
    y: float = 0.0  # of its middle, where its edge arrives
    extent_above: float = 0.0  # the subtree's band, from y
    extent_below: float = 0.0

    @property
    def middle(self) -> float:
        return self.left + self.width / 2

    @property
    def top(self) -> float:
        return self.y - self.height / 2

    @property
    def is_upper(self) -> bool:
        return self.label.parent_id == self.label.node_id - 1


@dataclass
class Layout:
    boxes: dict[int, Box]  # by node id, in preorder
    legend: list[tuple[float, float, str, str]]  # x, y, color, text
    width: float
    height: float


def compute_layout(labels: list[NodeLabel], legend: Legend, measure_text: Measure) -> Layout:
    boxes = {label.node_id: _create_box(label, measure_text) for label in labels}
    width = _set_x_positions(boxes, measure_text)
    height = _set_y_positions(boxes)
    entries = [(SWATCH + 3 * GAP + measure_text(text, NOTE_SIZE), c, text) for c, text in legend]
    width = max([width, *(entry_width for entry_width, _, _ in entries)])
    x, positioned = width, []
    for entry_width, color, text in entries:
        if x + entry_width > width:
            x, height = 0.0, height + LINE_HEIGHT + GAP
        positioned.append((x, height - LINE_HEIGHT / 2, color, text))
        x += entry_width
    return Layout(boxes, positioned, width, height)


def _create_box(label: NodeLabel, measure_text: Measure) -> Box:
    widths = [measure_text(line, NOTE_SIZE) for line in label.note_lines]
    widths += [measure_text(line, TITLE_SIZE) for line in label.title_lines]
    height = LINE_HEIGHT * len(label.title_lines) + NOTE_HEIGHT * len(label.note_lines) + PADDING
    return Box(
        label, max(widths) + 2 * PADDING, height + (BAR_HEIGHT + 2) * bool(label.class_fractions)
    )


def _set_x_positions(boxes: dict[int, Box], measure_text: Measure) -> float:
    """Set each box's left side, and return the whole width."""
    for box in boxes.values():
        if (parent := box.label.parent_id) is not None:
            text_width = max(measure_text(line, NOTE_SIZE) for line in box.label.edge_lines)
            offset = max(text_width + PADDING, boxes[parent].width / 2)
            box.left = boxes[parent].middle + offset + GAP
    leaves = [box for box in boxes.values() if box.label.is_leaf]
    left, width = max(box.left for box in leaves), max(box.width for box in leaves)
    for box in leaves:
        box.left, box.width = left, width
    return left + width


def _set_y_positions(boxes: dict[int, Box]) -> float:
    """Set each box's y, and return the whole height."""
    finished: list[Box] = []
    for box in reversed(boxes.values()):
        box.extent_above = box.extent_below = box.height / 2
        if not box.label.is_leaf:
            upper, lower = finished.pop(), finished.pop()
            half = (max(upper.extent_below + lower.extent_above, box.height + GAP) + GAP) / 2
            upper.y, lower.y = -half, half
            box.extent_above = half + max(
                upper.extent_above, NOTE_HEIGHT * len(upper.label.edge_lines) + 2
            )
            box.extent_below = half + max(
                lower.extent_below, NOTE_HEIGHT * len(lower.label.edge_lines) + 2
            )
        finished.append(box)
    for box in boxes.values():
        parent = box.label.parent_id
        box.y += box.extent_above if parent is None else boxes[parent].y
    return boxes[0].extent_above + boxes[0].extent_below
