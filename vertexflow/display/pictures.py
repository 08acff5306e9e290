"""A drawing and a replay. Each is a widget in a live notebook, and a still picture anywhere else."""

import functools
import sys
from collections.abc import Sequence
from html import escape
from typing import Any

import numpy as np
import pandas as pd

from vertexflow.display.figures import Figure, literal
from vertexflow.display.optional import require
from vertexflow.display.scene import PALETTE, Colors, Scene
from vertexflow.display.summaries import note, shortened
from vertexflow.errors import Error

STILLS = 4


class Picture:
    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self.ids, self.caption = scene.ids, scene.caption

    def __repr__(self) -> str:
        return f"<{type(self).__name__} of {len(self.ids):,} vertices>"

    def figure(self) -> Figure:
        """The static form, as a Matplotlib figure."""
        raise NotImplementedError

    def widget(self) -> Any:
        """The interactive form."""
        raise NotImplementedError

    def _repr_mimebundle_(self, **options: Any) -> dict[str, Any]:
        still = {"text/plain": repr(self), "image/png": self.figure()._repr_png_()}
        try:
            return {**self.widget()._repr_mimebundle_(), **still}
        except Error as missing:
            print(f"Only a still picture: {missing}", file=sys.stderr)
            return still

    def _finish(self, figure: Figure, colors: Colors | None) -> Figure:
        if colors:
            colors.explain(figure)
        if self.caption:
            figure.supxlabel(literal(self.caption), fontsize=9, color="dimgray", wrap=True)
        return figure


class Drawing(Picture):
    def __init__(self, scene: Scene, color: str | None, categorical: bool | None) -> None:
        super().__init__(scene)
        self._colors = Colors(color, scene.column(color), categorical) if color else None
        self._fills = [*map(self._colors, scene.column(color or ""))] if self._colors else PALETTE[:1] * len(self.ids)

    def figure(self) -> Figure:
        figure = Figure(8, 5.5)
        self._scene.paint(figure.subplots(), self._fills)
        return self._finish(figure, self._colors)

    def widget(self) -> Any:
        sigma, widgets, scene = require("ipysigma"), require("ipywidgets"), self._scene
        keys = [str(id) for id in self.ids]
        keys = keys if len(set(keys)) == len(keys) else [f"{id!r} #{number}" for number, id in enumerate(self.ids)]
        graph = type(scene.links)()
        for key, row, fill, label, radius in zip(keys, scene.rows, self._fills, scene.labels, scene.radii, strict=True):
            # ipysigma escapes ids and values, but not the names of attributes, nor the categories in its legend,
            # which is why the legend is ours. The colon keeps a column from passing for its `x` or `color`.
            shown = {f"{escape(name)}:": shortened(value, 200) for name, value in row.items()}
            graph.add_node(key, **shown, color=fill, label=label, size=round(3 + 11 * float(radius), 1))
        graph.add_edges_from((keys[a], keys[b]) for a, b in scene.links.edges)
        layout = {key: {"x": x, "y": y} for key, (x, y) in zip(keys, scene.places.tolist(), strict=True)}
        view = sigma.Sigma(graph, layout=layout, raw_node_size="size", default_edge_color="#ddd", label_density=3)
        return widgets.VBox([view, widgets.HTML(self._legend() + note(self.caption))])

    def _legend(self) -> str:
        if not self._colors:
            return ""
        key = self._colors.key().items()
        dots = (f'<span style="color:{color}">●</span> {escape(shortened(text, 40))}' for text, color in key)
        return " &ensp; ".join([f"<b>{escape(self._colors.name)}</b>", *dots])


class Replay(Picture):
    """`values` has a row per superstep, and a column per vertex in the order of `ids`."""

    def __init__(self, scene: Scene, field: str, records: Sequence[dict[str, Any]], categorical: bool | None) -> None:
        super().__init__(scene)
        number = {id: position for position, id in enumerate(self.ids)}
        shape = 1 + max((record["superstep"] for record in records), default=0), len(self.ids)
        self._ran, self._values = np.zeros(shape, np.bool_), np.full(shape, None, object)
        for record in records:
            cell = record["superstep"], number[record["id"]]
            self._ran[cell], self._values[cell] = True, record[field]
        for superstep in range(1, shape[0]):
            np.copyto(self._values[superstep], self._values[superstep - 1], where=~self._ran[superstep])
        self._colors = Colors(field, self._values.ravel().tolist(), categorical)

    @property
    def values(self) -> pd.DataFrame:
        frame = pd.DataFrame(self._values, columns=pd.Index(self.ids, tupleize_cols=False))
        return frame.infer_objects().rename_axis("superstep")

    def figure(self, superstep: int | None = None) -> Figure:
        """One superstep, or a few from the first to the last. Vertices that ran in it have a ring."""
        last = len(self._ran) - 1
        steps = (
            [superstep] if superstep is not None else np.linspace(0, last, min(STILLS, last + 1)).astype(int).tolist()
        )
        figure = Figure(8, 5) if len(steps) == 1 else Figure(2.6 * len(steps) + 1, 3)
        for axes, step in zip(figure.subplots(1, len(steps), squeeze=False)[0], steps, strict=True):
            rings = np.where(self._ran[step], "black", "white")
            self._scene.paint(axes, [*map(self._colors, self._values[step])], len(steps) ** -0.5, edgecolors=rings)
            axes.set_title(f"superstep {step}: {self._ran[step].sum():,} ran", fontsize=10)
        return self._finish(figure, self._colors)

    def widget(self) -> Any:
        widgets, last = require("ipywidgets"), len(self._ran) - 1
        frame = functools.lru_cache(256)(lambda superstep: self.figure(superstep)._repr_png_())
        play, slider = widgets.Play(max=last, interval=600), widgets.IntSlider(max=last, description="superstep")
        image = widgets.Image(value=frame(0), format="png", layout={"max_width": "640px"})
        widgets.jslink((play, "value"), (slider, "value"))
        slider.observe(lambda change: setattr(image, "value", frame(change["new"])), "value")
        return widgets.VBox([widgets.HBox([play, slider]), image])
