"""Holds one function's untyped IR, with the means to read and edit it."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple, TypeGuard, cast

from numba.core import ir, ir_utils

from vertexflow.compiler.failures import Site, Uncompilable
from vertexflow.compiler.numba.consumers import Reduction
from vertexflow.compiler.numba.native_types import Constant
from vertexflow.compiler.numba.reading import read_ir
from vertexflow.compiler.numba.rules import Type


class Nested(NamedTuple):
    """This is a comprehension, a lambda or an inner function. Its first argument is a tuple of the variables it uses.

    With a `reduction`, it is a generator expression. If that has a step, its start is one more argument, the last.
    """

    code: CodeType
    outer: FunctionType  # whose globals it sees
    reduction: Reduction | None = None


@dataclass(frozen=True)
class Obstacle:
    """A call of this stands in the IR for what does not compile, so that the rest can still be judged."""

    reason: str


@dataclass(frozen=True)
class Display:
    """A call of this stands in the IR for making a container at one place of one function, as `[]` or `set()` does."""

    cls: type
    site: Hashable


class InlinedLoc(ir.Loc):  # type: ignore[misc]
    """This is the location of a statement that was copied from another function."""

    def __init__(self, code: CodeType, loc: ir.Loc) -> None:
        super().__init__(loc.filename, loc.line)
        self.code = code


def outermost(function: FunctionType | Nested) -> FunctionType:
    """Returns the function that a nested one is written in, and any other as it is."""
    return cast(FunctionType, function.outer) if isinstance(function, Nested) else function  # mypy sees a method


def global_value(value: object, loc: ir.Loc) -> ir.Global:
    """Returns an expression for any Python object."""
    return ir.Global("object", value, loc)  # Numba would report a name that is not a built-in as undefined


def is_temporary(variable: ir.Var) -> bool:
    """Tells whether a variable holds a part of an expression, and has no name in the source."""
    return bool(variable.name.startswith("$"))


def is_expression(value: object, op: str) -> TypeGuard[ir.Expr]:
    """Tells whether it is an expression with this operation, such as "call" or "getattr"."""
    return isinstance(value, ir.Expr) and value.op == op


def variables_in(node: ir.Inst | ir.AbstractRHS) -> list[ir.Var]:
    """Returns the variables that a statement mentions, or that the right side of an assignment reads."""
    if isinstance(node, ir.Var):
        return [node]
    return list(node.list_vars()) if isinstance(node, ir.Inst) else []


class Body:
    """A body is one function's IR, from when it is read until it is lowered."""

    def __init__(self, function: FunctionType | Nested) -> None:
        self.nested = function if isinstance(function, Nested) else None
        self.outer = outermost(function)
        if isinstance(function, Nested):
            cells = tuple(CellType(None) for _ in function.code.co_freevars)
            function = FunctionType(function.code, self.outer.__globals__, closure=cells)
        self.code = function.__code__
        self.obstacles: list[Uncompilable] = []  # that have been read past
        self.ir = read_ir(function, bool(self.nested and self.nested.reduction), self.obstacles)
        self.scope = next(iter(self.ir.blocks.values())).scope
        self.known: dict[str, Constant | Type] = {}  # the value or the type of some variables, before inference
        self.has_trials = False  # which `broadcasts` adds
        self._replaced: list[ir.Expr] = []

    def site(self, loc: ir.Loc) -> Site:
        """Returns the line of the source that a location in the IR stands for."""
        code = loc.code if isinstance(loc, InlinedLoc) else self.code
        return Site(code.co_filename, loc.line or code.co_firstlineno, code.co_name)

    def statements(self) -> Iterator[ir.Stmt]:
        return (statement for block in self.ir.blocks.values() for statement in block.body)

    def reindex(self) -> None:
        """Brings up to date the index of assignments, which `definition` and Numba's passes read."""
        self.ir._definitions = ir_utils.build_definitions(self.ir.blocks)

    def is_assigned_once(self, variable: ir.Var) -> bool:
        return len(self.ir._definitions[variable.name]) == 1

    def definition(self, variable: ir.Var, op: str | None = None) -> ir.AbstractRHS:
        """Returns what a variable is assigned, through any copies.

        Returns None if it has several assignments, or if an `op` is given and it is no such expression.
        """
        found = ir_utils.guard(ir_utils.get_definition, self.ir, variable)
        return found if op is None or is_expression(found, op) else None

    def constant(self, variable: ir.Var) -> Any:
        """Returns a variable's value if it is a global or a constant, and else None."""
        found = self.definition(variable)
        return found.value if isinstance(found, ir.Global | ir.FreeVar | ir.Const) else None

    def edit(self, change: Callable[["Body", ir.Stmt, list[ir.Stmt]], None]) -> None:
        """Calls `change(body, statement, before)` on each statement. It may edit that, and add others to `before`."""
        self.reindex()
        for block in self.ir.blocks.values():
            statements: list[ir.Stmt] = []
            for statement in block.body:
                change(self, statement, statements)
                statements.append(statement)
            block.body = statements

    def emit(self, statements: list[ir.Stmt], value: ir.AbstractRHS) -> ir.Var:
        """Appends an assignment of the value to a new variable, and returns that."""
        variable = self.scope.redefine("$vf", value.loc)
        statements.append(ir.Assign(value, variable, value.loc))
        return variable

    def call(self, statements: list[ir.Stmt], function: object, arguments: list[ir.Var], loc: ir.Loc) -> ir.Expr:
        """Appends a load of a Python function, and returns an expression that calls it."""
        return ir.Expr.call(self.emit(statements, global_value(function, loc)), arguments, (), loc)

    def refuse(self, statement: ir.Stmt, before: list[ir.Stmt], reason: str) -> None:
        """Has inference refuse a statement, and leave without a type whatever depends on it."""
        if not isinstance(statement, ir.Assign):
            raise Uncompilable(reason, site=self.site(statement.loc))
        statement.value = self.call(before, Obstacle(reason), [], statement.loc)

    def prepend(self, statement: ir.Stmt) -> None:
        """Makes a statement the function's first."""
        self.ir.blocks[min(self.ir.blocks)].prepend(statement)

    def add_argument(self, name: str, position: int) -> ir.Var:
        """Gives the function another argument at this position, and returns the variable that holds it."""
        for statement in self.statements():
            argument = statement.value if isinstance(statement, ir.Assign) else None
            if isinstance(argument, ir.Arg) and argument.index >= position:
                argument.index += 1
        names = self.ir.arg_names
        self.ir.arg_names = (*names[:position], name, *names[position:])
        self.ir.arg_count += 1
        loc = self.ir.loc
        variable = self.scope.redefine(name, loc)
        self.prepend(ir.Assign(ir.Arg(name, position, loc), variable, loc))
        return variable

    def branch_out(self, label: int, position: int, test: ir.Var, leaving: list[ir.Stmt]) -> None:
        """Splits a block before `position`. If `test` is true there, the statements `leaving` replace the rest."""
        block = self.ir.blocks[label]
        rest_label = max(self.ir.blocks) + 1
        exit_label = rest_label + 1
        for new_label, statements in ((rest_label, block.body[position:]), (exit_label, leaving)):
            self.ir.blocks[new_label] = ir.Block(self.scope, block.loc)
            self.ir.blocks[new_label].body = statements
        block.body = [*block.body[:position], ir.Branch(test, exit_label, rest_label, test.loc)]

    def mark_replaced(self, *expressions: ir.Expr) -> None:
        """Records that other statements now do the work of these, which constant folding will then remove."""
        self._replaced += expressions

    def is_replaced(self, value: object) -> bool:
        return any(value is replaced for replaced in self._replaced)
