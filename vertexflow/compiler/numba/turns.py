"""Copies one turn of a loop over out-edges, as far as it has no effect but to send, and says what each path sends.

The copy is a tree of blocks, with a branch for each path through the turn and through the helpers that it calls. So
every variable of the copy is assigned once, and it is plain which of them depend on the edge. A path that comes to any
statement which may have an effect, or which leaves the loop, gives up there.
"""

import inspect
import math
import operator
from collections.abc import Mapping
from dataclasses import MISSING, dataclass, fields, replace
from types import CodeType, FunctionType, ModuleType
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numba.core import ir

from vertexflow.compiler.failures import Uncompilable, is_installed
from vertexflow.compiler.numba.body import Body, InlinedLoc, global_value, variables_in
from vertexflow.compiler.numba.native_types import Constant, ViewType
from vertexflow.compiler.numba.reading import read_ir
from vertexflow.compiler.origins import is_core
from vertexflow.model.annotations import signature_of
from vertexflow.model.shapes import is_generated, is_record_class

SAME = "same"  # as the weighing of a message that does not depend on the edge
_WEIGHINGS = {operator.add: "plus", operator.mul: "times"}
_MOST_STATEMENTS = 400  # on all paths together, as each of them is compiled
_INERT_EXPRESSIONS = ("binop", "unary", "build_tuple", "getitem")
_ITERATING = ("dist", "fsum", "prod", "sumprod")  # of the functions in `math`
_INERT_BUILT_INS = (abs, bool, divmod, float, int, len, pow, round)


def require_inert(owner: object, name: str) -> None:
    """Stands in the IR before an attribute is used. It refuses to compile for an iterator, or a user's property."""


@dataclass(frozen=True)
class Traced:
    """This is a value of the copy, with what is known of it."""

    variable: ir.Var
    origin: object = None  # If it is the same for every edge, this is how it was computed, and else None.
    constant: Constant | None = None  # its value, or the function of a method
    view: type | None = None  # its class, if it is `self`, the vertex or the edge
    owner: "Traced | None" = None  # of a method
    is_weight: bool = False
    weighed: "tuple[str, Traced] | None" = None  # how the edge's weight was applied to a value that all edges share


Choices: TypeAlias = tuple[tuple[object, bool], ...]
"""These are the origin and the outcome of each test on a path that is the same for every edge."""


class Send(NamedTuple):
    """A turn has sent this value, with the edge's weight applied in some way."""

    weighing: str
    value: Traced
    loc: ir.Loc

    def is_like(self, other: "Send") -> bool:
        return (self.weighing, self.value.origin) == (other.weighing, other.value.origin)


class Ending(NamedTuple):
    """A path has come to the end of the turn, in a block that still lacks its last statement."""

    block: ir.Block
    send: Send | None  # None if it has given up, or has sent nothing
    sees_edge: bool  # whether another edge may take another path, or fail on this one
    choices: Choices

    def excludes(self, other: "Ending") -> bool:
        """Tells whether no vertex can have one edge take this path and another the other."""
        return any((test, not holds) in other.choices for test, holds in self.choices)


@dataclass(frozen=True)
class _Place:
    """A path is at this statement of the loop or of a helper."""

    blocks: Mapping[int, ir.Block]
    label: int
    position: int
    values: Mapping[str, Traced]  # of the variables that it has assigned there
    passed: frozenset[int] = frozenset()  # the blocks that it has left
    helper: CodeType | None = None
    caller: "_Place | None" = None  # at the call of the helper
    arguments: tuple[Traced, ...] = ()

    def after(self, value: Traced) -> "_Place":
        """Returns the next place, once the statement here has assigned this value."""
        target = self.blocks[self.label].body[self.position].target
        return replace(self, position=self.position + 1, values={**self.values, target.name: value})

    def at(self, label: int) -> "_Place":
        return replace(self, label=label, position=0, passed=self.passed | {self.label})


class _GiveUp(Exception):
    """A path can't be copied any further."""


