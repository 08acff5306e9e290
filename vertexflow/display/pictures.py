"""Defines a drawing and a replay. Each is a view to explore where scripts run, and a still picture elsewhere."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from vertexflow.display import stills
from vertexflow.display.colors import PALETTE, Colors
from vertexflow.display.figures import Figure, literal
from vertexflow.display.optional import require
from vertexflow.display.scene import Scene
from vertexflow.display.summaries import VALUE_CHARACTERS, shortened
from vertexflow.display.viewer import Frame, view_html
from vertexflow.errors import InputError

STILLS = 4  # the supersteps that fit side by side in the static form of a replay
MOST_FRAMES = 200  # bounds the size of a replay, which a notebook stores
COMMUNITY = "community in this picture"


class Picture:
    """Shows the vertices `ids` of a graph. `caption` says what was left out."""

    def __init__(self, scene: Scene, colors: Colors | None, fills: Sequence[str]) -> None:
        self._scene, self._colors, self._fills = scene, colors, fills
        self.ids = scene.ids
        self.caption = scene.caption

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.ids):,} vertices>"

    def figure(self) -> Figure:
        """Returns the static form, as a Matplotlib figure."""
        raise NotImplementedError

    def to_html(self) -> str:
        """Returns the interactive form, as HTML that needs no kernel and no network."""
        return self._html_with(self.figure()._repr_png_())

    def widget(self) -> Any:
        """Returns the interactive form as a Jupyter widget, to be laid out with other widgets."""
        output = {"output_type": "display_data", "data": {"text/html": self.to_html()}, "metadata": {}}
        return require("ipywidgets").Output(outputs=[output])

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        still = self.figure()._repr_png_()
        return {"text/plain": repr(self), "text/html": self._html_with(still), "image/png": still}

    def _html_with(self, still: bytes) -> str:
        return view_html(self._scene, self.caption, self._fills, self._colors, self._frames(), still)

    def _frames(self) -> list[Frame]:
        return []

    def _finish(self, figure: Figure) -> Figure:
        """Adds the legend and the caption, and the labels if the figure has one panel."""
        panels = list(figure.axes)
        if self._colors:
            self._colors.add_legend(figure)
        if self.caption:
            figure.supxlabel(literal(self.caption), fontsize=9, color="dimgray", wrap=True)
        if len(panels) == 1:
            stills.add_labels(panels[0], self._scene)
        return figure


class Drawing(Picture):
    """Shows a graph, coloured by one of its vertex columns, or else by the communities in which it is laid out."""

    def __init__(self, scene: Scene, color: str | None, categorical: bool | None) -> None:
        if color or scene.communities:
            values = scene.column(color) if color else scene.community_names()
            colors = Colors(color or COMMUNITY, values, categorical if color else True)
            super().__init__(scene, colors, list(map(colors.color_of, values)))
        else:
            super().__init__(scene, None, [PALETTE[0]] * len(scene.ids))

    def figure(self) -> Figure:
        figure = Figure(9 if self._colors else 8, 5.5)
        stills.paint(figure.subplots(), self._scene, self._fills)
        return self._finish(figure)


class Replay(Picture):
    """Shows how one field changes over the supersteps of a run."""

    def __init__(
        self, scene: Scene, field: str, watched: Sequence[Mapping[str, Any]], categorical: bool | None
    ) -> None:
        """`watched` has a row for each superstep that each vertex ran in, with `superstep`, `id` and the fields."""
        number_of = {id: number for number, id in enumerate(scene.ids)}
        supersteps = 1 + max((row["superstep"] for row in watched), default=0)
        # Both are by superstep and vertex.
        self._ran = np.zeros((supersteps, len(scene.ids)), np.bool)
        self._values = np.full(self._ran.shape, None, object)
        for row in watched:
            cell = row["superstep"], number_of[row["id"]]
            self._ran[cell] = True
            self._values[cell] = row[field]
        for superstep in range(1, supersteps):  # a vertex that did not run keeps its value
            np.copyto(self._values[superstep], self._values[superstep - 1], where=~self._ran[superstep])
        self._field_colors = Colors(field, self._values.ravel().tolist(), categorical)
        super().__init__(scene, self._field_colors, self._fills_in(0))
        if supersteps > MOST_FRAMES:
            self.caption = f"{self.caption} The slider has {MOST_FRAMES} of the {supersteps:,} supersteps.".strip()

    @property
    def values(self) -> pd.DataFrame:
        """Returns the field's values, with a row per superstep and a column per vertex in the order of `ids`."""
        frame = pd.DataFrame(self._values, columns=pd.Index(self.ids, tupleize_cols=False))
        return frame.infer_objects().rename_axis("superstep")

    def figure(self, superstep: int | None = None) -> Figure:
        """Draws one superstep, or a few from the first to the last. Vertices that ran in it have a ring."""
        count = len(self._ran)
        if superstep is not None and not (isinstance(superstep, int | np.integer) and -count <= superstep < count):
            raise InputError(f"the replay has the supersteps 0 to {count - 1}, and no superstep {superstep!r}")
        steps = self._spread(STILLS) if superstep is None else [superstep % count]
        figure = Figure(9, 5.5) if len(steps) == 1 else Figure(2.6 * len(steps) + 1.5, 2.8)
        for axes, step in zip(figure.subplots(1, len(steps), squeeze=False)[0], steps, strict=True):
            rings = ["black" if ran else "white" for ran in self._ran[step]]
            stills.paint(axes, self._scene, self._fills_in(step), rings)
            axes.set_title(f"superstep {step}: {self._ran[step].sum():,} ran", fontsize=10)
        return self._finish(figure)

    def _fills_in(self, superstep: int) -> list[str]:
        return list(map(self._field_colors.color_of, self._values[superstep]))

    def _spread(self, most: int) -> list[int]:
        """Returns at most so many supersteps, evenly from the first to the last."""
        return [int(step) for step in np.linspace(0, len(self._ran) - 1, min(most, len(self._ran))).round()]

    def _frames(self) -> list[Frame]:
        frames = []
        shown: set[tuple[int, str, str]] = set()
        for step in self._spread(MOST_FRAMES):
            texts = (shortened(value, VALUE_CHARACTERS) for value in self._values[step])
            states = set(zip(range(len(self.ids)), self._fills_in(step), texts, strict=True))
            frames.append(Frame(step, np.flatnonzero(self._ran[step]).tolist(), sorted(states - shown)))
            shown = states
        return frames
