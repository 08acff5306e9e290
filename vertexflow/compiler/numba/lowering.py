"""Typed IR becomes LLVM IR: Numba's lowering, with our rules, and failures that know their line."""

import contextlib
import functools
from collections.abc import Iterator
from typing import Any

from llvmlite import ir as ll
from numba.core import ir, lowering, types

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import cells, polling, unwinding
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.inference import RuleSignature
from vertexflow.compiler.numba.native_types import I64, FrameType, MethodType, Routine
from vertexflow.compiler.numba.numbas import without_count
from vertexflow.compiler.numba.rewrites import Body
from vertexflow.compiler.numba.rules import Rule, failures

_OPERANDS = {
    "binop": ("lhs", "rhs"),
    "inplace_binop": ("lhs", "rhs"),
    "unary": ("value",),
    "getiter": ("value",),
    "getitem": ("value", "index"),
    "static_getitem": ("value", "index_var"),
}


def _is_plain(typ: Any, arrays: bool = True) -> bool:
    """Whether it is made only of numbers and arrays, and so cannot keep hold of another array."""
    if isinstance(typ, types.BaseTuple):
        return all(_is_plain(member, arrays) for member in typ)
    return arrays if isinstance(typ, types.Array) else isinstance(typ, types.Number | types.Boolean | types.NoneType)


