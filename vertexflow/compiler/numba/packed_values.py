"""Emits the code that packs a value into words and reads it back, in the format of compiler/packing.py."""

import enum
from collections.abc import Callable
from datetime import date, timedelta
from functools import partial
from types import NoneType

from llvmlite import ir as ll
from numba.core import cgutils, types
from numba.np.arrayobj import _empty_nd_impl, populate_array

from vertexflow.compiler.numba import hash_tables, texts
from vertexflow.compiler.numba.blocks import EntryBlock, ListBlock, count_address, new_record, record_members
from vertexflow.compiler.numba.compilation import compilation_of
from vertexflow.compiler.numba.either import for_each_alternative, is_undecided, members_of
from vertexflow.compiler.numba.native_types import BOOL, FLOAT, I64, INT, OPAQUE, TEXT, describe
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value, fail_if, temporary
from vertexflow.compiler.numba.scalars import is_float
from vertexflow.compiler.numba.shaped_types import class_of, option_for
from vertexflow.compiler.numba.value_types import NO_VALUE, FrozenList, NamedId, TableType, nested_types, parts_of
from vertexflow.compiler.packing import WORD_BYTES, fixed_width
from vertexflow.model.identity import Id
from vertexflow.model.shapes import NONE, Atom, Choice, Entries, Items, Members, Shape, Tensor

_IMMORTAL = 2**62  # a reference count that never falls to zero, even if threads lose some updates of it


class _Cursor:
    """Goes through the words at an address."""

    def __init__(self, context: Context, builder: Builder, address: Value | None) -> None:
        self.context, self.builder = context, builder
        self.words = None if address is None else builder.bitcast(address, I64.as_pointer())
        self._position = cgutils.alloca_once_value(builder, I64(0))

    @property
    def position(self) -> Value:
        return self.builder.load(self._position)

    def move_to(self, position: Value) -> None:
        self.builder.store(position, self._position)

    def advance(self, words: Value) -> Value:
        """Passes so many words, and returns the address of the first."""
        position = self.position
        self.move_to(self.builder.add(position, words))
        return None if self.words is None else self.builder.gep(self.words, [position])

    def words_for(self, size: Value) -> Value:
        """Returns the number of words that hold so many bytes."""
        return self.builder.udiv(self.builder.add(size, I64(WORD_BYTES - 1)), I64(WORD_BYTES))

    def call(self, function: object, *operands: tuple[Type, Value]) -> Value:
        """Emits a call of a function of ours."""
        rule = compilation_of(self.context).call(function, tuple(typ for typ, _ in operands))
        return rule.code(self.context, self.builder, [value for _, value in operands])

    def item_size(self, array: Type) -> Value:
        return I64(self.context.get_abi_sizeof(self.context.get_data_type(array.dtype)))


def packed_size(context: Context, builder: Builder, typ: Type, value: Value, shape: Shape, label: str) -> Value:
    """Returns the number of bytes that `pack` will store. It raises if that would."""
    counter = _Packer(context, builder, None, label)
    counter.pack(typ, value, shape)
    return builder.mul(counter.position, I64(WORD_BYTES))


def pack(context: Context, builder: Builder, address: Value, typ: Type, value: Value, shape: Shape, label: str) -> None:
    """Stores the words of a value whose type has passed `check_fit`. Errors call it `label`."""
    _Packer(context, builder, address, label).pack(typ, value, shape)


