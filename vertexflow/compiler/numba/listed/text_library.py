"""The methods of `str`, written in the Python that compiles.

Numba has most of these too, but each takes seconds to compile, and they follow the version of Unicode that it was built
with. Here, whatever depends on that version is done only for ASCII, and is otherwise left to the interpreter.
"""

from collections.abc import Callable, Iterable
from typing import TypeVar

from vertexflow.compiler.dialects import engine_code, out_of_line
from vertexflow.compiler.numba.texts import ASCII_STOP, blank, code_at, is_ascii, length, part, paste, set_code

T = TypeVar("T")

LOWER, UPPER, DIGIT, SPACE, OTHER, BEYOND_ASCII = 1, 2, 4, 8, 16, 32  # the classes of characters
_CASE_BIT = 32  # which a lower-case letter has
_LAST_CODE = 0x10FFFF
_MOST_CHARACTERS = 2**58  # more than any memory holds
_SAFE_DIGITS = 18  # of a number that is sure to fit 64 bits
_ZERO, _MINUS, _A, _Z = map(ord, "0-az")


def by_python(function: Callable[..., T], example: T, *arguments: object) -> T:
    """Has the interpreter call a function, whose result is like the example. The compiler supplies it."""
    raise NotImplementedError


# Comparing and searching


@engine_code
def is_at(text: str, wanted: str, start: int) -> bool:
    """Tells whether one text lies at a position in another."""
    if start < 0 or start + length(wanted) > length(text):
        return False
    for offset in range(length(wanted)):  # noqa: SIM110
        if code_at(text, start + offset) != code_at(wanted, offset):
            return False
    return True


@engine_code
def equal(a: str, b: str) -> bool:
    return length(a) == length(b) and is_at(a, b, 0)


@out_of_line
@engine_code
def difference(a: str, b: str) -> int:
    """Returns a number that is negative, zero or positive as `a` comes before `b`, equals it or comes after it."""
    for position in range(length(a) if length(a) < length(b) else length(b)):
        if code_at(a, position) != code_at(b, position):
            return code_at(a, position) - code_at(b, position)
    return length(a) - length(b)


@out_of_line
@engine_code
def search(text: str, wanted: str, start: int, step: int) -> int:
    """Returns the first position of a text from `start` on, in the direction of `step`, or -1 if there is none."""
    while 0 <= start <= length(text) - length(wanted):
        if is_at(text, wanted, start):
            return start
        start += step
    return -1


def find(text: str, wanted: str, start: int = 0) -> int:
    return search(text, wanted, max(start + length(text), 0) if start < 0 else start, 1)


def find_last(text: str, wanted: str) -> int:
    return search(text, wanted, length(text) - length(wanted), -1)


def found(position: int) -> int:
    """Returns the position that a search gave, and raises if it found nothing."""
    if position < 0:
        raise ValueError("substring not found")
    return position


def count(text: str, wanted: str) -> int:
    total, position = 0, find(text, wanted)
    while position >= 0:
        total, position = total + 1, search(text, wanted, position + max(length(wanted), 1), 1)
    return total


# Taking apart


def character_at(text: str, position: int) -> str:
    if not -length(text) <= position < length(text):
        raise IndexError("string index out of range")
    start = position + length(text) if position < 0 else position
    return part(text, start, start + 1)


def characters(text: str) -> list[str]:
    return [part(text, position, position + 1) for position in range(length(text))]


def slice_of(text: str, window: slice) -> str:
    start, stop, step = window.indices(length(text))
    if step == 1:
        return part(text, start, max(start, stop))
    positions = range(start, stop, step)
    result = blank(len(positions), is_ascii(text))
    for target, source in enumerate(positions):
        set_code(result, target, code_at(text, source))
    return result


def code_of(text: str) -> int:
    if length(text) != 1:
        raise TypeError("ord() expected a character")
    return code_at(text, 0)


@engine_code
def _is_space(code: int) -> bool:
    if code < ASCII_STOP:
        return 0x09 <= code <= 0x0D or 0x1C <= code <= 0x20
    is_single = code == 0x85 or code == 0xA0 or code == 0x1680 or code == 0x202F or code == 0x205F or code == 0x3000
    return is_single or 0x2000 <= code <= 0x200A or 0x2028 <= code <= 0x2029


@out_of_line
def words(text: str) -> list[str]:
    """Returns `text.split()`."""
    parts, start = [], 0
    for position in range(length(text) + 1):
        if position == length(text) or _is_space(code_at(text, position)):
            if start < position:
                parts.append(part(text, start, position))
            start = position + 1
    return parts


@out_of_line
def split(text: str, separator: str, maxsplit: int = -1) -> list[str]:
    parts: list[str] = []
    start, position = 0, find(text, _separator(separator))
    while position >= 0 and len(parts) != maxsplit:
        parts.append(part(text, start, position))
        start = position + length(separator)
        position = search(text, separator, start, 1)
    parts.append(part(text, start, length(text)))
    return parts


@out_of_line
def split_from_end(text: str, separator: str, maxsplit: int = -1) -> list[str]:
    parts: list[str] = []
    stop, position = length(text), find_last(text, _separator(separator))
    while position >= 0 and len(parts) != maxsplit:
        parts.append(part(text, position + length(separator), stop))
        stop, position = position, search(text, separator, position - length(separator), -1)
    parts.append(part(text, 0, stop))
    parts.reverse()
    return parts


def _separator(text: str) -> str:
    if length(text) == 0:
        raise ValueError("empty separator")
    return text


