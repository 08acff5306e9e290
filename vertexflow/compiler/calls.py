"""Lets one compiled loop call others, so that a sequence of them runs without Python and none is compiled twice."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.frames import Counter, Frame
from vertexflow.compiler.intrinsics import call_compiled
from vertexflow.compiler.kernels import Loop

_NO_CALL = -1


class Call(NamedTuple):
    """This stands for `loop(frame, 0, 1)`, where the loop is compiled and returns an int."""

    loop: Loop
    frame: Frame


class Calls(Frame):
    """Compiled code makes each of these calls by its index."""

    running = Counter(_NO_CALL)  # the index of the call that is under way
    codes: NDArray[np.int64]
    frames: NDArray[np.int64]

    def __init__(self, calls: Sequence[Call]) -> None:
        super().__init__(
            codes=np.array([call.loop.address for call in calls], np.int64),
            frames=np.array([call.frame.address for call in calls], np.int64),
        )
        self._calls = calls

    @engine_code
    def make(self, index: int) -> int:
        """Makes a call, and returns its result."""
        self.running = index
        result = call_compiled(self.codes[index], self.frames[index], 0, 1)
        self.running = _NO_CALL
        return result

    def blame(self, error: Exception) -> None:
        """Reports an error as the loop that was running would have. It returns if none was."""
        if self.running != _NO_CALL:
            loop, frame = self._calls[self.running]
            loop.report(error, frame)