class TurnCopy:
    """This adds the copy to `blocks`, from the label `first` on."""

    def __init__(self, body: Body, head: int, assigned: set[str], first: int) -> None:
        """Takes the label of the loop's `head`, and the variables that are `assigned` in the loop."""
        self._body, self._head, self._assigned, self._first = body, head, assigned, first
        self._statements_left = _MOST_STATEMENTS
        self.blocks: dict[int, ir.Block] = {}
        self.endings: list[Ending] = []
        self.weighings: list[ir.Assign] = []  # the statements that apply a weight, which cannot fail for floats

    def new_block(self, loc: ir.Loc) -> int:
        """Adds an empty block, and returns its label."""
        label = self._first + len(self.blocks)
        self.blocks[label] = ir.Block(self._body.scope, loc)
        return label

    def trace(self, start: int, values: Mapping[str, Traced]) -> int:
        """Copies the turn that begins at a label with these values, and returns the label of the copy."""
        return self._follow(_Place(self._body.ir.blocks, start, 0, values), None, sees_edge=False, choices=())

    def _follow(self, place: _Place, send: Send | None, sees_edge: bool, choices: Choices) -> int:
        """Copies all paths from a place into a new block and those after it, and returns the label of that."""
        label = self.new_block(place.blocks[place.label].loc)
        path = _Path(self, self.blocks[label].body, send, sees_edge)
        try:
            while place.helper or place.label != self._head:
                self._statements_left -= 1
                if place.label in place.passed or self._statements_left < 0:
                    raise _GiveUp
                statement = place.blocks[place.label].body[place.position]
                if isinstance(statement, ir.Branch):
                    test, targets = self.read(place, statement.cond), []
                    for target, holds in ((statement.truebr, True), (statement.falsebr, False)):
                        made = choices if test.origin is None else (*choices, (test.origin, holds))
                        targets.append(self._follow(place.at(target), path.send, path.sees_edge, made))
                    path.statements.append(ir.Branch(test.variable, *targets, statement.loc))
                    return label
                place = path.step(place, statement)
        except _GiveUp:
            path.send = None
        self.endings.append(Ending(self.blocks[label], path.send, path.sees_edge, choices))
        return label

    def read(self, place: _Place, variable: ir.Var) -> Traced:
        """Returns a variable's value. It gives up on one that is left from another turn."""
        if variable.name in place.values:
            return place.values[variable.name]
        if place.helper or variable.name in self._assigned:
            raise _GiveUp
        known = self._body.known.get(variable.name)
        view = known.cls if isinstance(known, ViewType) else None
        return Traced(variable, variable.name, constant=known if isinstance(known, Constant) else None, view=view)

    def emit(self, statements: list[ir.Stmt], value: ir.AbstractRHS) -> ir.Var:
        return self._body.emit(statements, value)


