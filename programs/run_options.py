"""Declares the options that each function of the library passes on to `Graph.run`."""

import os
from collections.abc import Callable, Iterable
from typing import Literal, TypedDict

import vertexflow as vf


class RunOptions(TypedDict, total=False):
    """The keywords of `Graph.run`, which says what each does. `start` and `active` would break most algorithms."""

    max_supersteps: int | None
    compile: bool | None
    seed: int
    checkpoint: str | os.PathLike[str] | None
    checkpoint_every: int | None
    mode: Literal["sync", "async"]
    on_superstep: Callable[[vf.SuperstepStats], object] | None
    progress: bool | None
    watch: Iterable[object]
    fold: Literal["push", "pull"] | None
    adaptive: bool
    deadline: float | None
