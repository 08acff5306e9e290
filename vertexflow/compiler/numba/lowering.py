"""Turns typed IR into LLVM IR: it is Numba's lowering, with our rules, and with failures that know their line."""

import contextlib
import functools
from collections.abc import Iterator, Sequence

from llvmlite import ir as ll
from numba.core import codegen, funcdesc, ir, lowering, types

from vertexflow.compiler.dialects import Dialect
from vertexflow.compiler.failures import EXCEPTION_STATUS, Uncompilable
from vertexflow.compiler.numba import polling, unwinding
from vertexflow.compiler.numba.body import Body, is_expression
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.frame_access import LocalCopies
from vertexflow.compiler.numba.inference import RuleSignature
from vertexflow.compiler.numba.native_types import I64, FrameType, MethodType, Routine
from vertexflow.compiler.numba.numba_rules import without_count
from vertexflow.compiler.numba.rules import Context, Rule, Type, Value, failures, owned_as

_OPERANDS = {  # the attributes that hold the operands of each expression that can have a rule, other than a call
    "binop": ("lhs", "rhs"),
    "inplace_binop": ("lhs", "rhs"),
    "unary": ("value",),
    "getiter": ("value",),
    "getitem": ("value", "index"),
    "static_getitem": ("value", "index_var"),
}


def _is_plain(typ: Type, arrays: bool = True) -> bool:
    """Tells whether a value is made only of numbers and, if allowed, arrays, and so cannot keep another array."""
    if isinstance(typ, types.BaseTuple):
        return all(_is_plain(member, arrays) for member in typ)
    return arrays if isinstance(typ, types.Array) else isinstance(typ, types.Number | types.Boolean | types.NoneType)