def partition(text: str, separator: str) -> tuple[str, str, str]:
    position = find(text, _separator(separator))
    return (text, "", "") if position < 0 else _around(text, position, position + length(separator))


def partition_at_last(text: str, separator: str) -> tuple[str, str, str]:
    position = find_last(text, _separator(separator))
    return ("", "", text) if position < 0 else _around(text, position, position + length(separator))


def _around(text: str, start: int, stop: int) -> tuple[str, str, str]:
    return part(text, 0, start), part(text, start, stop), part(text, stop, length(text))


@out_of_line
@engine_code
def stripped(text: str, unwanted: str, spaces: bool, left: bool, right: bool) -> str:
    """Removes the `unwanted` characters from the ends that are asked for, and white space too if `spaces`."""
    start, stop = 0, length(text)
    while left and start < stop and _is_among(code_at(text, start), unwanted, spaces):
        start += 1
    while right and start < stop and _is_among(code_at(text, stop - 1), unwanted, spaces):
        stop -= 1
    return part(text, start, stop)


@engine_code
def _is_among(code: int, text: str, spaces: bool) -> bool:
    for position in range(length(text)):
        if code_at(text, position) == code:
            return True
    return spaces and _is_space(code)


# Putting together


@out_of_line
@engine_code
def concatenated(a: str, b: str) -> str:
    result = blank(length(a) + length(b), is_ascii(a) and is_ascii(b))
    paste(result, paste(result, 0, a), b)
    return result


def joined(separator: str, items: Iterable[str]) -> str:
    return _joined(separator, [item[:] for item in items])  # Slicing turns an id into its text.


@out_of_line
def _joined(separator: str, parts: list[str]) -> str:
    size, ascii = length(separator) * max(len(parts) - 1, 0), is_ascii(separator)
    for text in parts:
        size, ascii = size + length(text), ascii and is_ascii(text)
    result, position = blank(size, ascii), 0
    for index in range(len(parts)):
        position = paste(result, paste(result, position, separator) if index else position, parts[index])
    return result


def repeated(text: str, times: int) -> str:
    if length(text) == 0 or times <= 0:
        return ""
    if times > _MOST_CHARACTERS // length(text):
        raise MemoryError
    result = blank(length(text) * times, is_ascii(text))
    for index in range(times):
        paste(result, index * length(text), text)
    return result


def replaced(text: str, old: str, new: str, count: int = -1) -> str:
    if length(old) == 0:
        return by_python(str.replace, "", text, old, new, count)
    return _joined(new, split(text, old, count))


def character(code: int) -> str:
    if not 0 <= code <= _LAST_CODE:
        raise ValueError("chr() arg not in range(0x110000)")
    result = blank(1, code < ASCII_STOP)
    set_code(result, 0, code)
    return result


@out_of_line
@engine_code
def decimal(number: int) -> str:
    """Returns `str(number)`. It works on the negative, as the least int has no positive counterpart."""
    size = _SAFE_DIGITS + 2
    result, start, rest = blank(size, True), size, -number if number > 0 else number
    while rest or start == size:
        digit = -(rest % -10)
        start, rest = start - 1, (rest + digit) // 10
        set_code(result, start, _ZERO + digit)
    if number < 0:
        start -= 1
        set_code(result, start, _MINUS)
    return part(result, start, size)


def whole_number(text: str) -> int:
    """Returns `int(text)`, and leaves all but plain digits to the interpreter."""
    if not (0 < length(text) <= _SAFE_DIGITS and classes_in(text) == DIGIT):
        return by_python(int, 0, text)
    number = 0
    for position in range(length(text)):
        number = 10 * number + code_at(text, position) - _ZERO
    return number


# Case and classes


@engine_code
def _class_of(code: int) -> int:
    if code >= ASCII_STOP:
        return BEYOND_ASCII
    if _A <= code | _CASE_BIT <= _Z:
        return LOWER if code & _CASE_BIT else UPPER
    return DIGIT if _ZERO <= code <= _ZERO + 9 else SPACE if _is_space(code) else OTHER


@out_of_line
@engine_code
def classes_in(text: str) -> int:
    """Returns the bit of each class that a text has characters of."""
    classes = 0
    for position in range(length(text)):
        classes |= _class_of(code_at(text, position))
    return classes


def has_only(method: Callable[[str], bool], text: str, wanted: int, allowed: int) -> bool:
    """Does a method such as `isalpha`: it tests for a character of a `wanted` class, and for only `allowed` ones."""
    classes = classes_in(text)
    if classes & BEYOND_ASCII:
        return by_python(method, False, text)
    return classes & wanted != 0 and classes & ~allowed == 0


def recased(method: Callable[[str], str], text: str, first: int, after_letter: int, after_other: int) -> str:
    """Does a method such as `title`, which gives a letter the case `LOWER` or `UPPER` by what comes before it."""
    if classes_in(text) & BEYOND_ASCII:
        return by_python(method, "", text)
    return _recased_ascii(text, first, after_letter, after_other)


@out_of_line
@engine_code
def _recased_ascii(text: str, case: int, after_letter: int, after_other: int) -> str:
    result = blank(length(text), True)
    for position in range(length(text)):
        code = code_at(text, position)
        is_letter = _class_of(code) & (LOWER | UPPER)
        set_code(result, position, code if not is_letter else code | _CASE_BIT if case == LOWER else code & ~_CASE_BIT)
        case = after_letter if is_letter else after_other
    return result
