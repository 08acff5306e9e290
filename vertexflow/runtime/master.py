"""A program's `master`, on the driver's own copy of the program."""

import copy
import functools
import types
from typing import Any

import numpy as np

from vertexflow.engine.run import faults
from vertexflow.engine.run.bytecode import names_in
from vertexflow.engine.run.protocol import RunSpec
from vertexflow.errors import Error, ProgramError
from vertexflow.model.kinds import from_python


def copied(program: Any) -> Any:
    """A copy whose lists, dicts, sets and arrays `master` can change without touching the original's."""
    twin = copy.copy(program)
    vars(twin).update({name: copy.copy(value) for name, value in vars(program).items() if _is_mutable(value)})
    return twin


def _is_mutable(value: Any) -> bool:
    return isinstance(value, list | dict | set | np.ndarray)


class Master:
    def __init__(self, program: Any, spec: RunSpec) -> None:
        self._program, self._names = program, [parameter.name for parameter in spec.schema.parameters]
        named = names_in(spec.schema, spec.schema.method("master"))
        # These may be changed in place, which no comparison would show.
        self._edited = {name for name in self._names if name in named and _is_mutable(vars(program)[name])}
        self._supplied = {"superstep", "num_vertices", "num_edges", "wake_all", "halt"}
        self._supplied |= {aggregate.name for aggregate in spec.schema.aggregates}
        self._initial = dict(vars(program))
        self._calls: set[str] = set()
        vars(program).update(
            wake_all=functools.partial(self._calls.add, "wake_all"), halt=functools.partial(self._calls.add, "halt")
        )
        self._keyed = {
            a.name: from_python(a.kind, a.combiner.identity_for(a.kind)) for a in spec.schema.aggregates if a.key
        }

    def run(
        self, superstep: int, sizes: tuple[int, int], aggregates: dict[str, Any]
    ) -> tuple[dict[str, Any], bool, bool]:
        """Returns the parameters that may have changed, and whether `wake_all` and `halt` were called."""
        members = vars(self._program)
        members.update({name: types.SimpleNamespace(value=value) for name, value in aggregates.items()})
        members.update(superstep=superstep, num_vertices=sizes[0], num_edges=sizes[1])
        for name, identity in self._keyed.items():
            members[name].get = lambda key, name=name, identity=identity: aggregates[name].get(key, identity)
        before = {name: members[name] for name in self._names}
        self._calls.clear()
        try:
            self._program.master()
        except Error:
            raise
        except Exception as error:
            where = f"{type(self._program).__name__}.master failed after superstep {superstep}"
            raise ProgramError(faults.describe(error, where)) from error
        changed = {
            name: members[name] for name, old in before.items() if members[name] is not old or name in self._edited
        }
        return changed, "wake_all" in self._calls, "halt" in self._calls

    def kept(self) -> dict[str, Any]:
        """The attributes that `master` has set so far."""
        members = vars(self._program).items()
        return {
            n: v
            for n, v in members
            if n not in self._supplied and (n in self._edited or v is not self._initial.get(n, self))
        }

    def take_up(self, kept: dict[str, Any]) -> dict[str, Any]:
        """Returns those that are parameters."""
        vars(self._program).update(kept)
        return {name: value for name, value in kept.items() if name in self._names}
