"""Reads what a program's class declares into a `Schema`, and checks it, once on the driver."""

import dataclasses
import inspect
import math
import numbers
import typing
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from typing import Any, Literal

from vertexflow.errors import ProgramError
from vertexflow.model.annotations import signature_of
from vertexflow.model.combiners import BUILT_IN, Combiner, Commonest
from vertexflow.model.kinds import (
    BOOL,
    Anything,
    Kind,
    Packed,
    Record,
    is_native,
    kind_of,
    kind_of_value,
    with_room_for,
    zero,
)
from vertexflow.model.outputs import Aggregator, KeyedAggregator, Table
from vertexflow.model.program import BSP, GAS, Pregel, Program
from vertexflow.model.shapes import Tensor, nested_shapes
from vertexflow.model.state import ColumnDefault, Edge, Vertex

Model = Literal["pregel", "gas", "bsp"]

_BASES: dict[Model, type] = {"pregel": Pregel, "gas": GAS, "bsp": BSP}

# The engine puts these names on a vertex, an edge and a program, so no field or parameter may have them.
_VERTEX_NAMES = {
    *("id", "side", "degree", "in_degree", "out_degree", "edges", "in_edges", "out_edges", "has_edge"),
    *("broadcast", "send", "vote_to_halt", "retire", "stay_active", "random", "remove", "add_edge"),
    *("_lane", "_slot"),
}
_EDGE_NAMES = {"neighbor", "send", "remove", "_lane", "_other", "_arc"}
_PROGRAM_NAMES = {"superstep", "virtual_time", "num_vertices", "num_edges", "wake_all", "halt", "_lane"}

# Each method that the engine calls, with its parameters. The key of compiled code covers only those named here.
PROGRAM_METHODS = {
    "init": "self, vertex",
    "compute": "self, vertex, messages",
    "relay": "self, message, edge",
    "order": "self, vertex, message",
    "gather": "self, vertex, edge, neighbor",
    "apply": "self, vertex, total",
    "scatter": "self, vertex, edge, neighbor",
    "priority": "self, vertex",
    "superstep": "self, peer, messages",
    "master": "self",
}


@dataclass(frozen=True)
class Field:
    """A value that each vertex or each edge has."""

    name: str
    kind: Kind
    default: Any  # a value, a `ColumnDefault`, or Ellipsis where there is none


@dataclass(frozen=True)
class Parameter:
    """A value that a program is given: one of `kind`, or a list, a dict or a set."""

    name: str
    kind: Kind
    many: bool = False  # whether it is a list of `kind`, or with a `key` a dict
    key: Kind | None = None
    members_only: bool = False  # whether that dict stands for a set of its keys


@dataclass(frozen=True)
class Aggregate:
    """An `Aggregator` of a program, or with the kind of its `key` a `KeyedAggregator`."""

    name: str
    kind: Kind
    combiner: Combiner
    persistent: bool
    key: Kind | None


@dataclass(frozen=True)
class Schema:
    """All that a program declares, which is what the engine knows of it."""

    cls: type  # the program's class
    model: Model
    vertex: type  # its subclass of `Vertex`
    edge: type  # its subclass of `Edge`
    fields: tuple[Field, ...]
    edge_fields: tuple[Field, ...]
    message: Kind  # the gathered value, in GAS
    combiner: Combiner | None
    parameters: tuple[Parameter, ...]
    aggregates: tuple[Aggregate, ...]
    tables: dict[str, Record]  # the kind of each table's rows
    gather_edges: str | None = None
    scatter_edges: str | None = None
    is_ordered: bool = False  # whether it is a Pregel program with the method `order`
    order_width: float | None = None

    @property
    def tallies(self) -> bool:
        """Whether a vertex is given the commonest of its messages or gathered values."""
        return self.combiner is Commonest

    @property
    def pairwise_combiner(self) -> Combiner | None:
        """The combiner, unless it needs all of a vertex's messages at once."""
        return None if self.tallies else self.combiner

    @property
    def kinds(self) -> list[Kind]:
        """The kinds of its messages, table rows, fields, parameters and aggregates."""
        kinds = [self.message, *self.tables.values(), *(field.kind for field in (*self.fields, *self.edge_fields))]
        kinds += [kind for parameter in self.parameters for kind in (parameter.kind, parameter.key) if kind]
        return kinds + [kind for aggregate in self.aggregates for kind in (aggregate.kind, aggregate.key) if kind]

    def method(self, name: str) -> Any:
        """Returns the program's method of this name as a plain function, or None if it has none."""
        return getattr(self.cls, name, None)


def parameters_of(program: Program, schema: Schema) -> dict[str, object]:
    """Returns the present values of the parameters that the program declares."""
    return {parameter.name: vars(program)[parameter.name] for parameter in schema.parameters}


