"""Emits the loads and stores of a column of the kind `Packed`, and checks what is to be stored there."""

from numba.core import cgutils, types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba.blocks import EntryBlock, ListBlock, box_content, count_address, new_box
from vertexflow.compiler.numba.byte_rows import IN_USE, KEPT, ByteRow
from vertexflow.compiler.numba.compilation import Compilation, compilation_of
from vertexflow.compiler.numba.native_types import I64, Constant, FrameType, ViewType, describe
from vertexflow.compiler.numba.packed_values import Unpacker, pack, packed_size
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, cast_rule, keep, then
from vertexflow.compiler.numba.shaped_types import check_fit, type_of_shape
from vertexflow.compiler.numba.value_types import (
    TableType,
    can_change,
    has_identity,
    is_container,
    nested_types,
    parts_of,
)
from vertexflow.compiler.packing import fixed_width
from vertexflow.model import shapes
from vertexflow.model.shapes import Shape, is_mutable

_FEWEST_KEPT = 64  # items of a container that stays unpacked, so that a small change to a large one is quick


class PackedLayout:
    """This is what a compilation knows of such a column."""

    def __init__(self, unit: Compilation, column: FrameType) -> None:
        def flag(name: str) -> bool:
            return column.members.get(name) == Constant(True)

        self.shape: Shape = column.members["kind"].value.shape
        self.label: str = column.members["label"].value
        self.is_fixed = flag("is_fixed")
        # Such a field stays unpacked while its vertex runs, and is then one object to all who refer to it.
        self.is_state = flag("writable") and is_mutable(self.shape)
        self.may_share = flag("lends") and not self.is_state
        self.type = type_of_shape(unit, self.shape, flag("is_constant"), widens=not flag("is_constant"))
        # A container stays unpacked between supersteps only if no other can share its parts. It is then held as
        # `plain`, which is the same type in all loops.
        plain = type_of_shape(unit, self.shape, widens=False)
        is_flat = is_container(plain) and not any(map(is_mutable, shapes.parts_of(self.shape)))
        is_flat = is_flat and not any(_is_counted(unit, part) for part in parts_of(plain))
        self.kept_type = plain if self.is_state and flag("keeps_containers") and is_flat else None


def _is_counted(unit: Compilation, typ: Type) -> bool:
    return bool(unit.context.data_model_manager[typ].contains_nrt_meminfo())


class PackedRow:
    """Emits code for the row whose first word has the address `words`."""

    def __init__(self, context: Context, builder: Builder, column: FrameType, words: Value) -> None:
        self._context, self._builder, self._words = context, builder, words
        self._layout = PackedLayout(compilation_of(context), column)
        self._row = ByteRow(context, builder, words)

    def load(self) -> Value:
        """Returns a new reference to the value."""
        context, builder, layout, row = self._context, self._builder, self._layout, self._row
        if not layout.is_state:
            return self._unpacked()
        if layout.kept_type not in (None, layout.type):
            self.pack_if_kept()
        with builder.if_then(row.has_size(">=", 0)):
            row.hold(new_box(context, builder, layout.type, self._unpacked()))
        row.size = I64(IN_USE)
        return keep(context, builder, layout.type, box_content(context, builder, layout.type, row.block))

    def store(self, value: Value) -> None:
        context, builder, layout = self._context, self._builder, self._layout
        if layout.is_state:
            self._row.hold(new_box(context, builder, layout.type, keep(context, builder, layout.type, value)))
        elif layout.is_fixed:
            pack(context, builder, self._words, layout.type, value, layout.shape, layout.label)
        else:
            self._pack(layout.type, value)

    def settle(self) -> None:
        """Packs a value that the vertex has used, unless it is a large container that nothing else refers to."""
        context, builder, layout, row = self._context, self._builder, self._layout, self._row
        if not layout.is_state:
            return
        with builder.if_then(row.has_size("==", IN_USE)):
            value, stays = box_content(context, builder, layout.type, row.block), cgutils.false_bit
            if layout.kept_type == layout.type:
                is_table = isinstance(layout.type, TableType)
                block = (EntryBlock if is_table else ListBlock)(context, builder, layout.type, value)
                is_alone = builder.icmp_signed("==", builder.load(count_address(builder, block.meminfo)), I64(1))
                stays = builder.and_(is_alone, builder.icmp_signed(">=", block.size, I64(_FEWEST_KEPT)))
            with builder.if_else(stays) as (kept, packed):
                with kept:
                    row.size = I64(KEPT)
                with packed:
                    self._pack(layout.type, value)

    def pack_if_kept(self) -> None:
        """Packs the container that `settle` has left unpacked, if the row holds one."""
        if typ := self._layout.kept_type:
            with self._builder.if_then(self._row.has_size("==", KEPT)):
                self._pack(typ, box_content(self._context, self._builder, typ, self._row.block))

    def _unpacked(self) -> Value:
        layout = self._layout
        address = self._words if layout.is_fixed else self._row.address
        return Unpacker(self._context, self._builder, address, layout.may_share).unpack(layout.type, layout.shape)

    def _pack(self, typ: Type, value: Value) -> None:
        described = typ, value, self._layout.shape, self._layout.label
        size = packed_size(self._context, self._builder, *described)
        self._row.replace(size, lambda address: pack(self._context, self._builder, address, *described))


def check_rule(unit: Compilation, column: FrameType, given: Type) -> Rule:
    """Returns the rule that turns its one operand into the column's type."""
    if isinstance(given, ViewType) and (copy := getattr(given.cls, "_as_container", None)):
        contents = unit.call(copy, (given,))
        return then(contents, check_rule(unit, column, contents.result))
    layout = PackedLayout(unit, column)
    check_fit(unit, given, layout.shape, layout.label)
    unit.items.require_known(given)
    if unit.can_convert(given, layout.type):
        return cast_rule(given, layout.type)
    if layout.is_state and can_change(given):  # so a copy would not do
        present = given.type if isinstance(given, types.Optional) else given
        if unit.can_convert(present, layout.type):
            return cast_rule(given, layout.type)
        unit.items.note(given, layout.type)
        if any(map(has_identity, nested_types(given))):
            advice = "give its items the declared types"
            raise Uncompilable(f"{layout.label} is given {describe(given)} where it declares {layout.shape}: {advice}")

    def code(context: Context, builder: Builder, values: list[Value]) -> Value:
        described = given, values[0], layout.shape, layout.label
        if width := fixed_width(layout.shape):
            words = cgutils.alloca_once(builder, I64, width)
        else:
            words = context.nrt.allocate(builder, packed_size(context, builder, *described))
            cgutils.guard_memory_error(context, builder, words, "no room for a value")
        pack(context, builder, words, *described)
        value = Unpacker(context, builder, words).unpack(layout.type, layout.shape)
        if not width:
            context.nrt.free(builder, words)
        return value

    return Rule(layout.type, code)
