"""A rule says how one operation is compiled for operands of known types. These functions build and combine rules."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

from llvmlite import ir as ll
from numba.core import base, cgutils, types

Type: TypeAlias = types.Type
Value: TypeAlias = ll.Value
Context: TypeAlias = base.BaseContext
Builder: TypeAlias = ll.IRBuilder
Code: TypeAlias = Callable[[Context, Builder, list[Value]], Value]


class Method(NamedTuple):
    """Stands for a method where a function is expected. The owner is the first operand."""

    name: str


@dataclass(frozen=True)
class Attribute:
    """Stands for the reading of an attribute, such as `array.shape`."""

    name: str


class Rule(NamedTuple):
    """A rule gives the type of an operation's result, and a function that emits its LLVM IR."""

    result: Type
    code: Code  # borrows its operands, and returns a new reference
    always_fails: bool = False
    refines: Type | None = None  # the type that a container must have for this method of it to compile
    is_fresh: bool = False  # whether nothing else refers to the container that it returns, so a wider copy will do


def keep(context: Context, builder: Builder, typ: Type, value: Value) -> Value:
    """Turns a borrowed reference into a new one."""
    context.nrt.incref(builder, typ, value)
    return value


def identity(typ: Type, position: int = 0) -> Rule:
    """Makes a rule that returns one of its operands."""
    return Rule(typ, lambda context, builder, values: keep(context, builder, typ, values[position]))


def member_rule(typ: Type, position: int) -> Rule:
    """Makes a rule that returns one member, of this type, of a tuple or a view."""
    return Rule(typ, lambda c, builder, values: keep(c, builder, typ, builder.extract_value(values[0], position)))


def null_rule(typ: Type) -> Rule:
    """Makes a rule that ignores its operands and returns a value whose bits are all zero."""
    return Rule(typ, lambda context, builder, values: context.get_constant_null(typ))


def constant_rule(value: bool) -> Rule:
    """Makes a rule that ignores its operands and returns this bool."""
    return Rule(types.boolean, lambda context, builder, values: context.get_constant(types.boolean, value))


def fail_if(context: Context, builder: Builder, condition: Value, error: type, message: str) -> None:
    """Emits code that raises `error(message)` if the condition holds."""
    with cgutils.if_unlikely(builder, condition):
        context.call_conv.return_user_exc(builder, error, (message,))


def failing(result: Type, error: type, message: str) -> Rule:
    """Makes a rule that raises when it is reached, which is when the interpreter would."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        fail_if(context, builder, cgutils.true_bit, error, message)
        return context.get_constant_null(result)

    return Rule(result, code, always_fails=True)


def converting(given: Sequence[Type], wanted: Sequence[Type], rule: Rule) -> Rule:
    """Makes a rule for `wanted` operands take `given` ones."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        with contextlib.ExitStack() as temporaries:
            operands = []
            for value, source, target in zip(values, given, wanted, strict=True):
                if context.copies(source, target):
                    operands.append(context.copy_as(builder, value, source, target))
                    temporaries.enter_context(temporary(context, builder, target, operands[-1]))
                else:
                    operands.append(context.cast(builder, value, source, target))
            return rule.code(context, builder, operands)

    return rule._replace(code=code)


def cast_rule(given: Type, wanted: Type) -> Rule:
    """Makes a rule that returns its one operand as the type `wanted`."""
    return converting((given,), (wanted,), identity(wanted))


def owned_as(
    context: Context, builder: Builder, value: Value, given: Type, wanted: Type, is_fresh: bool = False
) -> Value:
    """Turns a reference into one of another type."""
    if not context.copies(given, wanted, is_fresh):
        return context.cast(builder, value, given, wanted)
    with temporary(context, builder, given, value):
        return context.copy_as(builder, value, given, wanted)


def returning(result: Type, rule: Rule) -> Rule:
    """Casts what a rule returns to another type."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return owned_as(context, builder, rule.code(context, builder, values), rule.result, result, rule.is_fresh)

    return rule._replace(result=result, code=code)


def taking(positions: Sequence[int], rule: Rule) -> Rule:
    """Gives a rule only the operands at these positions, in this order."""
    return rule._replace(
        code=lambda context, builder, values: rule.code(context, builder, [values[i] for i in positions])
    )


def then(first: Rule, second: Rule, keeping: Sequence[int] = ()) -> Rule:
    """Passes the result of one rule to another, followed by the operands at the positions `keeping`."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        between = first.code(context, builder, values)
        with temporary(context, builder, first.result, between):
            return second.code(context, builder, [between, *(values[position] for position in keeping)])

    return second._replace(code=code)


def discarding(rule: Rule) -> Rule:
    """Makes a rule return None."""
    return then(rule, Rule(types.none, lambda context, builder, values: context.get_dummy_value()))


def preparing(conversions: Sequence[Rule | None], rule: Rule) -> Rule:
    """Passes each operand through its conversion first, if it has one, and releases what those return afterwards."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        with contextlib.ExitStack() as temporaries:
            operands = []
            for conversion, value in zip(conversions, values, strict=True):
                if conversion:
                    value = conversion.code(context, builder, [value])
                    temporaries.enter_context(temporary(context, builder, conversion.result, value))
                operands.append(value)
            return rule.code(context, builder, operands)

    return rule._replace(code=code)


def feeding(inputs: Sequence[Rule], rule: Rule) -> Rule:
    """Gives a rule, as its operands, what each of some others makes of all the operands."""

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        with contextlib.ExitStack() as temporaries:
            operands = []
            for source in inputs:
                operands.append(source.code(context, builder, values))
                temporaries.enter_context(temporary(context, builder, source.result, operands[-1]))
            return rule.code(context, builder, operands)

    return rule._replace(code=code)


@contextlib.contextmanager
def failures(builder: Builder) -> Iterator[list[ll.Block]]:
    """Fills a list, on leaving, with the blocks through which the code emitted meanwhile returns an error."""
    found: list[ll.Block] = []
    blocks = builder.function.blocks
    current, known = builder.block, len(blocks)
    yield found
    found += [block for block in (current, *blocks[known:]) if isinstance(block.terminator, ll.Ret)]


@contextlib.contextmanager
def released_on_failure(context: Context, builder: Builder, typ: Type, value: Value) -> Iterator[None]:
    """Drops a reference wherever the code emitted meanwhile raises."""
    with failures(builder) as blocks:
        yield
    for block in blocks:
        with builder.goto_block(block):
            context.nrt.decref(builder, typ, value)


@contextlib.contextmanager
def temporary(context: Context, builder: Builder, typ: Type, value: Value) -> Iterator[None]:
    """Drops a reference after the code emitted meanwhile, whether that raises or not."""
    with released_on_failure(context, builder, typ, value):
        yield
    context.nrt.decref(builder, typ, value)