def read_schema(program: object) -> Schema:
    """Returns what a program declares. A mistake in that raises a `ProgramError` that says what to write."""
    cls, model = type(program), _model_of(program)
    vertex, message = _declared_types(cls, model)
    edge = _edge_class(vertex)
    gather = _direction(program, "gather") if model == "gas" else None
    scatter = _direction(program, "scatter") if model == "gas" else None
    _check_methods(cls, model, gathers=gather is not None)
    combiner = getattr(program, "combine", None)
    if combiner is not None or gather:
        _check_combiner(combiner, message, f"{cls.__name__}.combine")
    if model == "gas" and combiner:  # whose identity a vertex without edges is given
        message = with_room_for(message, combiner.identity_for(message))
    is_ordered = model == "pregel" and callable(getattr(cls, "order", None))
    if is_ordered and combiner in (None, Commonest):
        other = " other than vf.Commonest" if combiner else ""
        raise ProgramError(
            f"{cls.__name__}.order needs a combiner{other}, as the mail of a vertex that waits goes on combining"
        )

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
        tables={name: _row_kind(name, value) for name, value in members.items() if isinstance(value, Table)},
        gather_edges=gather,
        scatter_edges=scatter if hasattr(cls, "scatter") else None,
        is_ordered=is_ordered,
        order_width=_order_width(program) if is_ordered else None,
    )


def _model_of(program: object) -> Model:
    if isinstance(program, type) and issubclass(program, Program):
        raise ProgramError(f"run an instance of the program, {program.__name__}(), not its class")
    for model, base in _BASES.items():
        if isinstance(program, base):
            return model
    raise ProgramError(f"a program subclasses vf.Pregel, vf.GAS or vf.BSP, and {program!r} does not")


def _declared_types(cls: type, model: Model) -> tuple[type, Kind]:
    """Returns the class of vertices and the kind of messages that a program names, as in `Pregel[State, float]`."""
    base = _BASES[model]
    arguments = _type_arguments(cls, base)
    vertex = arguments[0] if arguments else None
    if not (isinstance(vertex, type) and issubclass(vertex, Vertex)):
        form = "State" if model == "bsp" else "State, float"
        raise ProgramError(
            f"{cls.__name__} must name its types, as in vf.{base.__name__}[{form}], where State subclasses vf.Vertex"
        )
    return vertex, kind_of(arguments[1]) if len(arguments) > 1 else Anything()


def _edge_class(vertex: type) -> type:
    """Returns the class of edges that a class of vertices names, as in `Vertex[Road]`, or else `Edge`."""
    edge = next(iter(_type_arguments(vertex, Vertex)), Edge)
    return edge if isinstance(edge, type) and issubclass(edge, Edge) else Edge


def _type_arguments(cls: type, base: type) -> list[object]:
    """Returns what `cls` binds the type variables of `base` to, through any generic classes between them."""
    for parent in vars(cls).get("__orig_bases__", cls.__bases__):
        origin, given = typing.get_origin(parent) or parent, typing.get_args(parent)
        if origin is base:
            return list(given)
        if isinstance(origin, type) and issubclass(origin, base):
            bound = dict(zip(getattr(origin, "__parameters__", ()), given, strict=False))
            return [bound.get(argument, argument) for argument in _type_arguments(origin, base)]
    return []


def _hints(cls: type) -> dict[str, object]:
    """Returns the annotations of a class and its bases, without those of class variables."""
    try:
        hints = typing.get_type_hints(cls)
    except NameError as error:
        raise ProgramError(
            f"an annotation of {cls.__name__} cannot be resolved: {error}. Define it at module level"
        ) from None
    return {name: hint for name, hint in hints.items() if typing.get_origin(hint) is not typing.ClassVar}


def _fields(cls: type, taken: set[str]) -> tuple[Field, ...]:
    """Returns the fields that a class of vertices or edges declares. None may have a name that is `taken`."""
    hints = _hints(cls)
    for name in hints:
        if name in taken:
            raise ProgramError(f"{cls.__name__}.{name} cannot be a field, as that name is built in: rename it")
    return tuple(_field(name, kind_of(hint), _default(getattr(cls, name, ...))) for name, hint in hints.items())


def _field(name: str, kind: Kind, default: object) -> Field:
    if isinstance(default, ColumnDefault):
        return Field(name, with_room_for(kind, default.missing), default)
    return Field(name, with_room_for(kind, zero(kind) if default is ... else default), default)


def _default(value: object) -> object:
    """Returns a field's default, which the user may have wrapped in `dataclasses.field`."""
    if not isinstance(value, dataclasses.Field):
        return value
    if value.default_factory is not dataclasses.MISSING:
        return value.default_factory()
    return ... if value.default is dataclasses.MISSING else value.default


def _direction(program: object, step: str) -> str | None:
    """Returns the edges along which a GAS program gathers or scatters, or None if it leaves that step out."""
    direction: str | None = getattr(program, f"{step}_edges")
    if direction not in ("in", "out", "all", None):
        raise ProgramError(f'{step}_edges is "in", "out", "all" or None, not {direction!r}')
    return direction


