"""Compiles values whose type is known only at run time, as when a variable holds `math.inf` first and an int later.

An operation on such a value is compiled once for each type that it can have, and a switch picks one.
"""

from collections.abc import Callable, Iterable, Sequence

from llvmlite import ir as ll
from numba.core import cgutils, types, typing
from numba.core.imputils import lower_cast
from numba.core.pythonapi import box
from numba.core.typeconv import Conversion

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.native_types import FLOAT, INT, BoxContext, struct_model
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, owned_as
from vertexflow.compiler.numba.scalars import NumpyScalar, is_float, is_number, is_python_number, is_whole
from vertexflow.compiler.numba.value_types import WIDE, RecordType, WideType


class EitherType(types.Hashable):  # type: ignore[misc]
    """A value of this type is one of several numbers, of several arrays, or of several dataclasses.

    It holds the position of its present type in `members`, and then a value of each of the types in `storage`.
    """

    def __init__(self, members: tuple[Type, ...]) -> None:
        self.members = members
        self.storage = tuple(dict.fromkeys(map(_storage_for, members)))
        super().__init__(f"either({', '.join(map(str, members))})")

    def unify(self, context: typing.BaseContext, other: Type) -> Type | None:
        return either_of([self, other])

    def can_convert_to(self, context: typing.BaseContext, other: Type) -> Conversion | None:
        """Lets Numba's own functions in a kernel take an int or a float as a float."""
        return Conversion.unsafe if other == FLOAT and all(map(is_python_number, self.members)) else None

    def can_convert_from(self, context: typing.BaseContext, other: Type) -> Conversion | None:
        return Conversion.safe if either_of([self, other]) == self else None


def _storage_for(member: Type) -> Type:
    """Returns the type that a member is stored as. All ints share one word, and all floats another."""
    if is_whole(member):
        return INT
    return FLOAT if is_float(member) else member


struct_model(EitherType, lambda typ: [("which", types.uint8), *((f"s{i}", s) for i, s in enumerate(typ.storage))])


def members_of(typ: Type) -> tuple[Type, ...]:
    """Returns the types that a value of this type can turn out to have."""
    return typ.members if isinstance(typ, EitherType) else (types.unliteral(typ),)


def is_always_number(typ: Type) -> bool:
    """Tells whether every type that a value can turn out to have is a number."""
    return all(map(is_number, members_of(typ)))


def either_of(alternatives: Iterable[Type]) -> Type | None:
    """Returns a type that holds each of these unchanged, or None unless they are all numbers, arrays or records."""
    members = sorted({member for typ in alternatives for member in members_of(typ)}, key=str)
    are_alike = any(all(isinstance(member, cls) for member in members) for cls in (types.Array, RecordType))
    if not (are_alike or all(is_number(member) or member == WIDE for member in members)):
        return None
    return members[0] if len(members) == 1 else EitherType(tuple(members))


def is_undecided(typ: Type) -> bool:
    """Tells whether only the running code knows a value's type, or whether it is None."""
    return isinstance(typ, EitherType | types.Optional)


def _alternatives(typ: Type) -> tuple[Type, ...]:
    return (types.none, typ.type) if isinstance(typ, types.Optional) else typ.members


def alternatives_of(typ: Type) -> list[Type]:
    """Returns each type that a value can turn out to have, with that of None."""
    return [each for member in _alternatives(typ) for each in alternatives_of(member)] if is_undecided(typ) else [typ]


def for_each_alternative(
    context: Context, builder: Builder, typ: Type, value: Value, emit: Callable[[Type, Value], None]
) -> None:
    """Has `emit(type, value)` emit the code for each of the `alternatives_of` a value."""

    def case(member: Type, item: Value) -> Value:
        for_each_alternative(context, builder, member, item, emit)
        return cgutils.true_bit

    if is_undecided(typ):
        _switch(context, builder, typ, value, cgutils.bool_t, case)
    else:
        emit(typ, value)


