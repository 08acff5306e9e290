"""Makes the loops of a run, and reports what goes wrong in them as a failure of the program."""

import bdb
from collections.abc import Callable, Sequence
from functools import partial
from typing import NoReturn, Protocol

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from vertexflow.compiler.calls import Calls
from vertexflow.compiler.failures import Located, Uncompilable
from vertexflow.compiler.kernels import Loop
from vertexflow.engine.arrays import Ranks, Slots
from vertexflow.engine.budget.shortage import USE_A_COMBINER, as_shortage
from vertexflow.engine.columns.column import Codec
from vertexflow.engine.partition.partition import Partition
from vertexflow.engine.pickled import python_values
from vertexflow.engine.run import faults
from vertexflow.engine.run.bytecode import sites_naming
from vertexflow.engine.run.clock import INIT_PHASE, Clock
from vertexflow.engine.run.id_texts import IdTextSource
from vertexflow.errors import Error, InputError, OutOfMemoryError, ProgramError
from vertexflow.model.schema import Schema

NO_VERTEX = -1


class _AtWork(Protocol):
    """The first frame of every loop says which vertex is at work, if any."""

    @property
    def slot(self) -> int: ...


class Loops:
    """Makes a run's loops. It collects the compiler's refusals until `raise_refusals`, to report them together."""

    def __init__(
        self,
        schema: Schema,
        compiled: bool,
        partition: Partition,
        clock: Clock,
        codec: Codec,
        views: Sequence[type[faults.Explained]],
    ) -> None:
        self.compiled = compiled
        self._schema, self._clock, self._codec, self._views = schema, clock, codec, views
        self._refusals: list[Uncompilable] | None = []
        self.id_texts: IdTextSource | None = None
        self.follow(partition)

    def follow(self, partition: Partition) -> None:
        """Takes the ids and the fault of the weights that its errors name from this partition from now on."""
        self._directory, self._weight_fault = partition.directory, partition.topology.weight_fault

    def make(
        self, function: Callable[..., object], *examples: object, compiled: bool = False, calls: Calls | None = None
    ) -> Loop:
        """Returns the function as a loop for arguments like these. It is compiled if the run is, or if `compiled`.

        A failure in one of the `calls` that it makes is reported as that of the loop that was called.
        """
        try:
            return Loop(function, *examples, compiled=compiled or self.compiled, fail=partial(self._fail, calls))
        except Uncompilable as refusal:
            if self._refusals is None:
                raise
            self._refusals.append(refusal)
            return Loop(function, compiled=False)  # which is never called

    def raise_refusals(self) -> None:
        """Raises for all the loops so far that could not be compiled. From now on, `make` raises at once."""
        refusals, self._refusals = self._refusals, None
        if refusals:
            raise Uncompilable.of(refusals) from refusals[0]

    def make_for(self, what: str, function: Callable[..., object], *examples: object) -> Loop:
        """Returns a compiled loop whose failure is blamed on `what`, such as an aggregator, and on no vertex."""

        def fail(error: Exception, first_frame: object) -> NoReturn:
            raise ProgramError(faults.describe(error, f"{what} failed in superstep {self._clock.superstep}")) from None

        return Loop(function, *examples, compiled=True, fail=fail)

    def _fail(self, calls: Calls | None, error: Exception, first_frame: _AtWork) -> NoReturn:
        self._clock.refresh("superstep", "phase")  # which a span sets in compiled code
        if self.id_texts and self.id_texts.failure:
            raise self.id_texts.failure
        if calls:
            calls.blame(error)
        # The traceback of compiled code has none of the user's lines, so it is left out.
        raise self.blame(error, first_frame.slot) from (None if isinstance(error, Located) else error)

    def blame(self, error: Exception, slot: int = NO_VERTEX) -> Exception:
        """Returns the error to raise for one that the program raised at a vertex."""
        if isinstance(error, Error | bdb.BdbQuit):
            return error
        if isinstance(error, MemoryError):
            hint = USE_A_COMBINER if self._schema.model == "pregel" and not self._schema.pairwise_combiner else ""
            shortage = as_shortage(error, f"as {self._schema.cls.__name__} ran{self._where_and_when(slot)}", hint)
            return OutOfMemoryError(faults.with_site(str(shortage), faults.site_of(error)))
        if isinstance(error, faults.NoWeight):
            return InputError(faults.with_site(str(self._weight_fault), faults.site_of(error)))
        if isinstance(error, Located):
            error.args = tuple(map(self._codec.readable, error.args))
        return ProgramError(faults.describe(error, self._failure_at(slot), self._views))

    def require_vertices(self, ids: "NDArray[np.int64] | pa.Array", callers: Slots, method: str) -> Ranks:
        """Returns the ranks of ids that some vertices gave to a method, or blames one that has named no vertex.

        They are as a program holds them, or in Arrow the user's own. The pass is over by then, so the error names every
        line that calls the method.
        """
        is_held = isinstance(ids, np.ndarray)
        ranks = self._directory.ids.find_held(ids) if is_held else self._directory.ids.encode(ids)
        if len(unknown := np.flatnonzero(ranks < 0)):
            id = int(ids[unknown[0]]) if is_held else python_values(ids[unknown[0] :][:1])[0]
            message = faults.describe(faults.UnknownId(id), self._failure_at(int(callers[unknown[0]])))
            raise ProgramError(faults.with_site(message, *sites_naming(self._schema, method)))
        return ranks

    def _failure_at(self, slot: int) -> str:
        return f"{self._schema.cls.__name__} failed{self._where_and_when(slot)}"

    def _where_and_when(self, slot: int) -> str:
        """Returns the words that say at which vertex, if any, and when the program is at work."""
        vertex = f" at vertex {self._directory.id_at(slot)!r}" if slot >= 0 else ""
        when = "init" if self._clock.phase == INIT_PHASE else f"superstep {self._clock.superstep}"
        return f"{vertex} in {when}"
