"""A tree drawn with matplotlib."""

from collections.abc import Callable
from functools import cache
from typing import Any

from matplotlib.axes import Axes
from matplotlib.collections import LineCollection
from matplotlib.font_manager import FontProperties
from matplotlib.patches import FancyBboxPatch, Rectangle
from matplotlib.text import Text
from matplotlib.textpath import text_to_path

from treecore._export.condition_formatter import OR_MISSING
from treecore._export.node_labels import (
    BORDER_COLOR,
    SECONDARY_TEXT_COLOR,
    TEXT_COLOR,
    make_node_labels,
)
from treecore._export.tree_formatter import TreeFormatter

from .layout import (
    BAR_HEIGHT,
    LINE_HEIGHT,
    NOTE_HEIGHT,
    NOTE_SIZE,
    PADDING,
    SWATCH,
    TITLE_SIZE,
    Box,
    Layout,
    compute_layout,
)

POINTS_PER_INCH = 72
MARGIN = 8
MAX_LINES = 4
# In points: the area for a tree whose depth is not given, and the largest figure made for any.
PAGE_SIZE, MAX_FIGURE_SIZE = (760.0, 760.0), 4000
MIN_READABLE_SCALE = 0.75


class ScaledText(Text):
    """Text whose size is in data units, so that it fits its box at any size of figure or zoom."""

    def __init__(self, x: float, y: float, text: str, size: float, **style: Any) -> None:
        super().__init__(x, y, text, va="center_baseline", parse_math=False, usetex=False, **style)
        self.data_size = size
        self.set_in_layout(False)

    def draw(self, renderer: Any) -> None:
        pixels = abs(self.get_transform().get_matrix()[0, 0]) * self.data_size
        size = pixels / renderer.points_to_pixels(1)
        # matplotlib would enlarge a size below 1, and it would overflow its box.
        if size >= 1:
            self.set_fontsize(size)
            super().draw(renderer)


def plot_tree(
    make_formatter: Callable[[int], TreeFormatter],
    max_depth: int | None,
    rate_class: int | None,
    ax: Axes | None,
) -> Axes:
    """Draw down to `max_depth`, or as deep as stays readable. `make_formatter` takes a depth."""

    @cache
    def measure_text(text: str, size: float) -> float:
        font = FontProperties(size=size)
        # The extra width is for hinting, which can widen small text on a screen.
        return 1.06 * text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]

    def make_layout(depth: int) -> Layout:
        labels, legend = make_node_labels(make_formatter(depth), MAX_LINES, rate_class)
        return compute_layout(labels, legend, measure_text)

    layout = (
        _find_deepest_readable_layout(make_layout, ax)
        if max_depth is None
        else make_layout(max_depth)
    )
    if ax is None:
        ax = _create_axes(layout)
    ax.set(xlim=(-MARGIN, layout.width + MARGIN), ylim=(layout.height + MARGIN, -MARGIN))
    ax.set_aspect("equal", adjustable="box")
    ax.set_axis_off()
    _draw_edges(ax, layout)
    for box in layout.boxes.values():
        _draw_box(ax, box)
    for x, y, color, text in layout.legend:
        ax.add_artist(Rectangle((x, y - SWATCH / 2), SWATCH, SWATCH, fc=color, lw=0))
        ax.add_artist(ScaledText(x + SWATCH + PADDING, y, text, NOTE_SIZE))
    return ax


def _find_deepest_readable_layout(make_layout: Callable[[int], Layout], ax: Axes | None) -> Layout:
    width, height = PAGE_SIZE
    if ax is not None:
        scale = POINTS_PER_INCH / ax.figure.dpi / MIN_READABLE_SCALE
        width, height = ax.bbox.width * scale, ax.bbox.height * scale
    depth, layout = 1, make_layout(1)
    while True:
        deeper = make_layout(depth := depth + 1)
        if len(deeper.boxes) == len(layout.boxes) or deeper.width > width or deeper.height > height:
            return layout
        layout = deeper


def _create_axes(layout: Layout) -> Axes:
    from matplotlib import pyplot

    width, height = layout.width + 2 * MARGIN, layout.height + 2 * MARGIN
    scale = min(1, MAX_FIGURE_SIZE / max(width, height)) / POINTS_PER_INCH
    size = max(width * scale, 2), max(height * scale, 1)
    return pyplot.figure(figsize=size, layout="constrained").add_subplot()


def _draw_edges(ax: Axes, layout: Layout) -> None:
    """Each edge is as thick as its fraction of the training rows."""
    paths, widths = [], []
    for box in list(layout.boxes.values())[1:]:
        label, lines = box.label, box.label.edge_lines
        parent = layout.boxes[label.parent_id or 0]
        paths.append([(parent.middle, parent.y), (parent.middle, box.y), (box.left, box.y)])
        widths.append(0.6 + 3 * label.row_count / layout.boxes[0].label.row_count)
        top = box.y - 2 - NOTE_HEIGHT * len(lines) if box.is_upper else box.y + 2.5
        for row, line in enumerate(lines):
            y = top + (row + 0.5) * NOTE_HEIGHT
            alpha = 0.7 if row and line == OR_MISSING else 1
            ax.add_artist(ScaledText(parent.middle + PADDING / 2, y, line, NOTE_SIZE, alpha=alpha))
    edges = LineCollection(paths, linewidths=widths, colors="#B5B5B5", zorder=0.5, capstyle="butt")
    ax.add_collection(edges, autolim=False)


def _draw_box(ax: Axes, box: Box) -> None:
    label = box.label
    style: dict[str, Any] = {
        "fc": label.fill_color,
        "ec": BORDER_COLOR,
        "lw": 0.8,
        "ls": label.line_style,
    }
    corners = "round,pad=0,rounding_size=3"
    ax.add_artist(FancyBboxPatch((box.left, box.top), box.width, box.height, corners, **style))
    x, alignment = (box.left + PADDING, "left") if label.is_leaf else (box.middle, "center")
    y = box.top + PADDING / 2
    for line in label.title_lines:
        ax.add_artist(
            ScaledText(x, y + LINE_HEIGHT / 2, line, TITLE_SIZE, ha=alignment, color=TEXT_COLOR)
        )
        y += LINE_HEIGHT
    for line in label.note_lines:
        ax.add_artist(
            ScaledText(
                x, y + NOTE_HEIGHT / 2, line, NOTE_SIZE, ha=alignment, color=SECONDARY_TEXT_COLOR
            )
        )
        y += NOTE_HEIGHT
    x = box.left + PADDING
    for color, fraction in label.class_fractions:
        width = fraction * (box.width - 2 * PADDING)
        ax.add_artist(Rectangle((x, y + 1), width, BAR_HEIGHT, fc=color, lw=0))
        x += width
