"""Paints a scene on Matplotlib's axes."""

from collections.abc import Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import EllipseCollection, LineCollection, PolyCollection
from matplotlib.patheffects import withStroke
from matplotlib.transforms import Bbox

from vertexflow.display.figures import literal
from vertexflow.display.layout import CANVAS
from vertexflow.display.scene import Scene

MOST_ARROWS = 1000  # with more edges, their heads would be a gray rim round each disc
ARROW_LENGTH, ARROW_HALF_WIDTH = 7.0, 2.4  # in pixels of the canvas
MOST_LABELS = 20


def paint(axes: Axes, scene: Scene, fills: Sequence[str], rings: str | Sequence[str] = "white") -> None:
    """Paints the lines, and the vertices as discs of these colours."""
    axes.set(xlim=(0, CANVAS[0]), ylim=(CANVAS[1], 0), aspect="equal")
    axes.set_axis_off()
    for strength, (opacity, width) in enumerate(scene.line_styles()):
        lines = scene.points[scene.pairs[scene.strengths == strength]]
        axes.add_collection(LineCollection([*lines], colors="gray", alpha=opacity, lw=width, zorder=1))
    if scene.directed and len(scene.pairs) <= MOST_ARROWS:
        _paint_arrowheads(axes, scene)
    size, place = 2 * scene.radii, {"offsets": scene.points, "offset_transform": axes.transData}
    colors = {"facecolors": list(fills), "edgecolors": rings, "lw": 0.6}
    axes.add_collection(EllipseCollection(size, size, 0, units="xy", zorder=2, **place, **colors))


def _paint_arrowheads(axes: Axes, scene: Scene) -> None:
    pairs = scene.pairs[scene.strengths > 0]
    starts, ends = scene.points[pairs.T]
    along = (ends - starts) / np.hypot(*(ends - starts).T)[:, None]
    tips, across = ends - along * scene.radii[pairs[:, 1], None], along[:, ::-1] * (-ARROW_HALF_WIDTH, ARROW_HALF_WIDTH)
    corners = [tips, tips - ARROW_LENGTH * along + across, tips - ARROW_LENGTH * along - across]
    axes.add_collection(PolyCollection([*np.stack(corners, axis=1)], facecolors="gray", alpha=0.7, lw=0, zorder=1))


def add_labels(axes: Axes, scene: Scene) -> None:
    """Labels the largest discs whose labels keep clear of each other. The figure must have all else already."""
    largest_first = np.argsort(-scene.radii, kind="stable")
    if len(largest_first) > 2 * MOST_LABELS:  # only those that stand out, which on a lattice is none
        ordinary = scene.radii[largest_first[2 * MOST_LABELS]]
        largest_first = largest_first[scene.radii[largest_first] > ordinary]
    axes.figure.draw_without_rendering()  # which settles the size of the axes
    boxes: list[Bbox] = []
    style = {"ha": "center", "va": "bottom", "fontsize": 9, "path_effects": [withStroke(linewidth=2.5, foreground="w")]}
    for vertex in largest_first:
        x, y = scene.points[vertex]
        text = axes.text(x, y - scene.radii[vertex], literal(scene.labels[vertex]), in_layout=False, **style)
        box, inside = text.get_window_extent(), axes.get_window_extent()
        overhang = max(inside.x0 - box.x0, 0) - max(box.x1 - inside.x1, 0)
        text.set_x(x + overhang * CANVAS[0] / inside.width)
        box = text.get_window_extent().padded(2)
        if len(boxes) < MOST_LABELS and not box.count_overlaps(boxes):
            boxes.append(box)
        else:
            text.remove()
