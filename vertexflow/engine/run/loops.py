"""Makes the loops of a run, and reports what goes wrong in them as a failure of the program."""

import bdb
from collections.abc import Callable, Sequence
from typing import NoReturn, Protocol

from vertexflow.compiler.failures import Located
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.columns.column import Codec
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.run import faults
from vertexflow.engine.run.clock import INIT_PHASE, Clock
from vertexflow.errors import Error, InputError, ProgramError

NO_VERTEX = -1


class _AtWork(Protocol):
    """The first frame of every loop says which vertex is at work, if any."""

    @property
    def slot(self) -> int: ...


class Loops:
    def __init__(
        self,
        program_name: str,
        compiled: bool,
        partition: Partition,
        clock: Clock,
        codec: Codec,
        views: Sequence[type[faults.Explained]],
    ) -> None:
        self.compiled = compiled
        self._program_name, self._clock, self._codec, self._views = program_name, clock, codec, views
        self._directory = partition.directory
        self.weight_fault = partition.topology.weight_fault  # which a mutation may change

    def make(self, function: Callable[..., object], *examples: object, compiled: bool = False) -> Callable[..., int]:
        """Returns the function as a loop for arguments like these. It is compiled if the run is, or if `compiled`."""
        return Loop(function, *examples, compiled=compiled or self.compiled, fail=self._fail)

    def _fail(self, error: Exception, first_frame: _AtWork) -> NoReturn:
        # The traceback of compiled code has none of the user's lines, so it is left out.
        raise self.blame(error, first_frame.slot) from (None if isinstance(error, Located) else error)

    def blame(self, error: Exception, slot: int = NO_VERTEX) -> Exception:
        """Returns the error to raise for one that the program raised at a vertex."""
        if isinstance(error, Error | bdb.BdbQuit):
            return error
        if isinstance(error, faults.NoWeight):
            return InputError(faults.with_site(str(self.weight_fault), faults.site_of(error)))
        if isinstance(error, Located):
            error.args = tuple(map(self._codec.readable, error.args))
        vertex = f" at vertex {self._directory.id_at(slot)!r}" if slot >= 0 else ""
        when = "init" if self._clock.phase == INIT_PHASE else f"superstep {self._clock.superstep}"
        return ProgramError(faults.describe(error, f"{self._program_name} failed{vertex} in {when}", self._views))
