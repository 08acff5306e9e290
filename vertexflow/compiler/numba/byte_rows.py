"""Emits code for a byte row, which `NativeColumn` describes."""

from collections.abc import Callable

from numba.core import cgutils, types

from vertexflow.compiler import intrinsics
from vertexflow.compiler.frames import BYTE_ROW_WORDS
from vertexflow.compiler.numba.native_types import I64, INT
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting
from vertexflow.compiler.numba.value_types import OWNER
from vertexflow.compiler.packing import WORD_BYTES

# A row with one of these for its size holds a box with the unpacked value.
IN_USE = -1  # by the vertex at work
KEPT = -2  # from an earlier superstep

_INLINE_WORDS = BYTE_ROW_WORDS - 1
_INLINE_BYTES = WORD_BYTES * _INLINE_WORDS


class ByteRow:
    """Emits code for the row whose first word has the address `words`."""

    def __init__(self, context: Context, builder: Builder, words: Value) -> None:
        self._context, self._builder, self._words = context, builder, words
        self._content = builder.gep(words, [I64(1)])

    @property
    def size(self) -> Value:
        return self._builder.load(self._words)

    @size.setter
    def size(self, size: Value) -> None:
        self._builder.store(size, self._words)

    def has_size(self, comparison: str, size: int) -> Value:
        return self._builder.icmp_signed(comparison, self.size, I64(size))

    @property
    def block(self) -> Value:
        """Returns the address of the box, or of bytes that don't fit the row."""
        return self._builder.inttoptr(self._builder.load(self._content), cgutils.voidptr_t)

    @property
    def address(self) -> Value:
        """Returns the address of the bytes, whether they lie in the row or outside it."""
        inline = self._builder.bitcast(self._content, cgutils.voidptr_t)
        return self._builder.select(self.has_size(">", _INLINE_BYTES), self.block, inline)

    def release(self) -> None:
        """Frees what the row holds, and leaves its words as they are."""
        with self._builder.if_then(self.has_size(">", _INLINE_BYTES)):
            self._context.nrt.free(self._builder, self.block)
        with self._builder.if_then(self.has_size("<", 0)):
            self._context.nrt.decref(self._builder, OWNER, self.block)

    def hold(self, box: Value) -> None:
        """Takes over a reference to a box."""
        self.release()
        self._builder.store(self._builder.ptrtoint(box, I64), self._content)
        self.size = I64(IN_USE)

    def replace(self, size: Value, write: Callable[[Value], object]) -> None:
        """Gives the row new bytes, which `write(address)` stores. That may still read the old ones."""
        context, builder = self._context, self._builder
        scratch = cgutils.alloca_once(builder, I64, _INLINE_WORDS)
        target = cgutils.alloca_once_value(builder, builder.bitcast(scratch, cgutils.voidptr_t))
        with builder.if_then(builder.icmp_signed(">", size, I64(_INLINE_BYTES))):
            block = context.nrt.allocate(builder, size)
            cgutils.guard_memory_error(context, builder, block, "no room for a value")
            builder.store(block, target)
            builder.store(builder.ptrtoint(block, I64), scratch)
        write(builder.load(target))
        self.release()
        cgutils.raw_memcpy(builder, self._content, scratch, I64(_INLINE_WORDS), WORD_BYTES)
        self.size = size

    def assign(self, source: Value, size: Value) -> None:
        """Gives the row a copy of some bytes, which may be its own. It keeps its memory if their size is the same."""
        builder = self._builder
        with builder.if_else(builder.icmp_signed("==", self.size, size), likely=True) as (fits, differs):
            with fits:
                cgutils.raw_memmove(builder, self.address, source, size, 1)
            with differs:
                self.replace(size, lambda target: cgutils.raw_memcpy(builder, target, source, size, 1))


def rule_for(function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for one of the intrinsics on an array of byte rows, or None for any other function."""
    if not any(function is each for each in (intrinsics.read_row, intrinsics.write_row, intrinsics.clear_row)):
        return None

    def code(context: Context, builder: Builder, values: list[Value]) -> None:
        def item(array: int, index: Value) -> Value:
            return builder.gep(context.make_array(given[array])(context, builder, values[array]).data, [index])

        row = ByteRow(context, builder, item(0, builder.mul(values[1], I64(BYTE_ROW_WORDS))))
        if function is intrinsics.read_row:
            cgutils.raw_memcpy(builder, item(2, values[3]), row.address, row.size, 1)
        elif function is intrinsics.write_row:
            row.assign(item(2, values[3]), values[4])
        else:
            row.release()

    return converting(given, [typ if isinstance(typ, types.Array) else INT for typ in given], Rule(types.none, code))
