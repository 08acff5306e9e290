"""Emits code for the blocks of memory that hold a program's lists, the entries of its dicts, and its boxes."""

from collections.abc import Iterator
from contextlib import contextmanager

from llvmlite import ir as ll
from numba.core import cgutils, types
from numba.cpython.listobj import ListInstance, get_itemsize

from vertexflow.compiler.numba.native_types import I64
from vertexflow.compiler.numba.rules import Builder, Context, Type, Value

FIRST_CAPACITY = 4  # of an empty container, which most never outgrow
_DESTRUCTOR = ll.FunctionType(ll.VoidType(), [cgutils.voidptr_t, I64, cgutils.voidptr_t])


class ListBlock(ListInstance):  # type: ignore[misc]
    """This is Numba's list, which here doubles as it grows."""

    @classmethod
    def empty(
        cls, context: Context, builder: Builder, typ: Type, capacity: Value | int = FIRST_CAPACITY
    ) -> "ListBlock":
        block: ListBlock = cls.allocate(context, builder, typ, capacity)
        return block

    @property
    def capacity(self) -> Value:
        return self._payload.allocated

    def grow(self) -> None:
        """Doubles the capacity. The new items are not set."""
        context, builder = self._context, self._builder
        capacity = builder.add(builder.shl(self.capacity, I64(1)), I64(FIRST_CAPACITY))
        header = context.get_abi_sizeof(context.get_data_type(types.ListPayload(self._ty)))
        size = builder.add(builder.mul(capacity, I64(get_itemsize(context, self._ty))), I64(header))
        moved = context.nrt.meminfo_varsize_realloc_unchecked(builder, self.meminfo, size=size)
        cgutils.guard_memory_error(context, builder, moved, "no room for a longer container")
        self._payload.allocated = capacity

    def append(self, item: Value) -> None:
        """Adds an item, and takes a reference to it."""
        with cgutils.if_unlikely(self._builder, self._builder.icmp_signed("==", self.size, self.capacity)):
            self.grow()
        self.incref_value(item)
        self.adopt(item)

    def adopt(self, item: Value) -> None:
        """Adds an item for which there is room, and takes over the reference to it."""
        size: Value = self.size  # type: ignore[has-type]
        self.inititem(size, item, incref=False)
        self.size = self._builder.add(size, I64(1))

    @contextmanager
    def each(self) -> Iterator[Value]:
        """Emits a loop in which the block's body gets each item, as a borrowed reference."""
        with cgutils.for_range(self._builder, self.size) as loop:
            yield self.getitem(loop.index)


KEY, VALUE, FIRST, NEXT = range(4)  # the members of an entry
DEAD = -1  # as the `NEXT` of an entry whose key was removed


class EntryBlock(ListBlock):
    """These are the entries of a dict or a set, which hash_tables.py describes."""

    def __init__(self, context: Context, builder: Builder, typ: Type, value: Value) -> None:
        super().__init__(context, builder, getattr(typ, "entries", typ), value)

    @classmethod
    def empty(
        cls, context: Context, builder: Builder, typ: Type, capacity: Value | int = FIRST_CAPACITY
    ) -> "EntryBlock":
        room = builder.add(I64(capacity) if isinstance(capacity, int) else capacity, I64(1))
        block: EntryBlock = cls.allocate(context, builder, typ.entries, room)
        block.size = I64(1)  # the header, whose members are all zero
        return block

    def get(self, position: Value, member: int) -> Value:
        """Returns a member of an entry, as a borrowed reference."""
        return self._context.unpack_value(self._builder, self.dtype[member], self._address(position, member))

    def set(self, position: Value, member: int, value: Value) -> None:
        """Sets a member of an entry, without counting references."""
        self._context.pack_value(self._builder, self.dtype[member], value, self._address(position, member))

    def _address(self, position: Value, member: int) -> Value:
        return cgutils.gep_inbounds(self._builder, self._gep(position), 0, member)

    @property
    def count(self) -> Value:
        """Returns the number of keys, which leaves out the header and the dead entries."""
        builder = self._builder
        return builder.sub(builder.sub(self.size, I64(1)), builder.sext(self.get(I64(0), NEXT), I64))

    def is_live(self, position: Value) -> Value:
        following = self.get(position, NEXT)
        return self._builder.icmp_signed("!=", following, following.type(DEAD))

    def adopt_entry(self, key: Value, value: Value) -> None:
        """Adds an entry for which there is room, and takes over the references to its key and its value."""
        position = self.size
        self.set(position, KEY, key)
        self.set(position, VALUE, value)
        self.set(position, NEXT, cgutils.int32_t(0))
        self.size = self._builder.add(position, I64(1))

    @contextmanager
    def each_entry(self) -> Iterator[tuple[Value, Value]]:
        """Emits a loop in which the block's body gets each key and its value, as borrowed references."""
        builder = self._builder
        with cgutils.for_range(builder, self.size, start=I64(1)) as loop, builder.if_then(self.is_live(loop.index)):
            yield self.get(loop.index, KEY), self.get(loop.index, VALUE)


def new_box(context: Context, builder: Builder, typ: Type, value: Value) -> Value:
    """Returns a new block that holds one value, and takes over the reference to that."""
    size = context.get_abi_sizeof(context.get_data_type(typ))
    box = context.nrt.meminfo_alloc_dtor(builder, I64(size), _destructor(context, builder.module, typ))
    context.pack_value(builder, typ, value, box_address(context, builder, typ, box))
    return box


def box_address(context: Context, builder: Builder, typ: Type, box: Value) -> Value:
    """Returns the address of the value in a box."""
    return builder.bitcast(context.nrt.meminfo_data(builder, box), context.get_data_type(typ).as_pointer())


def box_content(context: Context, builder: Builder, typ: Type, box: Value) -> Value:
    """Returns the value in a box, as a borrowed reference."""
    return context.unpack_value(builder, typ, box_address(context, builder, typ, box))


def _destructor(context: Context, module: ll.Module, typ: Type) -> ll.Function:
    function = cgutils.get_or_insert_function(module, _DESTRUCTOR, f".dtor.box.{typ}")
    if function.is_declaration:
        function.linkage = "linkonce_odr"
        builder = ll.IRBuilder(function.append_basic_block())
        address = builder.bitcast(function.args[0], context.get_data_type(typ).as_pointer())
        context.nrt.decref(builder, typ, context.unpack_value(builder, typ, address))
        builder.ret_void()
    return function


def count_address(builder: Builder, owner: Value) -> Value:
    """Returns the address of a block's reference count, which is its first word."""
    return builder.bitcast(owner, I64.as_pointer())


def record_members(context: Context, builder: Builder, typ: Type, value: Value) -> list[Value]:
    """Returns the members of a tuple or a dataclass, as borrowed references."""
    if getattr(typ, "is_boxed", False):
        value = box_content(context, builder, typ.unboxed, builder.extract_value(value, 0))
    count = len(typ) if isinstance(typ, types.BaseTuple) else len(typ.parts)
    return [builder.extract_value(value, position) for position in range(count)]


def new_record(context: Context, builder: Builder, typ: Type, members: list[Value]) -> Value:
    """Returns a tuple or a dataclass that takes over the references to these members."""
    if getattr(typ, "is_boxed", False):
        members = [new_box(context, builder, typ.unboxed, new_record(context, builder, typ.unboxed, members))]
    return context.make_tuple(builder, typ, members)
