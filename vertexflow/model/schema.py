"""What a program's class declares, checked once on the driver."""

import collections.abc
import dataclasses
import inspect
import typing
from dataclasses import dataclass
from typing import Any, Literal

from vertexflow.errors import ProgramError
from vertexflow.model.combiners import Combiner
from vertexflow.model.kinds import BOOL, Anything, Kind, Record, is_native, kind_of, kind_of_value
from vertexflow.model.outputs import Aggregator, KeyedAggregator, Table
from vertexflow.model.program import BSP, GAS, Pregel, Program
from vertexflow.model.state import Edge, Vertex

_VERTEX_NAMES = {
    *("id", "side", "degree", "in_degree", "out_degree", "edges", "in_edges", "out_edges", "has_edge"),
    *("broadcast", "send", "vote_to_halt", "retire", "stay_active", "random", "remove", "add_edge"),
    *("_lane", "_slot"),
}
_EDGE_NAMES = {"neighbor", "send", "remove", "_lane", "_other", "_arc"}
_PROGRAM_NAMES = {"superstep", "num_vertices", "num_edges", "wake_all", "halt", "_lane"}
PROGRAM_METHODS = {  # with their parameters. The key of compiled code covers only those named here.
    "init": "self, vertex",
    "compute": "self, vertex, messages",
    "relay": "self, message, edge",
    "gather": "self, vertex, edge, neighbor",
    "apply": "self, vertex, total",
    "scatter": "self, vertex, edge, neighbor",
    "priority": "self, vertex",
    "superstep": "self, peer, messages",
    "master": "self",
}


@dataclass(frozen=True)
class Field:
    name: str
    kind: Kind
    default: Any  # Ellipsis where there is none


@dataclass(frozen=True)
class Parameter:
    name: str
    kind: Kind
    many: bool = False  # a list of that kind, or with a `key` a dict
    key: Kind | None = None
    members_only: bool = False  # a set of the keys


@dataclass(frozen=True)
class Aggregate:
    name: str
    kind: Kind
    combiner: Combiner
    persistent: bool
    key: Kind | None


@dataclass(frozen=True)
class Schema:
    cls: type
    model: Literal["pregel", "gas", "bsp"]
    vertex: type
    edge: type
    fields: tuple[Field, ...]
    edge_fields: tuple[Field, ...]
    message: Kind  # the gathered value, in GAS
    combiner: Combiner | None
    parameters: tuple[Parameter, ...]
    aggregates: tuple[Aggregate, ...]
    tables: dict[str, Record]
    gather_edges: str | None = None
    scatter_edges: str | None = None

    def method(self, name: str) -> Any:
        return getattr(self.cls, name, None)


def read_schema(program: Any) -> Schema:
    if isinstance(program, type) and issubclass(program, Program):
        raise ProgramError(f"run an instance of the program, {program.__name__}(), not its class")
    if not isinstance(program, Pregel | GAS | BSP):
        raise ProgramError(f"a program subclasses vf.Pregel, vf.GAS or vf.BSP, and {program!r} does not")
    cls = type(program)
    model: Any = "pregel" if isinstance(program, Pregel) else "gas" if isinstance(program, GAS) else "bsp"
    base = {"pregel": Pregel, "gas": GAS, "bsp": BSP}[model]
    vertex, *rest = _type_arguments(cls, base) or [None]
    if not (isinstance(vertex, type) and issubclass(vertex, Vertex)):
        form = "State" if model == "bsp" else "State, float"
        raise ProgramError(
            f"{cls.__name__} must name its types, as in vf.{base.__name__}[{form}], where State subclasses vf.Vertex"
        )
    edge = next(iter(_type_arguments(vertex, Vertex)), Edge)
    edge = edge if isinstance(edge, type) and issubclass(edge, Edge) else Edge
    message = kind_of(rest[0]) if rest else Anything()

    gather, scatter = (_direction(program, step) if model == "gas" else None for step in ("gather", "scatter"))
    needed = {"pregel": ["compute"], "gas": ["apply", *["gather"] * bool(gather)], "bsp": ["superstep"]}[model]
    optional = {"pregel": ["init", "relay"], "gas": ["init", "scatter", "priority"], "bsp": []}[model]
    _check_methods(cls, needed, [*optional, "master"])
    combiner = getattr(program, "combine", None)
    if combiner is not None or gather:
        _check_combiner(combiner, message, f"{cls.__name__}.combine")

    members = {name: value for owner in reversed(cls.__mro__) for name, value in vars(owner).items()}
    members.update(vars(program))
    hints = _hints(cls)
    return Schema(
        cls=cls,
        model=model,
        vertex=vertex,
        edge=edge,
        fields=_fields(vertex, _VERTEX_NAMES),
        edge_fields=_fields(edge, _EDGE_NAMES),
        message=message,
        combiner=combiner,
        parameters=tuple(
            _parameter(cls, name, hints.get(name), value)
            for name, value in vars(program).items()
            if not isinstance(value, Aggregator | KeyedAggregator | Table | Combiner)
        ),
        aggregates=tuple(
            _aggregate(name, value, hints.get(name))
            for name, value in members.items()
            if isinstance(value, Aggregator | KeyedAggregator)
        ),
        tables={name: _row(name, value) for name, value in members.items() if isinstance(value, Table)},
        gather_edges=gather,
        scatter_edges=scatter if hasattr(cls, "scatter") else None,
    )


