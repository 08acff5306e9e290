"""Reads text files from any range of bytes, in segments: runs of whole rows of a few megabytes."""

import codecs
import re
from collections.abc import Iterator

import pyarrow as pa

from vertexflow.errors import InputError
from vertexflow.io.inputs.parts import is_transcoded
from vertexflow.io.meter import note_read
from vertexflow.io.paths import HEAD_BYTES, File

SEGMENT_BYTES = 4 << 20  # bounds the text that a reader holds at once
ROW_BYTES = 1 << 20  # the longest row of a delimited file, and so how far back the end of a row is looked for
_LINE_SEGMENTS = 64  # A line of any other file may fill so many segments, as it may list all the neighbours of a hub.
DOCUMENT_BYTES = 256 << 20  # the largest file that the driver parses in its own memory
QUOTED = rb'"(?:[^"]++|"")*+"'  # a field in quotes, in which a quote is doubled


def head_lines(file: File, size: int = HEAD_BYTES) -> list[bytes]:
    """Returns the whole lines among the first `size` bytes of a file, with their line ends."""
    head = file.head(size)
    lines = head.splitlines(keepends=True)
    if len(head) == size and (len(lines) > 1 or size < HEAD_BYTES):
        lines.pop()
    check_text(head, file)
    return lines


def check_text(head: bytes, file: File) -> None:
    """Refuses a file that has a zero byte, which UTF-16 is full of and no other text has."""
    if b"\0" in head and is_transcoded(file):
        raise InputError(f"{file.path} is not text in the encoding that was given: it holds a zero character")
    if b"\0" in head:
        raise InputError(f'{file.path} is not UTF-8 text. If it is UTF-16, pass encoding="utf-16" to vf.read')


def decode_text(data: bytes, file: File, offset: int) -> str:
    """Decodes the UTF-8 that was read at `offset` of a file. An error names the line."""
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = line_at(file, offset + error.start)
        raise InputError(
            f"{file.path}, line {line} is not UTF-8 text. "
            'Pass its encoding to vf.read, such as encoding="cp1252" for Western text from Windows'
        ) from None


def line_at(file: File, offset: int) -> int:
    """Returns the number of the line that holds a byte. Only errors need it, so it reads from the start."""
    line, last = 1, b""
    with file.open() as stream:
        while offset > 0 and (data := stream.read(min(offset, SEGMENT_BYTES))):
            line += data.count(b"\n") + data.count(b"\r") - (last + data).count(b"\r\n")
            offset, last = offset - len(data), data[-1:]
        is_inside_crlf = last == b"\r" and stream.read(1) == b"\n"
        return line - 1 if is_inside_crlf else line


def segments(
    file: File, start: int, stop: int, skip: int = 0, separator: bytes | None = None
) -> Iterator[tuple[int, bytes]]:
    """Yields the segments of a range with their offsets, leaving out the first `skip` bytes of the file.

    Both ends of the range move back to the end of a row, so neighbours agree without talking. A file that is
    compressed, or not in UTF-8, goes whole to the range that holds its middle. Given a `separator`, quotes may hold
    line breaks.
    """
    sequential = bool(file.codec) or is_transcoded(file)
    if sequential and not file.has_middle_in(start, stop):
        return
    with file.open() as stream:
        if sequential:
            offset, end = len(stream.read(skip)), None
        else:
            offset = _row_boundary(file, stream, start, skip, separator)
            end = _row_boundary(file, stream, stop, skip, separator) if stop < file.size else None
            stream.seek(offset)
        rest = b""  # the start of a row, which the next read completes
        while data := stream.read(
            SEGMENT_BYTES if end is None else min(SEGMENT_BYTES, max(end - offset - len(rest), 0))
        ):
            note_read(len(data))
            data = rest + data
            if offset == 0 and data.startswith(codecs.BOM_UTF8):
                offset, data = len(codecs.BOM_UTF8), data.removeprefix(codecs.BOM_UTF8)
            cut = len(data) if offset + len(data) == end else _last_row_end(data, separator)
            if data[cut - 1 :] == b"\r" and end is None:
                # A CRLF stays in one segment, for the formats in which a blank line means something.
                cut = _last_row_end(data[:-1], separator)
            if cut:
                yield offset, data[:cut]
            offset, rest = offset + cut, data[cut:]
            if len(rest) > (ROW_BYTES if separator else _LINE_SEGMENTS * SEGMENT_BYTES):
                raise _endless(file, offset)
        if rest:
            if _last_row_end(rest + b"\n", separator) <= len(rest):
                raise _endless(file, offset)
            yield offset, rest + b"\n"


def _row_boundary(file: File, stream: pa.NativeFile, offset: int, skip: int, separator: bytes | None) -> int:
    """Moves an offset in an open file back to the end of a row, but not into the first `skip` bytes."""
    if offset <= skip:
        return skip
    low = max(skip, offset - ROW_BYTES)
    end = _last_row_end(stream.read_at(offset - low, low), separator)
    if not end and low > skip:
        raise _endless(file, low)
    return low + end


def _endless(file: File, offset: int) -> InputError:
    """Builds the error for a row that starts at `offset` and has no end."""
    return InputError(f"{file.path}, line {line_at(file, offset)}: a quote is never closed, or the row is too long")


def _last_row_end(data: bytes, separator: bytes | None) -> int:
    """Returns the position after the last line break that is outside quotes, or 0."""
    cut = len(data)
    while True:
        newline = data.rfind(b"\n", 0, cut)
        cut = max(newline, data.rfind(b"\r", newline + 1, cut)) + 1
        start = max(0, cut - ROW_BYTES)
        if separator is None or data.find(b'"', start, cut) < 0:
            return cut
        inner = rb'[^"\r\n \t' + re.escape(separator) + b"]"
        # A lone quote after an ordinary character closes a field or is part of one. Either way what
        # follows is outside quotes, wherever `data` began.
        if known := re.compile(inner + rb'"(?!")').search(data, start, cut):
            start = known.end()
        closed = re.compile(rb'(?:[^"]++|(?<=%b)"++|%b)*+' % (inner, QUOTED)).match(data, start, cut)
        if closed is None or closed.end() == cut:
            return cut
        cut = closed.end()


def whole_file(file: File, format: str) -> bytes:
    """Reads a file into the driver's memory, unless it is too large for that."""
    with file.open() as stream:
        data = b"" if file.size > DOCUMENT_BYTES else stream.read(DOCUMENT_BYTES + 1)
    if max(file.size, len(data)) > DOCUMENT_BYTES:
        raise InputError(
            f"{file.path} is over {DOCUMENT_BYTES >> 20} MB, the limit for {format}. Save it as an edge list"
        )
    return bytes(data)
