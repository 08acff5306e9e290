"""Reads and writes the characters of Numba's strings, and converts them to and from the UTF-8 that columns hold.

A string that is not marked as ASCII may still be so, and is then only slower.
"""

from llvmlite import ir as ll
from numba.core import cgutils, types

from vertexflow.compiler.dialects import engine_code, out_of_line
from vertexflow.compiler.numba.native_types import BOOL, I64, INT, TEXT
from vertexflow.compiler.numba.rules import Builder, Context, Rule, Type, Value, converting, keep

ASCII_STOP = 128  # the first code point that is not ASCII
_WIDEST = 4  # bytes of a character
_CONTINUATION = 0x80  # the mark of each later byte of a character in UTF-8, which holds six bits


# The compiler supplies these. None checks its positions.


def length(text: str) -> int:
    raise NotImplementedError


def is_ascii(text: str) -> bool:
    raise NotImplementedError


def code_at(text: str, position: int) -> int:
    raise NotImplementedError


def part(text: str, start: int, stop: int) -> str:
    """Returns `text[start:stop]`, which shares its characters."""
    raise NotImplementedError


def blank(count: int, ascii: bool) -> str:
    """Returns a new string of so many characters, which are yet to be set."""
    raise NotImplementedError


def set_code(text: str, position: int, code: int) -> None:
    """Sets a character of a `blank` string."""


def ascii_at(address: int, size: int) -> str:
    """Returns the string that these bytes are, without a copy."""
    raise NotImplementedError


def address_of(text: str) -> int:
    """Returns the address of a string's characters."""
    raise NotImplementedError


def byte_at(address: int) -> int:
    raise NotImplementedError


def set_byte(address: int, value: int) -> None:
    """Stores the lowest byte of a value."""


def copy_bytes(target: int, source: int, size: int) -> None:
    """Copies bytes from one address to another."""


@engine_code
def paste(target: str, position: int, text: str) -> int:
    """Copies a text into a `blank` string, and returns the position after it."""
    if is_ascii(target):
        copy_bytes(address_of(target) + position, address_of(text), length(text))
    else:
        for index in range(length(text)):
            set_code(target, position + index, code_at(text, index))
    return position + length(text)


@engine_code
def _later_bytes(code: int) -> int:
    """Returns how many bytes follow the first of a character in UTF-8."""
    return (code >= 0x80) + (code >= 0x800) + (code >= 0x10000)


@out_of_line
@engine_code
def utf8_size(text: str) -> int:
    """Returns the number of bytes that a text takes in UTF-8."""
    size = length(text)
    if not is_ascii(text):
        for position in range(length(text)):
            size += _later_bytes(code_at(text, position))
    return size


@out_of_line
@engine_code
def write_utf8(text: str, address: int) -> None:
    """Stores a text's UTF-8 at an address that has room for `utf8_size(text)` bytes."""
    if is_ascii(text):
        copy_bytes(address, address_of(text), length(text))
        return
    for position in range(length(text)):
        code = code_at(text, position)
        later = _later_bytes(code)
        # Unless it is ASCII, the first byte starts with a 1 bit for each of the character's bytes.
        set_byte(address, (0xFF80 >> later if later else 0) | code >> 6 * later)
        for index in range(1, later + 1):
            set_byte(address + index, _CONTINUATION | code >> 6 * (later - index) & 0x3F)
        address += later + 1


@engine_code
def read_utf8(address: int, size: int, may_share: bool) -> str:
    """Returns the string in these bytes. If it `may_share` them, they must outlast it."""
    bits = 0
    for index in range(size):
        bits |= byte_at(address + index)
    if bits >= ASCII_STOP:
        return _decoded(address, size)
    if may_share:
        return ascii_at(address, size)
    text = blank(size, True)
    copy_bytes(address_of(text), address, size)
    return text


@out_of_line
@engine_code
def _decoded(address: int, size: int) -> str:
    """Returns a new string from UTF-8 that is not all ASCII."""
    text, count, code = blank(size, False), 0, 0
    for index in range(size):
        byte = byte_at(address + index)
        if byte & 0xC0 == _CONTINUATION:
            code = code << 6 | byte & 0x3F
        else:
            code = byte if byte < ASCII_STOP else byte & (0x1F if byte < 0xE0 else 0x0F if byte < 0xF0 else 0x07)
            count += 1
        set_code(text, count - 1, code)
    return part(text, 0, count)