def _type_arguments(cls: Any, base: type) -> list[Any]:
    """What `cls` binds the type variables of `base` to."""
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        origin, given = typing.get_origin(parent) or parent, typing.get_args(parent)
        if origin is base:
            return list(given)
        if isinstance(origin, type) and issubclass(origin, base):
            bound = dict(zip(getattr(origin, "__parameters__", ()), given, strict=False))
            return [bound.get(argument, argument) for argument in _type_arguments(origin, base)]
    return []


def _hints(cls: type) -> dict[str, Any]:
    try:
        hints = typing.get_type_hints(cls)
    except NameError as error:
        raise ProgramError(
            f"an annotation of {cls.__name__} cannot be resolved: {error}. Define it at module level"
        ) from None
    return {name: hint for name, hint in hints.items() if typing.get_origin(hint) is not typing.ClassVar}


def _fields(cls: type, taken: set[str]) -> tuple[Field, ...]:
    hints = _hints(cls)
    for name in taken.intersection(hints):
        raise ProgramError(f"{cls.__name__}.{name} cannot be a field, as that name is built in: rename it")
    return tuple(Field(name, kind_of(hint), _default(getattr(cls, name, ...))) for name, hint in hints.items())


def _default(value: Any) -> Any:
    if not isinstance(value, dataclasses.Field):
        return value
    if value.default_factory is not dataclasses.MISSING:
        return value.default_factory()
    return ... if value.default is dataclasses.MISSING else value.default


def _direction(program: Any, step: str) -> str | None:
    direction: str | None = getattr(program, f"{step}_edges")
    if direction not in ("in", "out", "all", None):
        raise ProgramError(f'{step}_edges is "in", "out", "all" or None, not {direction!r}')
    return direction


def _check_methods(cls: type, needed: list[str], optional: list[str]) -> None:
    for name in needed + optional:
        method, arguments = getattr(cls, name, None), PROGRAM_METHODS[name]
        code = method.__code__ if inspect.isfunction(method) else None
        plainly_right = code and (code.co_argcount, code.co_kwonlyargcount) == (len(arguments.split()), 0)
        if not plainly_right and (method is not None or name in needed):
            try:
                inspect.signature(method).bind(*arguments.split())  # type: ignore[arg-type]
            except TypeError:
                raise ProgramError(f"{cls.__name__} must define {name}({arguments})") from None


def _check_combiner(combiner: Any, kind: Kind, owner: str) -> None:
    if not isinstance(combiner, Combiner):
        raise ProgramError(
            f"{owner} must be vf.Sum, vf.Min, vf.Max, vf.AnyOne or vf.Combiner(function, identity), not {combiner!r}"
        )
    combiner.identity_for(kind)


def _parameter(cls: type, name: str, hint: Any, value: Any) -> Parameter:
    if name in _PROGRAM_NAMES:
        raise ProgramError(f"{cls.__name__}.{name} cannot be a parameter, as that name is built in: rename it")
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if (origin in (list, collections.abc.Sequence) and arguments) or (origin is tuple and ... in arguments):
        item = kind_of(arguments[0])
        if is_native(item):
            return Parameter(name, item, many=True)
    if origin in (set, frozenset, collections.abc.Set) and arguments and is_native(kind_of(arguments[0])):
        return Parameter(name, BOOL, many=True, key=kind_of(arguments[0]), members_only=True)
    if origin in (dict, collections.abc.Mapping) and arguments and all(is_native(kind_of(a)) for a in arguments):
        return Parameter(name, kind_of(arguments[1]), many=True, key=kind_of(arguments[0]))
    kind = kind_of(hint)
    union = origin is not None and type(None) in arguments
    return Parameter(name, kind_of_value(value) if isinstance(kind, Anything) and not union else kind)


def _aggregate(name: str, declared: Aggregator[Any] | KeyedAggregator[Any, Any], hint: Any) -> Aggregate:
    keyed = isinstance(declared, KeyedAggregator)
    kinds = [kind_of(argument) for argument in typing.get_args(getattr(declared, "__orig_class__", hint))]
    if not kinds:
        form = "KeyedAggregator[int, float]" if keyed else "Aggregator[float]"
        raise ProgramError(f"the aggregator {name} must name its type, as in vf.{form}(vf.Sum)")
    _check_combiner(declared.combiner, kinds[-1], f"the combiner of {name}")
    return Aggregate(name, kinds[-1], declared.combiner, declared.persistent, kinds[0] if keyed else None)


def _row(name: str, table: Table[Any]) -> Record:
    kind = kind_of(table.row)
    if not isinstance(kind, Record):
        raise ProgramError(f"the rows of the table {name} must be a typing.NamedTuple class")
    return kind