class _Packer(_Cursor):
    """Stores the words of values at an address. Without an address, it only counts them."""

    def __init__(self, context: Context, builder: Builder, address: Value | None, label: str) -> None:
        super().__init__(context, builder, address)
        self._label = label

    def pack(self, typ: Type, value: Value, shape: Shape) -> None:
        for_each_alternative(self.context, self.builder, typ, value, partial(self._pack_decided, shape=shape))

    def _pack_decided(self, typ: Type, value: Value, shape: Shape) -> None:
        option, start = option_for(typ, shape), self.position
        if option is None or (option in (Atom(int), Atom(Id)) and is_float(typ)):
            message = f"{self._label} takes {shape}, not {describe(typ)}"
            fail_if(self.context, self.builder, cgutils.true_bit, TypeError, message)
            return
        if isinstance(shape, Choice):
            self._word(I64(shape.options.index(option)))
        match option:
            case Atom(cls):
                self._atom(typ, value, cls)
            case Members(_, members):
                self._members(typ, value, members)
            case Items(_, item) if isinstance(typ, types.BaseTuple):
                self._word(I64(len(typ)))
                self._members(typ, value, (item,) * len(typ))
            case Items() | Entries():
                self._container(typ, value, option)
            case Tensor():
                self._array(typ, value)
        if isinstance(shape, Choice) and (width := fixed_width(shape)):
            for _ in range(width - 1 - (fixed_width(option) or 0)):
                self._word(I64(0))
            self.move_to(self.builder.add(start, I64(width)))

    def _word(self, word: Value) -> None:
        if address := self.advance(I64(1)):
            self.builder.store(word, address)

    def _bytes(self, size: Value, write: Callable[[Value], object]) -> None:
        """Has `write(address)` store so many bytes, and pads them."""
        builder, count = self.builder, self.words_for(size)
        if address := self.advance(count):
            with builder.if_then(cgutils.is_true(builder, count)):
                builder.store(I64(0), builder.gep(address, [builder.sub(count, I64(1))]))
            write(address)

    def _atom(self, typ: Type, value: Value, cls: type) -> None:
        context, builder = self.context, self.builder
        if cls is str:
            text = context.copy_as(builder, value, typ, TEXT)
            with temporary(context, builder, TEXT, text):
                self._word(size := self.call(texts.utf8_size, (TEXT, text)))
                self._bytes(
                    size, lambda to: self.call(texts.write_utf8, (TEXT, text), (INT, builder.ptrtoint(to, I64)))
                )
        elif cls is float:
            self._word(builder.bitcast(context.cast(builder, value, typ, FLOAT), I64))
        elif isinstance(typ, NamedId):
            self._word(context.cast(builder, value, typ, OPAQUE))
        elif cls in (bool, int, Id) and typ != OPAQUE:
            self._word(context.cast(builder, value, typ, INT))
        elif cls is not NoneType:
            self._word(value)

    def _members(self, typ: Type, value: Value, shapes: tuple[Shape, ...]) -> None:
        for member in zip(parts_of(typ), record_members(self.context, self.builder, typ, value), shapes, strict=True):
            self.pack(*member)

    def _container(self, typ: Type, value: Value, shape: Items | Entries) -> None:
        context, builder = self.context, self.builder
        shapes = (shape.item,) if isinstance(shape, Items) else (shape.key, shape.value)
        is_table = isinstance(typ, TableType)
        block = (EntryBlock if is_table else ListBlock)(context, builder, getattr(typ, "thawed", typ), value)
        self._word(count := block.count if is_table else block.size)
        width = fixed_width(Members(tuple, shapes))
        if self.words is None and width is not None and not any(map(is_undecided, nested_types(typ))):
            self.advance(builder.mul(count, I64(width)))
            return
        with block.each_entry() if is_table else block.each() as found:
            for part in zip(parts_of(typ), found if is_table else [found], shapes, strict=False):
                self.pack(*part)

    def _array(self, typ: Type, value: Value) -> None:
        context, builder = self.context, self.builder
        array = context.make_array(typ)(context, builder, value)
        lengths, item_size = cgutils.unpack_tuple(builder, array.shape), self.item_size(typ)
        for length in lengths:
            self._word(length)

        def write(address: Value) -> None:
            items = builder.bitcast(address, array.data.type)
            if typ.layout == "C":
                cgutils.raw_memcpy(builder, items, array.data, array.nitems, item_size)
                return
            written = cgutils.alloca_once_value(builder, I64(0))
            with cgutils.loop_nest(builder, lengths, I64) as index:
                item = builder.load(cgutils.get_item_pointer(context, builder, typ, array, index))
                builder.store(item, builder.gep(items, [position := builder.load(written)]))
                builder.store(builder.add(position, I64(1)), written)

        self._bytes(builder.mul(array.nitems, item_size), write)