def rule_for(function: object, given: tuple[Type, ...]) -> Rule | None:
    """Returns the rule for one of the functions that the compiler supplies, or None for any other."""
    if getattr(function, "__module__", None) != __name__ or function not in _RULES:
        return None
    result, operands, emit = _RULES[function]
    return converting(given, operands, Rule(result, lambda context, builder, values: emit(context, builder, *values)))


def _parts(context: Context, builder: Builder, text: Value = None) -> cgutils.Structure:
    return context.make_helper(builder, TEXT, text)


def _pointer(builder: Builder, address: Value) -> Value:
    return builder.inttoptr(address, cgutils.voidptr_t)


def _character(builder: Builder, text: cgutils.Structure, position: Value, width: int) -> Value:
    """Returns the address of a character, if each has so many bytes."""
    return builder.gep(builder.bitcast(text.data, ll.IntType(8 * width).as_pointer()), [position])


def _code_at(context: Context, builder: Builder, value: Value, position: Value) -> Value:
    text, code = _parts(context, builder, value), cgutils.alloca_once_value(builder, I64(0))
    for width in (1, 2, _WIDEST):
        with builder.if_then(builder.icmp_signed("==", text.kind, text.kind.type(width))):
            builder.store(builder.zext(builder.load(_character(builder, text, position, width)), I64), code)
    return builder.load(code)


def _set_code(context: Context, builder: Builder, value: Value, position: Value, code: Value) -> None:
    text = _parts(context, builder, value)
    with builder.if_else(cgutils.is_true(builder, text.is_ascii)) as branches:
        for branch, width in zip(branches, (1, _WIDEST), strict=True):
            with branch:
                builder.store(builder.trunc(code, ll.IntType(8 * width)), _character(builder, text, position, width))


def _part(context: Context, builder: Builder, value: Value, start: Value, stop: Value) -> Value:
    text = _parts(context, builder, keep(context, builder, TEXT, value))
    text.data = builder.gep(text.data, [builder.mul(start, builder.zext(text.kind, I64))])
    text.length, text.hash, text.parent = builder.sub(stop, start), text.hash.type(-1), text.parent.type(None)
    return text._getvalue()


def _new(context: Context, builder: Builder, data: Value, count: Value, ascii: Value) -> cgutils.Structure:
    text = _parts(context, builder)
    text.data, text.length, text.hash = data, count, text.hash.type(-1)
    text.kind = builder.select(ascii, text.kind.type(1), text.kind.type(_WIDEST))
    text.is_ascii = builder.zext(ascii, text.is_ascii.type)
    return text


def _blank(context: Context, builder: Builder, count: Value, ascii: Value) -> Value:
    owner = context.nrt.meminfo_alloc(builder, builder.mul(count, builder.select(ascii, I64(1), I64(_WIDEST))))
    text = _new(context, builder, context.nrt.meminfo_data(builder, owner), count, ascii)
    text.meminfo = owner
    return text._getvalue()


def _ascii_at(context: Context, builder: Builder, address: Value, size: Value) -> Value:
    return _new(context, builder, _pointer(builder, address), size, cgutils.true_bit)._getvalue()


def _set_byte(context: Context, builder: Builder, address: Value, value: Value) -> None:
    builder.store(builder.trunc(value, cgutils.int8_t), _pointer(builder, address))


def _copy_bytes(context: Context, builder: Builder, target: Value, source: Value, size: Value) -> None:
    cgutils.raw_memcpy(builder, _pointer(builder, target), _pointer(builder, source), size, 1)


_RULES: dict[object, tuple[Type, tuple[Type, ...], Value]] = {  # the result, the operands and what emits the code
    length: (INT, (TEXT,), lambda c, builder, text: _parts(c, builder, text).length),
    is_ascii: (BOOL, (TEXT,), lambda c, builder, text: cgutils.is_true(builder, _parts(c, builder, text).is_ascii)),
    code_at: (INT, (TEXT, INT), _code_at),
    part: (TEXT, (TEXT, INT, INT), _part),
    blank: (TEXT, (INT, BOOL), _blank),
    set_code: (types.none, (TEXT, INT, INT), _set_code),
    ascii_at: (TEXT, (INT, INT), _ascii_at),
    address_of: (INT, (TEXT,), lambda c, builder, text: builder.ptrtoint(_parts(c, builder, text).data, I64)),
    byte_at: (INT, (INT,), lambda c, builder, address: builder.zext(builder.load(_pointer(builder, address)), I64)),
    set_byte: (types.none, (INT, INT), _set_byte),
    copy_bytes: (types.none, (INT, INT, INT), _copy_bytes),
}
