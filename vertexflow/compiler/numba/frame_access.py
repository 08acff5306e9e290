"""Emits the loads and stores of a frame's members, and of the items of its arrays."""

from typing import NamedTuple

from llvmlite import ir as ll

from vertexflow.compiler.numba.native_types import I64, INT, Constant, FrameType, Pointer
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value
from vertexflow.compiler.numba.scalars import widened


class Item(NamedTuple):
    """Emits code for one item of an array in a frame. The index is not checked."""

    context: Context
    builder: Builder
    typ: Pointer
    array: Value
    position: Value

    def address(self) -> Value:
        items = self.builder.bitcast(self.array, self.context.get_data_type(self.typ.item).as_pointer())
        return self.builder.gep(items, [self.position], inbounds=True)

    def load(self) -> Value:
        """Returns the item, widened to 64 bits unless it is a bool."""
        value = self.context.unpack_value(self.builder, self.typ.item, self.address())
        return self.context.cast(self.builder, value, self.typ.item, widened(self.typ.item))

    def store(self, value: Value, given: Type) -> None:
        """Stores a value of the type `given`, without checking that it fits."""
        value = self.context.cast(self.builder, value, given, self.typ.item)
        self.context.pack_value(self.builder, self.typ.item, value, self.address())


def member_address(builder: Builder, typ: FrameType, frame: Value, name: str) -> Value:
    """Returns the address of a member's word.

    `frame` may be one of the `LocalCopies`. What can change during a call is in the table that its last word names.
    """
    if typ.is_counter(name) or typ.grows:
        frame = _load_pointer(builder, builder.gep(frame, [I64(typ.address_word)], inbounds=True))
    return builder.gep(frame, [I64(typ.words[name])], inbounds=True)


def load_member(builder: Builder, typ: FrameType, frame: Value, name: str) -> Value:
    """Returns a member that is an int, or the address of one that is an array or a frame."""
    address = member_address(builder, typ, frame, name)
    return builder.load(address) if typ.members[name] == INT else _load_pointer(builder, address)


class LocalCopies:
    """Copies an entry's frames to the stack, and stores back what the copies have kept private.

    LLVM keeps only the words of a copy that are used, and knows that no store to an array changes them.
    """

    def __init__(self, context: Context, builder: Builder) -> None:
        self._context, self._builder = context, builder
        self._private: list[tuple[Value, Value]] = []  # the address of each on the stack, and its own

    def copy(self, typ: FrameType, frame: Value, may_keep: bool, is_cell: bool = False) -> Value:
        """Returns a copy of a frame and of the frames in it. If it `may_keep` any, it keeps their private members."""
        builder = self._builder
        table = self._new_table(typ)
        counters = self._keep_counters(typ, frame) if may_keep and typ.cls.has_private_counters else frame
        _store_pointer(builder, counters, builder.gep(table, [I64(typ.address_word)]))
        for name, member in typ.members.items():
            if typ.grows or typ.is_counter(name) or isinstance(member, Constant):
                continue
            word = load_member(builder, typ, frame, name)
            address = builder.gep(table, [I64(typ.words[name])])
            if isinstance(member, FrameType):
                word = self.copy(member, word, may_keep, is_cell or (may_keep and name in typ.cls.private_cells))
            elif isinstance(member, Pointer) and "single" in typ.members:  # as `NativeColumn` describes
                row = Item(self._context, builder, member, word, I64(0)).address()
                if is_cell or typ.members["single"] == Constant(True):
                    word = self._copy_item(row, builder.alloca(row.type.pointee), is_private=is_cell)
            if member == INT:
                builder.store(word, address)
            else:
                _store_pointer(builder, word, address)
        return table

    def store_back(self, builder: Builder) -> None:
        """Emits the stores of all that is private, before the entry returns or fails."""
        for kept, own in self._private:
            builder.store(builder.load(kept), own)

    def _new_table(self, typ: FrameType) -> Value:
        return self._builder.bitcast(self._builder.alloca(ll.ArrayType(I64, typ.address_word + 1)), I64.as_pointer())

    def _keep_counters(self, typ: FrameType, frame: Value) -> Value:
        """Returns a table on the stack that has the frame's counters."""
        builder, table = self._builder, self._new_table(typ)
        for name in filter(typ.is_counter, typ.members):
            own, kept = (builder.gep(words, [I64(typ.words[name])]) for words in (frame, table))
            self._copy_item(own, kept, is_private=True)
        return table

    def _copy_item(self, own: Value, kept: Value, is_private: bool) -> Value:
        self._builder.store(self._builder.load(own), kept)
        if is_private:
            self._private.append((kept, own))
        return kept


def _load_pointer(builder: Builder, address: Value) -> Value:
    return builder.load(builder.bitcast(address, I64.as_pointer().as_pointer()))


def _store_pointer(builder: Builder, pointer: Value, address: Value) -> None:
    builder.store(pointer, builder.bitcast(address, pointer.type.as_pointer()))
