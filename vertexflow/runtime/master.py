"""Runs a program's `master` between supersteps, on the driver's own copy of the program."""

import copy
import functools
import types
from collections.abc import Callable, Mapping, Set
from typing import Any, NamedTuple, TypeVar, cast

import numpy as np

from vertexflow.engine.run import faults
from vertexflow.engine.run.bytecode import names_in
from vertexflow.errors import Error, ProgramError
from vertexflow.model.kinds import with_declared_types
from vertexflow.model.program import Program
from vertexflow.model.schema import Aggregate, Schema

_MISSING = object()

T = TypeVar("T")

_MUTABLE = (list, dict, set, np.ndarray)


class Decision(NamedTuple):
    """Says what one call of `master` has decided. The defaults stand for a program that has no `master`."""

    parameters: dict[str, object] | None = None  # those that it may have changed
    wake_all: bool = False
    halt: bool = False


class _KeyedTotals:
    """Stands for a keyed aggregator in `master`. Its dict is made only if that is read, as it may be huge."""

    def __init__(self, aggregate: Aggregate, value_of: Callable[[Aggregate], Any]) -> None:
        self._aggregate, self._value_of = aggregate, value_of

    @functools.cached_property
    def value(self) -> dict[object, object]:
        totals: dict[object, object] = self._value_of(self._aggregate)
        return totals

    def get(self, key: object) -> object:
        """Returns the total of a key, or the combiner's identity if it has none."""
        if key in self.value:
            return self.value[key]
        kind = self._aggregate.kind
        return with_declared_types(kind, self._aggregate.combiner.identity_for(kind))


class Master:
    """Gives a program the members that its `master` may use, calls it, and notices what it does.

    It changes the program that it is given, so that should be a copy. `used` is from `used_parameters`.
    """

    def __init__(self, program: Any, schema: Schema, used: Set[str]) -> None:
        self._program = program
        self._initial = dict(vars(program))
        self._parameters = [parameter.name for parameter in schema.parameters]
        # `master` may change these in place, which no comparison would show. So they always count as changed.
        self._editable = {name for name in used if _is_mutable(vars(program)[name])}
        # These members are set here, and not by `master`.
        self._supplied = {"superstep", "virtual_time", "num_vertices", "num_edges", "wake_all", "halt"}
        self._supplied |= {aggregate.name for aggregate in schema.aggregates}
        self._calls: set[str] = set()  # which of `wake_all` and `halt` the present call has used
        for method in ("wake_all", "halt"):
            vars(program)[method] = functools.partial(self._calls.add, method)
        self._aggregates = schema.aggregates

    def run(self, value_of: Callable[[Aggregate], Any], superstep: int, **numbers: int) -> Decision:
        """Calls `master` after a superstep, with a way to each aggregator's value, and the numbers that it may read."""
        members = vars(self._program)
        for aggregate in self._aggregates:
            if aggregate.key is None:
                members[aggregate.name] = types.SimpleNamespace(value=value_of(aggregate))
            else:
                members[aggregate.name] = _KeyedTotals(aggregate, value_of)
        members.update(numbers, superstep=superstep)
        before = {name: members[name] for name in self._parameters}
        self._calls.clear()
        try:
            self._program.master()
        except Error:
            raise
        except Exception as error:
            where = f"{type(self._program).__name__}.master failed after superstep {superstep}"
            raise ProgramError(faults.describe(error, where)) from error
        changed = {
            name: members[name] for name, old in before.items() if members[name] is not old or name in self._editable
        }
        return Decision(parameters=changed, wake_all="wake_all" in self._calls, halt="halt" in self._calls)

    def state(self) -> dict[str, object]:
        """Returns the attributes that `master` has set so far, for a checkpoint."""
        return {
            name: value
            for name, value in vars(self._program).items()
            if name not in self._supplied and (name in self._editable or value is not self._initial.get(name, _MISSING))
        }

    def restore(self, state: Mapping[str, object]) -> dict[str, object]:
        """Sets the attributes from a checkpoint, and returns those that are parameters, which the workers need too."""
        vars(self._program).update(state)
        return {name: value for name, value in state.items() if name in self._parameters}


def used_parameters(schema: Schema) -> set[str]:
    """Returns the parameters that the program's `master` may use, if it has one. That takes a walk over its code."""
    master = schema.method("master")
    return names_in(schema, master) & {parameter.name for parameter in schema.parameters} if master else set()


def copy_program(program: Program, schema: Schema, used: Set[str]) -> Program:
    """Returns a copy whose lists, dicts, sets and arrays `master` can change without touching the original's."""
    unused = {parameter.name for parameter in schema.parameters} - used  # which may be large
    copied = copy.copy(program)
    vars(copied).update(_copy_nested({name: value for name, value in vars(program).items() if name not in unused}, {}))
    return copied


def _copy_nested(value: T, copies: dict[int, Any]) -> T:
    """Copies a list, a dict, a set or an array, and those in it. `copies` has those made so far, by the original's id.

    Any other object is shared, as it may be a file or a connection.
    """
    if not _is_mutable(value):
        return value
    if id(value) not in copies:
        copied = copies[id(value)] = copy.copy(value)
        if isinstance(copied, dict | list):
            for key, item in copied.items() if isinstance(copied, dict) else enumerate(copied):
                if _is_mutable(item):
                    copied[key] = _copy_nested(item, copies)
    return cast("T", copies[id(value)])


def _is_mutable(value: object) -> bool:
    return isinstance(value, _MUTABLE)