def _switch(
    context: Context, builder: Builder, typ: Type, value: Value, result: ll.Type, case: Callable[[Type, Value], Value]
) -> Value:
    """Emits `case(type, value)` for each alternative, and returns the LLVM value of the one that was taken."""
    alternatives = _alternatives(typ)
    if isinstance(typ, types.Optional):
        optional = context.make_helper(builder, typ, value=value)
        which, data = builder.zext(optional.valid, cgutils.int8_t), optional.data
    else:
        which = builder.extract_value(value, 0)
    blocks = [builder.append_basic_block("case") for _ in alternatives]
    end, outcomes = builder.append_basic_block("cases_end"), []
    switch = builder.switch(which, blocks[-1])
    for position, (member, block) in enumerate(zip(alternatives, blocks, strict=True)):
        if block is not blocks[-1]:
            switch.add_case(position, block)
        builder.position_at_end(block)
        if isinstance(typ, types.Optional):
            item = data if position else context.get_dummy_value()
        else:
            stored = _storage_for(member)
            item = context.cast(builder, builder.extract_value(value, 1 + typ.storage.index(stored)), stored, member)
        outcomes.append((case(member, item), builder.block))
        builder.branch(end)
    builder.position_at_end(end)
    outcome = builder.phi(result)
    for incoming in outcomes:
        outcome.add_incoming(*incoming)
    return outcome


def dispatch(
    given: Sequence[Type],
    position: int,
    rule_for: Callable[[tuple[Type, ...]], Rule],
    unify: Callable[..., Type | None],
) -> Rule:
    """Makes a rule for operands of which the one at `position` is undecided, from a rule for each of its types."""
    typ = given[position]
    rules = {member: rule_for((*given[:position], member, *given[position + 1 :])) for member in _alternatives(typ)}
    working = [rule for rule in rules.values() if not rule.always_fails]
    results = [rule.result for rule in working]
    if not results:  # the code never returns, so any of the types will do
        results = [list(rules.values())[-1].result]
    result = unify(*results)
    if result is None:
        raise Uncompilable("this expression has values of different types: keep it to one")

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        def case(member: Type, item: Value) -> Value:
            rule = rules[member]
            outcome = rule.code(context, builder, [*values[:position], item, *values[position + 1 :]])
            if rule.always_fails or result == types.none:
                return context.get_constant_null(result)
            outcome = context.get_dummy_value() if outcome is None else outcome
            return owned_as(context, builder, outcome, rule.result, result, rule.is_fresh)

        return _switch(context, builder, typ, values[position], context.get_value_type(result), case)

    refined = [rule.refines for rule in working if rule.refines is not None]
    return Rule(result, code, always_fails=not working, refines=unify(*refined) if refined else None)


def _from_either(context: Context, builder: Builder, source: EitherType, target: Type, value: Value) -> Value:
    def case(member: Type, item: Value) -> Value:
        return context.cast(builder, item, member, target)

    return _switch(context, builder, source, value, context.get_value_type(target), case)


def _to_either(context: Context, builder: Builder, source: Type, target: EitherType, value: Value) -> Value:
    member = types.unliteral(source)
    if member not in target.members and is_whole(member):  # in a kernel, a bool beside an int has become an int
        member = INT
    if isinstance(member, RecordType):
        member = next(each for each in target.members if each.cls is member.cls)
    stored, packed = _storage_for(member), context.get_constant_null(target)
    packed = builder.insert_value(packed, context.get_constant(types.uint8, target.members.index(member)), 0)
    return builder.insert_value(packed, context.cast(builder, value, source, stored), 1 + target.storage.index(stored))


for _other in (types.Number, types.Boolean, NumpyScalar, types.Array, RecordType, WideType):
    lower_cast(EitherType, _other)(_from_either)
    lower_cast(_other, EitherType)(_to_either)
lower_cast(EitherType, EitherType)(_from_either)
lower_cast(types.IntegerLiteral, EitherType)(_to_either)
lower_cast(types.BooleanLiteral, EitherType)(_to_either)


def _box(typ: EitherType, value: Value, boxer: BoxContext) -> Value:
    return _switch(boxer.context, boxer.builder, typ, value, boxer.pyapi.pyobj, boxer.box)


box(EitherType)(_box)