def _order_width(program: object) -> float | None:
    """Returns the range of keys that an ordered program runs at once, or None if it leaves that to the engine."""
    width = getattr(program, "order_width", None)
    if width is None:
        return None
    if not (isinstance(width, numbers.Real) and 0 < float(width) < math.inf):
        raise ProgramError(f"order_width is a positive number or None, not {width!r}")
    return float(width)


def _check_methods(cls: type, model: Model, gathers: bool) -> None:
    """Raises if the program lacks a method that it needs, or has one that the engine could not call."""
    match model:
        case "pregel":
            needed, optional = ["compute"], ["init", "relay", "order", "master"]
        case "gas":
            needed = ["apply", "gather"] if gathers else ["apply"]
            optional = ["init", "scatter", "priority", "master"]
        case "bsp":
            needed, optional = ["superstep"], ["master"]
    for name in needed + optional:
        method, parameters = getattr(cls, name, None), PROGRAM_METHODS[name]
        if name == "order" and not callable(method):  # it is a parameter
            continue
        if (method is not None or name in needed) and not _can_take(method, parameters.split(", ")):
            raise ProgramError(f"{cls.__name__} must define {name}({parameters})")


def _can_take(method: object, arguments: list[str]) -> bool:
    """Tells whether a method can be called with so many arguments."""
    if not callable(method):
        return False
    # A decorator's wrapper that names its parameters may give others to the function inside.
    names_its_own = inspect.isfunction(method) and not method.__code__.co_flags & inspect.CO_VARARGS
    try:
        signature_of(method, follow_wrapped=not names_its_own).bind(*arguments)
    except TypeError:
        return False
    return True


def _check_combiner(combiner: object, kind: Kind, owner: str) -> None:
    if not isinstance(combiner, Combiner):
        built_in = ", ".join(map(repr, BUILT_IN))
        raise ProgramError(f"{owner} must be {built_in} or vf.Combiner(function, identity), not {combiner!r}")
    combiner.identity_for(kind)  # This raises if it can't combine that kind.


def _parameter(cls: type, name: str, hint: object, value: object) -> Parameter:
    """Describes a parameter by its annotation, or by its value if the annotation gives no kind."""
    if name in _PROGRAM_NAMES:
        raise ProgramError(f"{cls.__name__}.{name} cannot be a parameter, as that name is built in: rename it")
    origin, arguments = typing.get_origin(hint), typing.get_args(hint)
    if (origin in (list, Sequence) and arguments) or (origin is tuple and ... in arguments):
        item = kind_of(arguments[0])
        if is_native(item):
            return Parameter(name, item, many=True)
    if origin in (set, frozenset, Set) and arguments and is_native(kind_of(arguments[0])):
        return Parameter(name, BOOL, many=True, key=kind_of(arguments[0]), members_only=True)
    if origin in (dict, Mapping) and arguments and all(is_native(kind_of(a)) for a in arguments):
        return Parameter(name, kind_of(arguments[1]), many=True, key=kind_of(arguments[0]))
    kind = kind_of(hint)
    may_be_none = origin is not None and type(None) in arguments
    if not isinstance(kind, Anything):
        return Parameter(name, kind)
    by_value = kind_of_value(value)
    if not may_be_none and not isinstance(by_value, Anything):
        return Parameter(name, by_value)
    spelling = kind.name if may_be_none else str(by_value)  # which checkpoints know it by
    if isinstance(kind, Packed) and Tensor() not in nested_shapes(kind.shape):  # as only a value tells an array's form
        return Parameter(name, with_room_for(dataclasses.replace(kind, name=spelling), value))
    if isinstance(by_value, Packed):
        return Parameter(name, dataclasses.replace(by_value, name=spelling))
    return Parameter(name, Anything(spelling))


def _aggregate(name: str, declared: Aggregator[object] | KeyedAggregator[object, object], hint: object) -> Aggregate:
    """Describes an aggregator, whose types are named where it is made or else in its annotation."""
    keyed = isinstance(declared, KeyedAggregator)
    kinds = [kind_of(argument) for argument in typing.get_args(getattr(declared, "__orig_class__", hint))]
    if not kinds:
        form = "KeyedAggregator[int, float]" if keyed else "Aggregator[float]"
        raise ProgramError(f"the aggregator {name} must name its type, as in vf.{form}(vf.Sum)")
    _check_combiner(declared.combiner, kinds[-1], f"the combiner of {name}")
    if declared.combiner is Commonest:
        raise ProgramError(f"the aggregator {name} cannot use vf.Commonest: count in a vf.KeyedAggregator instead")
    kind = with_room_for(kinds[-1], declared.combiner.identity_for(kinds[-1]))
    return Aggregate(name, kind, declared.combiner, declared.persistent, kinds[0] if keyed else None)


def _row_kind(name: str, table: Table[object]) -> Record:
    kind = kind_of(table.row)
    if not isinstance(kind, Record):
        raise ProgramError(f"the rows of the table {name} must be a typing.NamedTuple class")
    return kind