class Unpacker(_Cursor):
    """Reads values, as new references.

    If it `may_share` the words, text and read-only arrays point into them. What it makes `immortal` is never freed, and
    can be read by several threads.
    """

    def __init__(
        self, context: Context, builder: Builder, address: Value, may_share: bool = False, immortal: bool = False
    ) -> None:
        super().__init__(context, builder, address)
        self._may_share, self._immortal = may_share, immortal

    def unpack(self, typ: Type, shape: Shape) -> Value:
        """Returns the next value, as the type that `type_of_shape` has given."""
        context, builder = self.context, self.builder
        match shape:
            case Atom(cls):
                value = self._atom(typ, cls)
            case Members(_, members):
                value = new_record(context, builder, typ, list(map(self.unpack, parts_of(typ), members)))
            case Items(_, item) if isinstance(typ, types.List | FrozenList):
                value = self._list(typ, item)
            case Items() | Entries():
                value = self._table(typ, shape)
            case Tensor():
                value = self._array(typ)
            case Choice():
                return self._choice(typ, shape)
        if self._immortal and not isinstance(shape, Members):
            for _, owner in context.nrt.get_meminfos(builder, typ, value):
                with builder.if_then(cgutils.is_not_null(builder, owner)):
                    builder.store(I64(_IMMORTAL), count_address(builder, owner))
        return value

    def _word(self) -> Value:
        return self.builder.load(self.advance(I64(1)))

    def _atom(self, typ: Type, cls: type) -> Value:
        context, builder = self.context, self.builder
        if cls is NoneType:
            return context.get_dummy_value()
        word = self._word()
        if cls is str:
            address = builder.ptrtoint(self.advance(self.words_for(word)), I64)
            return self.call(texts.read_utf8, (INT, address), (INT, word), (BOOL, cgutils.bool_t(self._may_share)))
        if cls is Id or issubclass(cls, enum.Enum | date | timedelta):
            return word
        if cls is float:
            return context.cast(builder, builder.bitcast(word, ll.DoubleType()), FLOAT, typ)
        if cls is bool:
            return context.cast(builder, cgutils.is_true(builder, word), BOOL, typ)
        return context.cast(builder, word, INT, typ)

    def _list(self, typ: Type, item: Shape) -> Value:
        count = self._word()
        block = ListBlock.empty(self.context, self.builder, getattr(typ, "thawed", typ), count)
        with cgutils.for_range(self.builder, count):
            block.adopt(self.unpack(block.dtype, item))
        return block.value

    def _table(self, typ: TableType, shape: Items | Entries) -> Value:
        count = self._word()
        block = EntryBlock.empty(self.context, self.builder, typ, count)
        with cgutils.for_range(self.builder, count):
            if isinstance(shape, Items):
                block.adopt_entry(self.unpack(typ.keys, shape.item), self.context.get_constant_null(NO_VALUE))
            else:
                block.adopt_entry(self.unpack(typ.keys, shape.key), self.unpack(typ.values, shape.value))
        if self._immortal:
            self.call(hash_tables.make_chains, (typ, block.value))
        return block.value

    def _array(self, typ: Type) -> Value:
        context, builder = self.context, self.builder
        lengths, strides = [self._word() for _ in range(typ.ndim)], [self.item_size(typ)]
        for length in reversed(lengths):
            strides.insert(0, builder.mul(strides[0], length))
        size = strides.pop(0)
        items = self.advance(self.words_for(size))
        if self._may_share and not typ.mutable:
            array = context.make_array(typ)(context, builder)
            populate_array(array, builder.bitcast(items, array.data.type), lengths, strides, strides[-1], None)
        else:
            array = _empty_nd_impl(context, builder, typ, lengths)
            cgutils.raw_memcpy(builder, array.data, items, size, 1)
        return array._getvalue()

    def _choice(self, typ: Type, shape: Choice) -> Value:
        context, builder = self.context, self.builder
        start, chosen = self.position, self._word()
        result = cgutils.alloca_once_value(builder, context.get_constant_null(typ))  # which stands for None
        present = typ.type if isinstance(typ, types.Optional) else typ
        for position, option in enumerate(shape.options):
            if option != NONE:
                cls = getattr(option, "cls", None)
                member = next((each for each in members_of(present) if class_of(each) is cls), present)
                with builder.if_then(builder.icmp_signed("==", chosen, I64(position))):
                    builder.store(context.cast(builder, self.unpack(member, option), member, typ), result)
        if width := fixed_width(shape):
            self.move_to(builder.add(start, I64(width)))
        return builder.load(result)