@dataclass
class _Path:
    """This copies the statements of one path up to its next branch."""

    turn: TurnCopy
    statements: list[ir.Stmt]
    send: Send | None
    sees_edge: bool

    def step(self, place: _Place, statement: ir.Stmt) -> _Place:
        """Copies a statement, and returns where the path goes on."""
        if isinstance(statement, ir.Jump):
            return place.at(statement.target)
        if isinstance(statement, ir.Return) and place.caller:
            return place.caller.after(self.turn.read(place, statement.value))
        if not isinstance(statement, ir.Assign):
            raise _GiveUp
        value, loc = statement.value, InlinedLoc(place.helper, statement.loc) if place.helper else statement.loc
        if isinstance(value, ir.Arg):
            return place.after(place.arguments[value.index])
        if isinstance(value, ir.Global | ir.FreeVar | ir.Const):
            return place.after(self._constant(value.value, loc))
        operands = {variable.name: self.turn.read(place, variable) for variable in variables_in(value)}
        if isinstance(value, ir.Var) or value.op == "cast":
            return place.after(*operands.values())
        if value.op == "getattr":
            return self._attribute(place, operands[value.value.name], value, loc)
        if value.op == "call":
            return self._call(place, value, operands, loc)
        if value.op not in _INERT_EXPRESSIONS:
            raise _GiveUp
        if value.op == "binop" and value.fn is operator.contains:
            self._require_inert(operands[value.lhs.name], "__contains__", loc)
        return place.after(self._weighed(value, operands, loc) or self._copy(value, operands, loc))

    def _constant(self, value: object, loc: ir.Loc) -> Traced:
        is_literal = value is None or type(value) in (bool, int, float, str)
        variable = self.turn.emit(self.statements, ir.Const(value, loc) if is_literal else global_value(value, loc))
        return Traced(variable, (type(value), repr(value) if is_literal else id(value)), constant=Constant(value))

    def _copy(self, value: ir.Expr, operands: Mapping[str, Traced], loc: ir.Loc) -> Traced:
        """Copies an expression that has no effect."""
        if any(operand.owner for operand in operands.values()):  # a method, which has no variable of its own
            raise _GiveUp
        origins = {name: operand.origin for name, operand in operands.items()}
        variables = {name: operand.variable for name, operand in operands.items()}
        copy = self.turn.emit(self.statements, ir.Expr(value.op, loc, **_with(variables, value._kws)))
        if None in origins.values():
            self.sees_edge = True
            return Traced(copy)
        return Traced(copy, (value.op, _with(origins, value._kws)))

    def _weighed(self, value: ir.Expr, operands: Mapping[str, Traced], loc: ir.Loc) -> Traced | None:
        """Copies the sum or the product of the edge's weight and a shared value. Returns None for any other."""
        if value.op == "binop" and value.fn in _WEIGHINGS:
            left, right = operands[value.lhs.name], operands[value.rhs.name]
            for shared, weight in ((left, right), (right, left)):
                if weight.is_weight and shared.origin is not None:
                    copy = self.turn.emit(self.statements, ir.Expr.binop(value.fn, left.variable, right.variable, loc))
                    self.turn.weighings.append(self.statements[-1])
                    return Traced(copy, weighed=(_WEIGHINGS[value.fn], shared))
        return None

    def _attribute(self, place: _Place, owner: Traced, value: ir.Expr, loc: ir.Loc) -> _Place:
        name = value.attr
        if owner.constant and isinstance(owner.constant.value, ModuleType) and hasattr(owner.constant.value, name):
            return place.after(self._constant(getattr(owner.constant.value, name), loc))
        found = inspect.getattr_static(owner.view, name, None) if owner.view else None
        if isinstance(found, FunctionType):
            return place.after(Traced(owner.variable, constant=Constant(found), owner=owner))
        if isinstance(found, staticmethod):
            return place.after(self._constant(found.__func__, loc))
        if isinstance(found, property) and isinstance(found.fget, FunctionType) and not is_core(found.fget.__module__):
            return self._enter(place, found.fget, [owner], {}, loc)
        if owner.view and owner.origin is None and name == "weight":
            weight = self.turn.emit(self.statements, ir.Expr.getattr(owner.variable, name, loc))
            return place.after(Traced(weight, is_weight=True))
        if not owner.view:
            self._require_inert(owner, name, loc)
        return place.after(self._copy(value, {value.value.name: owner}, loc))

    def _require_inert(self, owner: Traced, name: str, loc: ir.Loc) -> None:
        check, attribute = self._constant(require_inert, loc), self._constant(name, loc)
        self.turn.emit(self.statements, ir.Expr.call(check.variable, [owner.variable, attribute.variable], (), loc))

    def _call(self, place: _Place, call: ir.Expr, operands: Mapping[str, Traced], loc: ir.Loc) -> _Place:
        callee, given = operands[call.func.name], [operands[argument.name] for argument in call.args]
        if not callee.constant or call.vararg or call.varkwarg:
            raise _GiveUp
        function, owner = callee.constant.value, callee.owner
        if owner and owner.origin is None and function is getattr(owner.view, "send", None) and len(given) == 1:
            self._note_send(given[0], loc)
            return place.after(self._constant(None, loc))
        if not owner and _is_inert(function, call):
            return place.after(self._copy(call, operands, loc))
        is_users = isinstance(function, FunctionType) and not is_core(function.__module__)
        if not is_users or (not owner and is_installed(function.__code__.co_filename)):
            raise _GiveUp
        named = {name: operands[argument.name] for name, argument in call.kws}
        return self._enter(place, function, [owner, *given] if owner else given, named, loc)

    def _note_send(self, message: Traced, loc: ir.Loc) -> None:
        if self.send or (message.origin is None and not message.weighed):
            raise _GiveUp
        self.send = Send(*message.weighed, loc) if message.weighed else Send(SAME, message, loc)

    def _enter(
        self, place: _Place, helper: FunctionType, given: list[Traced], named: dict[str, Traced], loc: ir.Loc
    ) -> _Place:
        """Returns the first place of a helper that is called at `place`."""
        obstacles: list[Uncompilable] = []
        try:
            bound = signature_of(helper, follow_wrapped=False).bind(*given, **named)
            blocks = read_ir(helper, False, obstacles).blocks
        except (TypeError, Uncompilable):  # which compiling the loop itself will report
            raise _GiveUp from None
        if obstacles:
            raise _GiveUp
        bound.apply_defaults()
        values = bound.arguments.values()
        arguments = tuple(value if isinstance(value, Traced) else self._constant(value, loc) for value in values)
        return _Place(blocks, min(blocks), 0, {}, helper=helper.__code__, caller=place, arguments=arguments)


def _is_inert(function: object, call: ir.Expr) -> bool:
    """Tells whether a call changes nothing. It must not write to an `out`, nor use up an iterator."""
    if isinstance(function, type) and issubclass(function, tuple) and hasattr(function, "_fields"):
        return True
    if is_record_class(function) and is_generated(vars(function).get("__init__")):
        has_factory = any(field.default_factory is not MISSING for field in fields(function))  # type: ignore[arg-type]
        return not (has_factory or hasattr(function, "__post_init__"))
    if call.kws:
        return False
    if isinstance(function, np.ufunc):
        return len(call.args) == function.nin
    if function is min or function is max:
        return len(call.args) > 1
    is_maths = getattr(function, "__self__", None) is math and getattr(function, "__name__", "") not in _ITERATING
    return is_maths or any(function is inert for inert in _INERT_BUILT_INS)


def _with(replacements: Mapping[str, object], part: object) -> Any:
    """Returns the parts of an expression with something else for each variable."""
    if isinstance(part, ir.Var):
        return replacements[part.name]
    if isinstance(part, dict):
        return {name: _with(replacements, item) for name, item in part.items()}
    return type(part)(_with(replacements, item) for item in part) if isinstance(part, list | tuple) else part
