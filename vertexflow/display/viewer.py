"""Builds the HTML of a picture: a still image, which a script turns into a view to explore wherever scripts may run.

All that the view needs is in the HTML, so it works without a kernel and without the network. The user's text reaches
the script only as JSON in an attribute, and the script puts it into the page only as text.
"""

import base64
import json
from collections.abc import Sequence
from html import escape
from importlib import resources
from typing import NamedTuple

from vertexflow.display.colors import Colors
from vertexflow.display.layout import CANVAS
from vertexflow.display.scene import Scene
from vertexflow.display.stills import ARROW_HALF_WIDTH, ARROW_LENGTH, MOST_LABELS
from vertexflow.display.summaries import VALUE_CHARACTERS, shortened

PANEL_CHARACTERS = 200  # the most of a value that the panel of the selected vertex shows


class Frame(NamedTuple):
    """This is one superstep of a replay."""

    superstep: int
    ran: list[int]  # the vertices
    changes: list[tuple[int, str, str]]  # since the last frame: a vertex, its colour and the text of its value


def view_html(
    scene: Scene, caption: str, fills: Sequence[str], colors: Colors | None, frames: Sequence[Frame], still: bytes
) -> str:
    """Returns the HTML of a drawing, or of a replay if it has `frames`. `still` is a PNG."""
    content = {
        "canvas": CANVAS.tolist(),
        "arrowLength": ARROW_LENGTH,
        "arrowHalfWidth": ARROW_HALF_WIDTH,
        "mostLabels": MOST_LABELS,
        "directed": scene.directed,
        "vertices": [_vertex(scene, number, fill) for number, fill in enumerate(fills)],
        "lines": [
            {"opacity": opacity, "width": width, "pairs": scene.pairs[scene.strengths == strength].tolist()}
            for strength, (opacity, width) in enumerate(scene.line_styles())
        ],
        "colorName": shortened(colors.name, VALUE_CHARACTERS) if colors else "",
        "legend": [(shortened(text, VALUE_CHARACTERS), color) for text, color in colors.legend()] if colors else [],
        "caption": caption,
        "frames": [frame._asdict() for frame in frames],
        "style": _resource("viewer.css"),
    }
    # In single quotes, JSON's many double ones need no escaping.
    attribute = escape(json.dumps(content, separators=(",", ":")), quote=False).replace("'", "&#39;")
    source = f"data:image/png;base64,{base64.b64encode(still).decode()}"
    return (
        f"""<div class="vertexflow-picture" data-content='{attribute}'>"""
        f"""<img alt="A picture of {len(fills):,} vertices" src="{source}"></div>"""
        f"<script>{_resource('viewer.js')}</script>"
    )


def _vertex(scene: Scene, number: int, fill: str) -> dict[str, object]:
    x, y = scene.points[number].round(1).tolist()
    measures = [(name, f"{values[number]:,}") for name, values in scene.measures.items()]
    rows = [("id", scene.ids[number]), *measures, *scene.columns[number].items()]
    return {
        "x": x,
        "y": y,
        "radius": round(float(scene.radii[number]), 1),
        "fill": fill,
        "label": scene.labels[number],
        "rows": [(shortened(name, VALUE_CHARACTERS), shortened(value, PANEL_CHARACTERS)) for name, value in rows],
    }


def _resource(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text(encoding="utf-8")
