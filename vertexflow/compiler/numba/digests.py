"""Hashes the keys of dicts, sets and keyed aggregators. Equal keys get one hash, even 1 and 1.0, in every process."""

from llvmlite import ir as ll
from numba.core import cgutils, types

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import texts
from vertexflow.compiler.numba.blocks import EntryBlock, ListBlock, record_members
from vertexflow.compiler.numba.compilation import compilation_of
from vertexflow.compiler.numba.either import alternatives_of, for_each_alternative
from vertexflow.compiler.numba.native_types import FLOAT, I64, INT, OPAQUE, TEXT, describe
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value
from vertexflow.compiler.numba.scalars import is_float, is_number
from vertexflow.compiler.numba.value_types import (
    WIDE,
    EnumType,
    FrozenList,
    NamedId,
    RecordType,
    TimeType,
    Unknown,
    is_table,
    parts_of,
)
from vertexflow.model.shapes import compared_names, is_generated

_GOLDEN_MULTIPLIER = -0x61C8864680B583EB  # 2**64 over the golden ratio, as a signed word, which spreads near keys apart
_TEXT_MULTIPLIER = 1_000_003  # a prime, by which a text's hash is multiplied before each character is added


def is_key(typ: Type) -> bool:
    """Tells whether such a value can be a key of a dict or a member of a set."""
    return all(map(_is_decided_key, alternatives_of(types.unliteral(typ))))


def _is_decided_key(typ: Type) -> bool:
    if isinstance(typ, RecordType):
        is_by_members = is_generated(typ.cls.__hash__) and is_generated(typ.cls.__eq__) and not typ.is_boxed
        return is_by_members and all(is_key(typ.parts[position]) for position in _hashed_positions(typ))
    if (
        isinstance(typ, types.BaseTuple)
        or is_table(typ, frozenset)
        or (isinstance(typ, FrozenList) and typ.cls is tuple)
    ):
        return all(map(is_key, parts_of(typ)))
    is_word = isinstance(typ, TimeType | EnumType | NamedId | Unknown)
    return is_word or is_number(typ) or typ in (OPAQUE, TEXT, WIDE, types.none)


def _hashed_positions(typ: RecordType) -> list[int]:
    return [typ.names.index(name) for name in compared_names(typ.cls)]


def digest_rule(typ: Type) -> Rule:
    """Makes a rule that returns a hash of its operand, which is not negative."""
    if not is_key(typ):
        raise Uncompilable(f"a key of type {describe(typ)} does not compile: use a tuple or a frozen dataclass")

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        return builder.and_(_Hasher(context, builder).add(typ, values[0]).digest, I64(2**63 - 1))

    return Rule(INT, code)


class _Hasher:
    """Emits code that mixes values into one hash."""

    def __init__(self, context: Context, builder: Builder) -> None:
        self._context, self._builder = context, builder
        self._state = cgutils.alloca_once_value(builder, I64(0))

    @property
    def digest(self) -> Value:
        return self._builder.load(self._state)

    def add(self, typ: Type, value: Value) -> "_Hasher":
        for_each_alternative(self._context, self._builder, typ, value, self._add_decided)
        return self

    def _add_decided(self, typ: Type, value: Value) -> None:
        context, builder = self._context, self._builder
        if isinstance(typ, types.BaseTuple | RecordType):
            members, parts = record_members(context, builder, typ, value), parts_of(typ)
            for position in _hashed_positions(typ) if isinstance(typ, RecordType) else range(len(typ)):
                self.add(parts[position], members[position])
        elif isinstance(typ, FrozenList):
            with ListBlock(context, builder, typ.thawed, value).each() as item:
                self.add(typ.item, item)
        elif is_table(typ, frozenset):
            total = cgutils.alloca_once_value(builder, I64(0))  # a sum, as the order does not count
            with EntryBlock(context, builder, typ, value).each_entry() as (member, _):
                digest = _Hasher(context, builder).add(typ.keys, member).digest
                builder.store(builder.add(builder.load(total), digest), total)
            self._mix(builder.load(total))
        elif not isinstance(typ, types.NoneType | Unknown):
            self._mix(self._word(typ, value))

    def _word(self, typ: Type, value: Value) -> Value:
        """Returns the word that is hashed for a single value. A whole float has the word of the equal int."""
        context, builder = self._context, self._builder
        if types.unliteral(typ) == TEXT:
            text = context.cast(builder, value, typ, TEXT)
            return compilation_of(context).call(_word_of_text, (TEXT,)).code(context, builder, [text])
        if is_float(typ):
            number = context.cast(builder, value, typ, FLOAT)
            saturated = ll.FunctionType(I64, [number.type])
            whole = builder.call(
                cgutils.get_or_insert_function(builder.module, saturated, "llvm.fptosi.sat.i64.f64"), [number]
            )
            is_whole = builder.fcmp_ordered("==", builder.sitofp(whole, number.type), number)
            return builder.select(is_whole, whole, builder.bitcast(number, I64))
        if is_number(typ):
            return context.cast(builder, value, typ, INT)
        return builder.trunc(value, I64) if typ == WIDE else value

    def _mix(self, word: Value) -> None:
        builder = self._builder
        word = builder.xor(word, builder.lshr(word, I64(32)))  # as a float may have only high bits
        state = builder.mul(builder.xor(self.digest, word), I64(_GOLDEN_MULTIPLIER))
        builder.store(builder.xor(state, builder.lshr(state, I64(32))), self._state)


@engine_code
def _word_of_text(text: str) -> int:
    word = 0
    for position in range(texts.length(text)):
        word = word * _TEXT_MULTIPLIER + texts.code_at(text, position)
    return word
