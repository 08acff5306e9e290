"""Changes to a function's untyped IR that let everyday Python compile, and mean what it means in Python."""

import dis
import inspect
import operator
import types as pytypes
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from numba.core import ir, ir_utils
from numba.core.analysis import compute_cfg_from_blocks, compute_use_defs
from numba.core.unsafe import eh

from vertexflow.compiler import library
from vertexflow.compiler.failures import Interpolated, Site, Uncompilable
from vertexflow.compiler.numba.native_types import Constant, FrameType, ViewType
from vertexflow.compiler.numba.reading import read_ir

_KNOWN = "object"  # a name for the globals that we add: Numba would report any other as undefined


class Nested(NamedTuple):
    """A comprehension, lambda or inner function. Its first argument is a tuple of the variables it uses.

    With a `fold`, it is a generator expression whose items go into that fold as they come, so no generator
    object exists. The fold's start is then one more argument, the last.
    """

    code: pytypes.CodeType
    outer: Any  # the function whose globals it sees
    fold: library.Fold | None = None


def bind(function: Nested, captured: tuple[Any, ...]) -> Any:
    """Stands in the IR for making a closure."""


def check_assigned(assigned: bool, message: str) -> None:
    """Stands in the IR before a read of a variable that may have no value."""


class Body:
    """One function's IR, under repair."""

    def __init__(self, function: Any) -> None:
        self.nested = function if isinstance(function, Nested) else None
        self.outer = self.nested.outer if self.nested else function
        if self.nested:
            cells = tuple(pytypes.CellType(None) for _ in self.nested.code.co_freevars)
            function = pytypes.FunctionType(self.nested.code, self.outer.__globals__, closure=cells)
        self.code = function.__code__
        self.ir = read_ir(function, folded=bool(self.nested and self.nested.fold))
        self.scope = next(iter(self.ir.blocks.values())).scope
        self.known: dict[str, Any] = {}  # the Constant or the type of some variables, before inference
        self._spent: list[Any] = []  # expressions that others have replaced

    def site(self, loc: Any) -> Site:
        return Site(self.code.co_filename, loc.line or self.code.co_firstlineno, self.code.co_name)

    def rewrite(self, arguments: tuple[Any, ...], users: bool) -> None:
        if self.nested:
            self._take_captured()
        self._each(self._lift_closure)
        self._each(self._refuse_stray_closure)
        self._fold_constants(arguments)
        self._each(self._join_raised_text)
        self._each(self._spell_out_array)
        if self.nested and self.nested.fold:
            self._fold_yields(self.nested.fold)
        if users:
            self._check_assignments()
        self.reindex()

    def reindex(self) -> None:
        self.ir._definitions = ir_utils.build_definitions(self.ir.blocks)

    def _each(self, change: Callable[[Any, list[Any]], None]) -> None:
        """`change(statement, before)` edits the statement, and may add others to go before it."""
        self.reindex()
        for block in self.ir.blocks.values():
            body: list[Any] = []
            for statement in block.body:
                change(statement, body)
                body.append(statement)
            block.body = body

    def emit(self, body: list[Any], value: Any) -> Any:
        variable = self.scope.redefine("$vf", value.loc)
        body.append(ir.Assign(value, variable, value.loc))
        return variable

    def call(self, body: list[Any], function: Any, arguments: list[Any], loc: Any) -> Any:
        return ir.Expr.call(self.emit(body, ir.Global(_KNOWN, function, loc)), arguments, (), loc)

    def definition(self, variable: Any, op: str | None = None) -> Any:
        found = ir_utils.guard(ir_utils.get_definition, self.ir, variable)
        return found if op is None or (isinstance(found, ir.Expr) and found.op == op) else None

    def statements(self) -> Iterator[Any]:
        return (statement for block in self.ir.blocks.values() for statement in block.body)

    def _add_argument(self, name: str, position: int) -> Any:
        for statement in self.statements():
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Arg):
                statement.value.index += statement.value.index >= position
        names = self.ir.arg_names
        self.ir.arg_names = (*names[:position], name, *names[position:])
        self.ir.arg_count += 1
        variable, loc = self.scope.redefine(name, self.ir.loc), self.ir.loc
        self.ir.blocks[min(self.ir.blocks)].prepend(ir.Assign(ir.Arg(name, position, loc), variable, loc))
        return variable

    def _take_captured(self) -> None:
        for step in dis.get_instructions(self.code):
            if step.opname == "STORE_DEREF" and step.argval in self.code.co_freevars:
                raise Uncompilable(f"an inner function assigns {step.argval!r}: return the value instead")
        captured = self._add_argument("$captured", 0)
        for statement in self.statements():
            if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.FreeVar):
                statement.value = ir.Expr.static_getitem(captured, statement.value.index, None, statement.loc)

    def _close(self, made: Any, before: list[Any], fold: library.Fold | None = None) -> Any:
        """Binds an inner function to its variables where it is used, so that it sees their latest values."""
        if made.defaults:
            raise Uncompilable("an inner function's default values do not compile", site=self.site(made.loc))
        items = self.definition(made.closure).items if made.closure else []
        cells = self.code.co_cellvars
        named = zip(made.code.co_freevars, items, strict=True)
        variables = [self.scope.get(name) if name in cells else item for name, item in named]
        if made.code.co_name in made.code.co_freevars:
            raise Uncompilable("recursion does not compile: write a loop", site=self.site(made.loc))
        variables = [self._lifted(variable, before) for variable in variables]
        function = self.emit(before, ir.Global(_KNOWN, Nested(made.code, self.outer, fold), made.loc))
        captured = self.emit(before, ir.Expr.build_tuple(variables, made.loc))
        return self.emit(before, self.call(before, bind, [function, captured], made.loc))

    def constant(self, variable: Any) -> Any:
        """Returns a variable's value, if it is a global or a constant."""
        found = self.definition(variable)
        return found.value if isinstance(found, ir.Global | ir.FreeVar | ir.Const) else None

    def _lifted(self, variable: Any, before: list[Any]) -> Any:
        made = self.definition(variable, "make_function")
        return self._close(made, before) if made else variable

    def _generator(self, variable: Any) -> Any:
        """The call that makes a generator expression, if that is what the variable holds."""
        call = self.definition(variable, "call") if variable.name.startswith("$") else None
        made = call and self.definition(call.func, "make_function")
        return call if made and made.code.co_flags & inspect.CO_GENERATOR else None

    def _lift_closure(self, statement: Any, before: list[Any]) -> None:
        call = getattr(statement, "value", None)
        if not (isinstance(call, ir.Expr) and call.op == "call") or self._generator(statement.target):
            return

        method = self.definition(call.func, "getattr")
        if method and method.attr == "__setitem__":  # a dict comprehension, whose type only a store settles
            before.append(ir.SetItem(method.value, *call.args, call.loc))
            self._spent += [method, call]
            return
        generator = self._generator(call.args[0]) if call.args else None
        call.func, *call.args = (self._lifted(variable, before) for variable in (call.func, *call.args))
        call.kws = [(name, self._lifted(value, before)) for name, value in call.kws]
        if generator:
            consumer = self.constant(call.func)
            fold, finish = library.fold_for(consumer, len(call.args), dict(call.kws))
            function = self._close(self.definition(generator.func), before, fold)
            arguments = list(generator.args)
            if fold.seeded and len(call.args) > 1:
                arguments.append(call.args.pop())
            elif fold.step:
                arguments.append(self.emit(before, ir.Const(fold.start, call.loc)))
            folded = ir.Expr.call(function, arguments, (), call.loc)
            call.args[0] = self.emit(before, folded)
            if finish:
                call.func = self.emit(before, ir.Global(_KNOWN, finish, call.loc))
            self._spent.append(generator)

    def _refuse_stray_closure(self, statement: Any, before: list[Any]) -> None:
        """Only calls have been given their closures, so any other use would see none."""
        value = getattr(statement, "value", None)
        used = (
            value.list_vars()
            if isinstance(value, ir.Expr)
            else []
            if isinstance(statement, ir.Assign)
            else statement.list_vars()
        )
        captures = (
            isinstance(value, ir.Expr)
            and value.op == "build_tuple"
            and any(
                made.closure and self.definition(made.closure) is value
                for block in self.ir.blocks.values()
                for made in block.find_exprs("make_function")
            )
        )
        if not captures and not any(value is spent for spent in self._spent):
            for variable in used:
                if self.definition(variable, "make_function"):
                    reason = "an inner function or generator expression compiles only where it is called or passed"
                    raise Uncompilable(reason, site=self.site(statement.loc))

    def _fold_constants(self, arguments: tuple[Any, ...]) -> None:
        """Reads modules' attributes and frames' constants now, and drops the branches that they rule out."""
        self.reindex()
        known = self.known
        for statement in self.statements():
            if not isinstance(statement, ir.Assign):
                continue
            value, found = statement.value, None
            if isinstance(value, ir.Arg):
                found = arguments[value.index]
            elif isinstance(value, ir.Var):
                found = known.get(value.name)
            elif isinstance(value, ir.Global | ir.FreeVar):
                found = Constant(value.value)
                if value.value is eh.mark_try_block:
                    raise Uncompilable("`try` does not compile: test first", site=self.site(statement.loc))
            elif isinstance(value, ir.Const):
                found = Constant(value.value)
            elif isinstance(value, ir.Expr):
                found = self._evaluate(value, known)
                if isinstance(found, Constant):  # only the attributes of a type's limits are used
                    limits = isinstance(found.value, np.iinfo | np.finfo)
                    statement.value = ir.Global(_KNOWN, np if limits else found.value, value.loc)
            if isinstance(found, Constant) and isinstance(found.value, tuple) and type(found.value) is tuple:
                statement.value = ir.Const(found.value, statement.loc, use_literal_type=False)
            if found is not None and len(self.ir._definitions[statement.target.name]) == 1:
                known[statement.target.name] = found
        for block in self.ir.blocks.values():
            branch = block.terminator
            if isinstance(branch, ir.Branch) and isinstance(test := known.get(branch.cond.name), Constant):
                block.body[-1] = ir.Jump(branch.truebr if test.value else branch.falsebr, branch.loc)
        for label in compute_cfg_from_blocks(self.ir.blocks).dead_nodes():
            del self.ir.blocks[label]

    def _evaluate(self, expression: Any, known: dict[str, Any]) -> Any:
        if expression.op == "make_function" or any(expression is spent for spent in self._spent):
            return Constant(None)  # every use that compiles has been replaced
        if expression.op == "call":
            function, *arguments = (known.get(v.name) for v in (expression.func, *expression.args))
            if not all(isinstance(item, Constant) for item in (function, *arguments)) or expression.kws:
                return None
            values = [argument.value for argument in arguments]  # type: ignore[union-attr]
            callee = function.value  # type: ignore[union-attr]
            if len(values) == 1 and any(callee is folded for folded in (bool, float, np.uint64, np.iinfo, np.finfo)):
                try:
                    return Constant(callee(values[0]))
                except (TypeError, ValueError, OverflowError):
                    return None
        if expression.op == "getattr":
            owner = known.get(expression.value.name)
            if isinstance(owner, FrameType | ViewType):
                return owner.members.get(expression.attr)
            if isinstance(owner, Constant) and isinstance(owner.value, np.iinfo | np.finfo):
                return Constant(getattr(owner.value, expression.attr))
            if isinstance(owner, Constant) and isinstance(owner.value, pytypes.ModuleType):
                if not hasattr(owner.value, expression.attr):
                    reason = f"module {owner.value.__name__!r} has no attribute {expression.attr!r}"
                    raise Uncompilable(reason, site=self.site(expression.loc))
                return Constant(getattr(owner.value, expression.attr))
        return None

    def _join_raised_text(self, statement: Any, before: list[Any]) -> None:
        """Leaves the f-string of a `raise` to Python, which alone formats numbers as Python does."""
        call = isinstance(statement, ir.Raise) and statement.exception and self.definition(statement.exception, "call")
        if not call or len(call.args) != 1:
            return
        spent: list[Any] = []

        def pieces(variable: Any) -> list[Any]:
            made = self.definition(variable) if variable.name.startswith("$") else None
            if isinstance(made, ir.Expr) and made.op == "binop" and made.fn is operator.add:
                spent.append(made)
                return pieces(made.lhs) + pieces(made.rhs)
            if isinstance(made, ir.Expr) and made.op == "call" and self.constant(made.func) is str:
                spent.append(made)
                return [made.args[0]]
            return [variable]

        parts = pieces(call.args[0])
        if any(made.op == "call" for made in spent):
            cls = self.definition(call.func).value
            for other in self.statements():
                if isinstance(other, ir.Assign) and any(other.value is made for made in (call, *spent)):
                    other.value = ir.Const(None, other.loc)
            found = [self.definition(part) for part in parts]
            texts = [f.value if isinstance(f, ir.Const) else p for f, p in zip(found, parts, strict=True)]
            statement.__class__ = ir.DynamicRaise
            statement.__init__(Interpolated, (cls, *texts), statement.loc)

    def _spell_out_array(self, statement: Any, before: list[Any]) -> None:
        """`np.array([...])` gets tuples, which may mix ints and floats and need no memory of their own."""

        def spelt(variable: Any) -> Any:
            made = self.definition(variable, "build_list") if variable.name.startswith("$") else None
            if not made or not made.items:
                return self.emit(before, self.call(before, library.for_array, [variable], variable.loc))
            items = [spelt(item) for item in made.items]
            made.op, made.items = "build_tuple", []
            return self.emit(before, ir.Expr.build_tuple(items, variable.loc))

        call = getattr(statement, "value", None)
        if isinstance(call, ir.Expr) and call.op == "call" and call.args and self.constant(call.func) is np.array:
            made = self.definition(call.args[0], "build_list")
            appended = any(
                getattr(getattr(s, "value", None), "op", "") == "getattr" and self.definition(s.value.value) is made
                for s in self.statements()
            )
            if made and not appended:
                call.args[0] = spelt(call.args[0])

    def branch_out(self, label: int, position: int, test: Any, exit_body: list[Any]) -> int:
        """Splits a block before `position`, where a true `test` leaves through `exit_body`."""
        block, rest_label, exit_label = (self.ir.blocks[label], max(self.ir.blocks) + 1, max(self.ir.blocks) + 2)
        for new, body in ((rest_label, block.body[position:]), (exit_label, exit_body)):
            self.ir.blocks[new] = ir.Block(self.scope, block.loc)
            self.ir.blocks[new].body = body
        block.body = [*block.body[:position], ir.Branch(test, exit_label, rest_label, test.loc)]
        return int(rest_label)

    def _fold_yields(self, fold: library.Fold) -> None:
        loc = self.ir.loc
        if fold.step:
            total = self._add_argument("$total", self.ir.arg_count)
        else:
            total = self.scope.redefine("$total", loc)
            self.ir.blocks[min(self.ir.blocks)].prepend(ir.Assign(ir.Expr.build_list([], loc), total, loc))

        def leave(loc: Any) -> list[Any]:
            body: list[Any] = []
            body.append(ir.Return(self.emit(body, ir.Expr.cast(total, loc)), loc))
            return body

        for block in self.ir.blocks.values():
            if isinstance(block.terminator, ir.Return):
                block.body[-1:] = leave(block.terminator.loc)
        for label, block in list(self.ir.blocks.items()):
            for position, statement in enumerate(block.body):
                if isinstance(statement, ir.Assign) and isinstance(statement.value, ir.Yield):
                    item, loc = statement.value.value, statement.loc
                    body: list[Any] = []
                    statement.value = ir.Const(None, loc)
                    if fold.step:
                        body.append(ir.Assign(self.call(body, fold.step, [total, item], loc), total, loc))
                    else:
                        append = self.emit(body, ir.Expr.getattr(total, "append", loc))
                        self.emit(body, ir.Expr.call(append, [item], (), loc))
                    done = fold.done and self.emit(body, self.call(body, fold.done, [total], loc))
                    block.body[position:position] = body
                    if done:
                        self.branch_out(label, position + len(body), done, leave(loc))
                    return

    def _check_assignments(self) -> None:
        """Gives a flag to each variable that some path reads before it is assigned."""
        blocks = self.ir.blocks
        uses = compute_use_defs(blocks)
        live = {label: set(names) for label, names in uses.usemap.items()}  # Numba's omits what has no value
        size = -1
        while size != (size := sum(map(len, live.values()))):
            for label in sorted(blocks, reverse=True):
                for successor in blocks[label].terminator.get_targets():
                    live[label] |= live[successor] - uses.defmap[label]
        loc = self.ir.loc
        flags = {name: self.scope.redefine("$assigned", loc) for name in live[min(blocks)] if name[0] != "$"}

        def guard(statement: Any, before: list[Any]) -> None:
            assigns = isinstance(statement, ir.Assign)
            source = statement.value if assigns else statement
            read = [source] if isinstance(source, ir.Var) else getattr(source, "list_vars", list)()
            for variable in read:
                # Python 3.12 saves and restores a comprehension's variable, assigned or not.
                if variable.name in flags and not (source is variable and statement.target.name[0] == "$"):
                    text = f"the variable {variable.unversioned_name!r} has no value here"
                    arguments = [flags[variable.name], self.emit(before, ir.Const(text, statement.loc))]
                    self.emit(before, self.call(before, check_assigned, arguments, statement.loc))
            if assigns and statement.target.name in flags:
                before.append(ir.Assign(ir.Const(True, loc), flags[statement.target.name], loc))

        if flags:
            self._each(guard)
            for flag in flags.values():
                blocks[min(blocks)].prepend(ir.Assign(ir.Const(False, loc), flag, loc))
