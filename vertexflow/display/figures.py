"""Provides Matplotlib figures that show in a notebook without pyplot, and keep no global state."""

import io

from matplotlib.figure import Figure as PlainFigure

DOTS_PER_INCH = 80  # trades sharpness against the size of a notebook, which stores every picture


class Figure(PlainFigure):  # type: ignore[misc]
    """A figure of so many inches, which a notebook shows as a PNG."""

    def __init__(self, width: float, height: float, **options: object) -> None:
        super().__init__((width, height), dpi=DOTS_PER_INCH, layout="constrained", **options)

    def _repr_png_(self) -> bytes:
        file = io.BytesIO()
        self.savefig(file, format="png", metadata={"Software": None})
        return file.getvalue()


def literal(value: object) -> str:
    """Returns the value as text that Matplotlib will not read as mathematics."""
    return str(value).replace("$", r"\$")