class Lower(lowering.Lower):  # type: ignore[misc]
    unit: Compilation
    body: Body
    users: bool  # whether a failure in this function is reported at its line
    entry: bool
    _held: frozenset[str]  # the variables that may hold a reference before the current statement

    def extract_function_arguments(self) -> Any:
        """The caller keeps a kernel's arrays alive, so unless one can escape, they need no reference counts.

        Those are atomic, and would be paid at each slice and each call.
        """
        self.fnargs = super().extract_function_arguments()
        given = self.fndesc.argtypes
        if self.entry:
            self._given = self.fnargs
            self.fnargs = tuple(
                cells.local_copy(self.context, self.builder, typ, value) if isinstance(typ, FrameType) else value
                for typ, value in zip(given, self.fnargs, strict=True)
            )
        if self.entry and all(map(_is_plain, given)) and _is_plain(self.fndesc.restype, arrays=False):
            self.fnargs = tuple(map(functools.partial(without_count, self.context, self.builder), given, self.fnargs))
        return self.fnargs

    def _apply(self, rule: Rule, variables: list[Any], wanted: Any, first: Any = None) -> Any:
        values = [self.loadvar(variable.name) for variable in variables]
        result = rule.code(self.context, self.builder, values if first is None else [first, *values])
        if wanted is None:
            return None
        result = self.context.get_dummy_value() if result is None else result
        return self.context.cast(self.builder, result, rule.result, wanted)

    def lower_assign(self, typ: Any, statement: Any) -> Any:
        if isinstance(statement.value, ir.Global | ir.FreeVar | ir.Const):
            if isinstance(typ, Routine):
                return self.context.get_constant_null(typ)
            own = types.maybe_literal(statement.value.value) or self.unit.type_of(statement.value.value)
            if isinstance(statement.value, ir.Const) and own != typ and not isinstance(typ, types.BaseTuple):
                value = self.context.get_constant_generic(self.builder, own, statement.value.value)
                return self.context.cast(self.builder, value, own, typ)
        return super().lower_assign(typ, statement)

    def lower_expr(self, wanted: Any, expression: Any) -> Any:
        if expression.op == "getattr":
            rule = self.unit.attribute(self.typeof(expression.value.name), expression.attr)
            if rule:
                return self._apply(rule, [expression.value], wanted)
        if expression.op == "iternext" and self.typeof(expression.value.name) == types.range_iter64_type:
            return self._next_in_range(self.loadvar(expression.value.name), wanted)
        signature = self.fndesc.calltypes.get(expression)
        if not isinstance(signature, RuleSignature):
            return super().lower_expr(wanted, expression)
        if expression.op != "call":
            return self._apply(signature.rule, [getattr(expression, n) for n in _OPERANDS[expression.op]], wanted)
        function = self.typeof(expression.func.name)
        bound = isinstance(function, Routine) and function.bound is not None
        values = [self.builder.extract_value(self.loadvar(expression.func.name), 0)] if bound else []
        values += [self.loadvar(expression.func.name)] if isinstance(function, MethodType) else []
        values += [self.loadvar(variable.name) for variable in expression.args]
        if expression.vararg:
            spread = self.loadvar(expression.vararg.name)
            values += [self.builder.extract_value(spread, i) for i in range(len(self.typeof(expression.vararg.name)))]
        values += [self.loadvar(variable.name) for _, variable in expression.kws]
        return self._apply(Rule(signature.rule.result, lambda c, b, _: signature.rule.code(c, b, values)), [], wanted)

    def _next_in_range(self, iterator: Any, wanted: Any) -> Any:
        """Steps on even at the end. Numba's own step is conditional, which hides from LLVM that the loop counts."""
        builder, state = self.builder, self.context.make_helper(self.builder, types.range_iter64_type, iterator)
        pair = self.context.make_helper(builder, wanted)
        count, value = builder.load(state.count), builder.load(state.iter)
        builder.store(builder.sub(count, I64(1), flags=["nsw"]), state.count)
        builder.store(builder.add(value, state.step), state.iter)
        pair.first, pair.second = value, builder.icmp_signed(">", count, I64(0))
        return pair._getvalue()

    def lower_inst(self, statement: Any) -> None:
        try:
            self._lower_statement(statement)
        except Uncompilable as refusal:
            raise Uncompilable(refusal.reason, site=refusal.site or self.body.site(statement.loc)) from refusal

    def pre_block(self, block: Any) -> None:
        super().pre_block(block)
        label = self._labels[id(block)]
        self._held = self._held_at_start[label]
        if label in self._long_loops:
            with self._handling_failures(block.loc):
                polling.count_turn(self.context, self.builder)

    @functools.cached_property
    def _labels(self) -> dict[int, int]:
        return {id(block): label for label, block in self.blocks.items()}

    @functools.cached_property
    def _held_at_start(self) -> dict[int, frozenset[str]]:
        return unwinding.held_at_start(self.blocks, self._is_counted)

    def _is_counted(self, name: str) -> bool:
        return bool(self.context.data_model_manager[self.typeof(name)].contains_nrt_meminfo())

    @functools.cached_property
    def _long_loops(self) -> set[int]:
        if self.users:
            return set(polling.long_loops(self.blocks, self.typeof, self.unit.dialect))
        in_program = self.unit.dialect is Dialect.PROGRAM
        return set(polling.loops_over_arguments(self.blocks, self.fndesc.argtypes) if in_program else ())

    def _lower_statement(self, statement: Any) -> None:
        if isinstance(statement, ir.Return):
            super().lower_inst(statement)
            return
        signature = self.fndesc.calltypes.get(statement) if isinstance(statement, ir.Stmt) else None
        with self._handling_failures(statement.loc):
            if isinstance(signature, RuleSignature):
                index = getattr(statement, "index_var", None) or getattr(statement, "index", None)
                self._apply(signature.rule, [statement.target, *([index] if index else []), statement.value], None)
            else:
                super().lower_inst(statement)
        self._held = unwinding.held_after(statement, self._held, self._is_counted)

    @contextlib.contextmanager
    def _handling_failures(self, loc: Any) -> Iterator[None]:
        """Makes the code emitted meanwhile drop the function's references when it raises, and report its line."""
        with failures(self.builder) as blocks:
            yield
        for block in blocks:
            with self.builder.goto_block(block):
                for name in sorted(self._held):
                    self.decref(self.typeof(name), self.loadvar(name))
            if self.users or self.entry:
                self._mark_failure(block, loc)

    def _mark_failure(self, block: Any, loc: Any) -> None:
        """Numba returns status 1 for any exception. Each higher one stands for a site, at no cost till then."""
        status = block.instructions.pop().operands[0]
        block.terminator = None
        builder = ll.IRBuilder(block)
        if self.users:
            site = status.type(self.unit.status_for(self.body.site(loc)))
            status = builder.select(builder.icmp_signed("==", status, status.type(1)), site, status)
        if self.entry and self.fndesc.argtypes and isinstance(self.fndesc.argtypes[0], FrameType):
            builder.store(builder.sext(status, I64), self._given[0])
        builder.ret(status)