class Lower(lowering.Lower):  # type: ignore[misc]
    """Emits the code of one function. Its public methods override Numba's.

    A failure in a function that `is_users` is reported at its line. The one that `is_entry` is called from Python.
    One that `is_apart` is never inlined.
    """

    def __init__(
        self,
        unit: Compilation,
        body: Body,
        context: Context,
        library: codegen.CodeLibrary,
        descriptor: funcdesc.FunctionDescriptor,
        *,
        is_users: bool,
        is_entry: bool,
        is_apart: bool,
    ) -> None:
        super().__init__(context, library, descriptor, body.ir, metadata={})
        self._unit, self._body = unit, body
        self._is_users, self._is_entry, self._is_apart = is_users, is_entry, is_apart
        self._held: frozenset[str] = frozenset()  # the variables that may hold a reference before this statement
        self._copies: LocalCopies | None = None  # of the entry's frames
        self._failure_word: Value | None = None  # its address in the first argument, if that is a frame from Python

    def lower_normal_function(self, fndesc: object) -> None:
        """Lets several functions raise errors with arguments of the same types, for which Numba repeats a helper."""
        super().lower_normal_function(fndesc)
        for function in self.module.functions:
            if function.name.startswith("__excinfo_unwrap_args"):
                function.linkage = "linkonce_odr"

    def extract_function_arguments(self) -> Sequence[Value]:
        """Returns the arguments. For the entry, frames are copied to the stack, and arrays may lose their counts.

        The caller keeps a kernel's arrays alive, so unless one can escape, they need no reference counts. Those are
        atomic, and would be paid at each slice and each call.
        """
        values: Sequence[Value] = super().extract_function_arguments()
        if not self._is_entry:
            return values
        given = self.fndesc.argtypes
        if given and isinstance(given[0], FrameType):
            self._failure_word = values[0]  # `FAILURE_WORD` is the first of the table
        copies = self._copies = LocalCopies(self.context, self.builder)
        values = tuple(
            copies.copy(typ, value, may_keep=position == 0 and typ.cls.has_private_counters)
            if isinstance(typ, FrameType)
            else value
            for position, (typ, value) in enumerate(zip(given, values, strict=True))
        )
        if all(map(_is_plain, given)) and _is_plain(self.fndesc.restype, arrays=False):
            values = tuple(without_count(self.context, self.builder, *each) for each in zip(given, values, strict=True))
        self.fnargs = values
        return values

    def pre_lower(self) -> None:
        super().pre_lower()
        if self._is_apart:
            self.function.attributes.add("noinline")

    def pre_block(self, block: ir.Block) -> None:
        """Starts a block. If it is the head of a loop that may run for long, counts the turn."""
        super().pre_block(block)
        label = self._labels[id(block)]
        self._held = self._held_at_start[label]
        if label in self._long_loops:
            with self._handling_failures(block.loc):
                polling.count_turn(self.context, self.builder)

    def lower_inst(self, statement: ir.Stmt) -> None:
        try:
            self._lower_statement(statement)
        except Uncompilable as refusal:
            raise refusal.at(self._body.site(statement.loc)) from refusal

    def lower_assign(self, wanted: Type, statement: ir.Assign) -> Value:
        """Returns the value to assign. A constant is made in its own type, and then cast to the variable's."""
        source = statement.value
        copied = source.value if is_expression(source, "cast") else source
        if isinstance(copied, ir.Var) and self.context.copies(self.typeof(copied.name), wanted):
            return self.context.copy_as(self.builder, self.loadvar(copied.name), self.typeof(copied.name), wanted)
        if is_expression(source, "build_tuple"):
            own = types.Tuple([self.typeof(item.name) for item in source.items])
            if self.context.copies(own, wanted):
                value = self.context.make_tuple(self.builder, own, self._load(source.items))
                return self.context.copy_as(self.builder, value, own, wanted)
        if isinstance(source, ir.Global | ir.FreeVar | ir.Const):
            if isinstance(wanted, Routine):
                return self.context.get_constant_null(wanted)
            own = types.maybe_literal(source.value) or self._unit.type_of(source.value)
            if isinstance(source, ir.Const) and own != wanted and not isinstance(wanted, types.BaseTuple):
                value = self.context.get_constant_generic(self.builder, own, source.value)
                return owned_as(self.context, self.builder, value, own, wanted)
        return super().lower_assign(wanted, statement)

    def lower_expr(self, wanted: Type, expression: ir.Expr) -> Value:
        """Returns the value of an expression, by our rule if inference found one."""
        if expression.op == "getattr":
            rule = self._unit.attribute(self.typeof(expression.value.name), expression.attr)
            if rule:
                return self._apply(rule, self._load([expression.value]), wanted)
        if expression.op == "iternext" and self.typeof(expression.value.name) == types.range_iter64_type:
            return self._next_in_range(self.loadvar(expression.value.name), wanted)
        signature = self.fndesc.calltypes.get(expression)
        if not isinstance(signature, RuleSignature):
            return super().lower_expr(wanted, expression)
        if expression.op == "call":
            values = self._load_arguments(expression)
        else:
            values = self._load([getattr(expression, name) for name in _OPERANDS[expression.op]])
        return self._apply(signature.rule, values, wanted)

    def _lower_statement(self, statement: ir.Stmt) -> None:
        if isinstance(statement, ir.Return):
            if self._copies:
                self._copies.store_back(self.builder)
            super().lower_inst(statement)
            return
        signature = self.fndesc.calltypes.get(statement) if isinstance(statement, ir.Stmt) else None
        with self._handling_failures(statement.loc):
            if isinstance(signature, RuleSignature):  # the statement sets an item or an attribute
                index = getattr(statement, "index_var", None) or getattr(statement, "index", None)
                operands = [statement.target, index, statement.value] if index else [statement.target, statement.value]
                signature.rule.code(self.context, self.builder, self._load(operands))
            else:
                super().lower_inst(statement)
        self._held = unwinding.held_after(statement, self._held, self._is_counted)

    def _load(self, variables: Sequence[ir.Var]) -> list[Value]:
        return [self.loadvar(variable.name) for variable in variables]

    def _load_arguments(self, call: ir.Expr) -> list[Value]:
        """Returns a call's operands as a rule takes them: a method's owner, the positional ones, then the keywords."""
        function, values = self.typeof(call.func.name), []
        if isinstance(function, Routine) and function.bound is not None:
            values.append(self.builder.extract_value(self.loadvar(call.func.name), 0))
        elif isinstance(function, MethodType):
            values.append(self.loadvar(call.func.name))
        values += self._load(call.args)
        if call.vararg:
            spread = self.loadvar(call.vararg.name)
            values += [self.builder.extract_value(spread, i) for i in range(len(self.typeof(call.vararg.name)))]
        return values + self._load([variable for _, variable in call.kws])

    def _apply(self, rule: Rule, values: list[Value], wanted: Type) -> Value:
        """Emits a rule's code, and returns its result as the type `wanted`."""
        result = rule.code(self.context, self.builder, values)
        result = self.context.get_dummy_value() if result is None else result
        return owned_as(self.context, self.builder, result, rule.result, wanted, rule.is_fresh)

    def _next_in_range(self, iterator: Value, wanted: Type) -> Value:
        """Emits a step of a range's iterator, which advances even past the end.

        Numba's own step is conditional, which hides from LLVM that the loop counts.
        """
        builder = self.builder
        state = self.context.make_helper(builder, types.range_iter64_type, iterator)
        pair = self.context.make_helper(builder, wanted)
        count, value = builder.load(state.count), builder.load(state.iter)
        builder.store(builder.sub(count, I64(1), flags=["nsw"]), state.count)
        builder.store(builder.add(value, state.step), state.iter)
        pair.first, pair.second = value, builder.icmp_signed(">", count, I64(0))
        return pair._getvalue()

    @functools.cached_property
    def _labels(self) -> dict[int, int]:
        """Maps the `id` of each block to its label."""
        return {id(block): label for label, block in self.blocks.items()}

    @functools.cached_property
    def _held_at_start(self) -> dict[int, frozenset[str]]:
        return unwinding.held_at_start(self.blocks, self._is_counted)

    def _is_counted(self, name: str) -> bool:
        """Tells whether a variable's values have a reference count."""
        return bool(self.context.data_model_manager[self.typeof(name)].contains_nrt_meminfo())

    @functools.cached_property
    def _long_loops(self) -> set[int]:
        """Holds the labels of the heads of the loops that must look for Ctrl-C."""
        if self._is_users:
            return set(polling.long_loops(self.blocks, self.typeof, self._unit.dialect))
        if self._unit.dialect is Dialect.PROGRAM:
            return set(polling.loops_over_arguments(self.blocks, self.fndesc.argtypes))
        return set()

    @contextlib.contextmanager
    def _handling_failures(self, loc: ir.Loc) -> Iterator[None]:
        """Makes the code emitted meanwhile drop the function's references when it raises, and report its line."""
        with failures(self.builder) as blocks:
            yield
        for block in blocks:
            for name in sorted(self._held):  # as a variable's first use would move the builder past the block's end
                self._alloca_var(name, self.typeof(name))
            with self.builder.goto_block(block):
                for name in sorted(self._held):
                    self.decref(self.typeof(name), self.loadvar(name))
            if self._is_users or self._is_entry:
                self._mark_failure(block, loc)

    def _mark_failure(self, block: ll.Block, loc: ir.Loc) -> None:
        """Makes a block that returns a failure return the status of its line, unless a callee has given it one.

        The entry also leaves the status in its first frame. None of this costs anything until the code fails.
        """
        status = block.instructions.pop().operands[0]
        block.terminator = None
        builder = ll.IRBuilder(block)
        if self._is_users:
            site = status.type(self._unit.status_for(self._body.site(loc)))
            status = builder.select(builder.icmp_signed("==", status, status.type(EXCEPTION_STATUS)), site, status)
        if self._copies:
            self._copies.store_back(builder)
        if self._failure_word is not None:
            builder.store(builder.sext(status, I64), self._failure_word)
        builder.ret(status)
