"""Defines a drawing and a replay. Each is a widget in a live notebook, and a still picture anywhere else."""

import functools
import sys
from collections.abc import Mapping, Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from vertexflow.display.colors import PALETTE, Colors
from vertexflow.display.figures import Figure, literal
from vertexflow.display.optional import require
from vertexflow.display.scene import Scene
from vertexflow.display.summaries import note, shortened
from vertexflow.errors import Error

STILLS = 4  # the supersteps that fit side by side in the static form of a replay
CACHED_IMAGES = 256  # bounds the memory of a replay's widget, which keeps the supersteps that it has drawn
MILLISECONDS_PER_SUPERSTEP = 600  # when a replay plays
# The most characters of a value in a widget's panel for the selected vertex, and in its legend.
ATTRIBUTE_CHARACTERS = 200
CATEGORY_CHARACTERS = 40


class Picture:
    """Shows the vertices `ids` of a graph. `caption` says what was left out."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.ids = scene.ids
        self.caption = scene.caption

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.ids):,} vertices>"

    def figure(self) -> Figure:
        """Returns the static form, as a Matplotlib figure."""
        raise NotImplementedError

    def widget(self) -> Any:
        """Returns the interactive form, as a Jupyter widget."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: object) -> dict[str, object]:
        """Offers a notebook both forms, or the static one alone if a library for the widget is missing."""
        still: dict[str, object] = {"text/plain": repr(self), "image/png": self.figure()._repr_png_()}
        try:
            return {**self.widget()._repr_mimebundle_(), **still}
        except Error as missing:
            print(f"Only a still picture: {missing}", file=sys.stderr)
            return still

    def _add_legend_and_caption(self, figure: Figure, colors: Colors | None) -> None:
        if colors:
            colors.add_legend(figure)
        if self.caption:
            figure.supxlabel(literal(self.caption), fontsize=9, color="dimgray", wrap=True)


class Drawing(Picture):
    """Shows a graph, coloured by one of its vertex columns."""

    def __init__(self, scene: Scene, color: str | None, categorical: bool | None) -> None:
        super().__init__(scene)
        self._colors: Colors | None = None
        self._fills = [PALETTE[0]] * len(self.ids)
        if color:
            values = scene.column(color)
            self._colors = Colors(color, values, categorical)
            self._fills = list(map(self._colors.color_of, values))

    def figure(self) -> Figure:
        figure = Figure(8, 5.5)
        self._scene.paint(figure.subplots(), self._fills)
        self._add_legend_and_caption(figure, self._colors)
        return figure

    def widget(self) -> Any:
        sigma, widgets = require("ipysigma"), require("ipywidgets")
        scene, keys = self._scene, self._node_keys()
        graph = type(scene.links)()
        for vertex, key in enumerate(keys):
            # ipysigma escapes ids and values, but not the names of attributes, nor the categories in its legend,
            # which is why the legend is ours. The colon keeps a column from passing for its `x` or `color`.
            columns = scene.attributes[vertex].items()
            shown = {f"{escape(name)}:": shortened(value, ATTRIBUTE_CHARACTERS) for name, value in columns}
            pixels = round(3 + 11 * float(scene.radii[vertex]), 1)
            graph.add_node(key, **shown, color=self._fills[vertex], label=scene.labels[vertex], size=pixels)
        graph.add_edges_from((keys[source], keys[target]) for source, target in scene.links.edges)
        layout = {key: {"x": x, "y": y} for key, (x, y) in zip(keys, scene.points.tolist(), strict=True)}
        view = sigma.Sigma(graph, layout=layout, raw_node_size="size", default_edge_color="#ddd", label_density=3)
        return widgets.VBox([view, widgets.HTML(self._legend_html() + note(self.caption))])

    def _node_keys(self) -> list[str]:
        """Returns a distinct text for each vertex: its id, unless two ids read alike, as 1 and "1" do."""
        keys = [str(id) for id in self.ids]
        if len(set(keys)) == len(keys):
            return keys
        return [f"{id!r} #{number}" for number, id in enumerate(self.ids)]

    def _legend_html(self) -> str:
        if not self._colors:
            return ""
        dots = (
            f'<span style="color:{color}">●</span> {escape(shortened(text, CATEGORY_CHARACTERS))}'
            for text, color in self._colors.legend().items()
        )
        return " &ensp; ".join([f"<b>{escape(self._colors.name)}</b>", *dots])


class Replay(Picture):
    """Shows how one field changes over the supersteps of a run."""

    def __init__(
        self, scene: Scene, field: str, watched: Sequence[Mapping[str, Any]], categorical: bool | None
    ) -> None:
        """`watched` has a row for each superstep that each vertex ran in, with `superstep`, `id` and the fields."""
        super().__init__(scene)
        number_of = {id: number for number, id in enumerate(self.ids)}
        supersteps = 1 + max((row["superstep"] for row in watched), default=0)
        # Both are by superstep and vertex.
        self._ran = np.zeros((supersteps, len(self.ids)), np.bool)
        self._values = np.full(self._ran.shape, None, object)
        for row in watched:
            cell = row["superstep"], number_of[row["id"]]
            self._ran[cell] = True
            self._values[cell] = row[field]
        for superstep in range(1, supersteps):  # a vertex that did not run keeps its value
            np.copyto(self._values[superstep], self._values[superstep - 1], where=~self._ran[superstep])
        self._colors = Colors(field, self._values.ravel().tolist(), categorical)

    @property
    def values(self) -> pd.DataFrame:
        """Returns the field's values, with a row per superstep and a column per vertex in the order of `ids`."""
        frame = pd.DataFrame(self._values, columns=pd.Index(self.ids, tupleize_cols=False))
        return frame.infer_objects().rename_axis("superstep")

    def figure(self, superstep: int | None = None) -> Figure:
        """Draws one superstep, or a few from the first to the last. Vertices that ran in it have a ring."""
        steps = [superstep]
        if superstep is None:
            steps = np.linspace(0, len(self._ran) - 1, min(STILLS, len(self._ran))).astype(int).tolist()
        figure = Figure(8, 5) if len(steps) == 1 else Figure(2.6 * len(steps) + 1, 3)
        for axes, step in zip(figure.subplots(1, len(steps), squeeze=False)[0], steps, strict=True):
            fills = list(map(self._colors.color_of, self._values[step]))
            rings = ["black" if ran else "white" for ran in self._ran[step]]
            self._scene.paint(axes, fills, rings, scale=len(steps) ** -0.5)
            axes.set_title(f"superstep {step}: {self._ran[step].sum():,} ran", fontsize=10)
        self._add_legend_and_caption(figure, self._colors)
        return figure

    def widget(self) -> Any:
        widgets = require("ipywidgets")

        @functools.lru_cache(CACHED_IMAGES)
        def render(superstep: int) -> bytes:
            return self.figure(superstep)._repr_png_()

        def show(change: Mapping[str, int]) -> None:
            image.value = render(change["new"])

        last = len(self._ran) - 1
        play = widgets.Play(max=last, interval=MILLISECONDS_PER_SUPERSTEP)
        slider = widgets.IntSlider(max=last, description="superstep")
        image = widgets.Image(value=render(0), format="png", layout={"max_width": "640px"})
        widgets.jslink((play, "value"), (slider, "value"))
        slider.observe(show, "value")
        return widgets.VBox([widgets.HBox([play, slider]), image])
