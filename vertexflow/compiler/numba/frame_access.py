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

    `frame` may be a `local_copy`. What can change during a call is always taken from the frame's own table.
    """
    if typ.is_counter(name) or typ.grows:
        frame = _load_pointer(builder, builder.gep(frame, [I64(typ.address_word)], inbounds=True))
    return builder.gep(frame, [I64(typ.words[name])], inbounds=True)


def load_member(builder: Builder, typ: FrameType, frame: Value, name: str) -> Value:
    """Returns a member that is an int, or the address of one that is an array or a frame."""
    address = member_address(builder, typ, frame, name)
    return builder.load(address) if typ.members[name] == INT else _load_pointer(builder, address)


def local_copy(context: Context, builder: Builder, typ: FrameType, frame: Value) -> Value:
    """Copies a frame, and the frames in it, to the stack, and returns the copy.

    LLVM keeps only the words of a copy that are used, and knows that no store to an array changes them.
    """
    table = builder.bitcast(builder.alloca(ll.ArrayType(I64, typ.address_word + 1)), I64.as_pointer())
    _store_pointer(builder, frame, builder.gep(table, [I64(typ.address_word)]))
    has_one_fixed_row = typ.members.get("single") == Constant(True)  # as `NativeColumn` describes
    for name, member in typ.members.items():
        if typ.grows or typ.is_counter(name) or isinstance(member, Constant):
            continue
        word = load_member(builder, typ, frame, name)
        address = builder.gep(table, [I64(typ.words[name])])
        if isinstance(member, FrameType):
            word = local_copy(context, builder, member, word)
        elif isinstance(member, Pointer) and has_one_fixed_row:
            item = builder.load(Item(context, builder, member, word, I64(0)).address())
            word = builder.alloca(item.type)
            builder.store(item, word)
        if member == INT:
            builder.store(word, address)
        else:
            _store_pointer(builder, word, address)
    return table


def _load_pointer(builder: Builder, address: Value) -> Value:
    return builder.load(builder.bitcast(address, I64.as_pointer().as_pointer()))


def _store_pointer(builder: Builder, pointer: Value, address: Value) -> None:
    builder.store(pointer, builder.bitcast(address, pointer.type.as_pointer()))
