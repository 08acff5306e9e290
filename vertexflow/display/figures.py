"""Matplotlib figures that show in a notebook without pyplot, and keep no global state."""

import io
from typing import Any

from matplotlib.figure import Figure as PlainFigure


class Figure(PlainFigure):  # type: ignore[misc]
    def __init__(self, width: float, height: float, **options: Any) -> None:
        super().__init__((width, height), dpi=80, layout="constrained", **options)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", metadata={"Software": None})
        return file.getvalue()


def literal(value: object) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return str(value).replace("$", r"\$")
