"""Which character parts the fields of a delimited file."""

import re
from collections.abc import Sequence

from vertexflow.errors import InputError
from vertexflow.io.cells import Row, is_amount, is_number, split_rows, usual_width
from vertexflow.io.headers import ID_NAMES, has_usual_names
from vertexflow.io.names import spelling
from vertexflow.io.paths import File


def find_separator(lines: Sequence[str], comment: str, vertices: bool, file: File) -> str:
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith(tuple(comment))][:200]
    rows = {separator: split_rows(lines, separator, "") for separator in "\t;|, "}
    shapes = {separator: usual_width(found) for separator, found in rows.items()}
    split = [separator for separator in rows if any(len(row.cells) > 1 for row in rows[separator])]
    for separator in split:
        for row in rows[separator][:10]:
            if len(row.cells) == shapes[separator][0] > 1 and has_usual_names(row.cells, vertices):
                return separator
    if vertices and lines and (spelling(lines[0]) in ID_NAMES or (split == [" "] and file.suffix == ".csv")):
        return "\t" if file.suffix == ".tsv" else ","

    def share(separator: str) -> float:
        return sum(len(row.cells) > 1 for row in rows[separator]) / len(rows[separator])

    marks = [separator for separator in split if separator != " " and share(separator) >= 0.5]
    if not marks:
        return " "
    best = max(marks, key=lambda mark: (share(mark), shapes[mark][1], mark == "\t", shapes[mark][0]))
    width, even = shapes[" "]
    words = [row.cells for row in rows[" "][1:] or rows[" "]]
    if best == "\t":  # fields that are set off now by spaces and now by tabs
        numbers = shapes[best] != shapes[" "] and all(is_number(w) for row in words for w in row)
        spaced = even == 1 and (numbers or share(best) < 1)
    else:  # commas that are all inside numbers
        marked = [word for row in words for word in row if best in word]
        in_numbers = all(word[-1] != best and is_amount(word) for word in marked)
        spaced = width > 2 and even == 1 and in_numbers
    if spaced and even >= shapes[best][1]:
        return " "
    if best != "\t" and (best, file.suffix) != (",", ".csv"):
        for rival in split:
            if rival != best and shapes[rival][1] == 1 and all(_parts_ids(rival, row) for row in rows[best]):
                raise InputError(
                    f"{file.path}: can't tell whether {best!r} or {rival!r} parts the fields of "
                    f"{lines[0].strip()!r:.80}. Pass separator="
                )
    return best


def _parts_ids(separator: str, row: Row) -> bool:
    """Whether it stands inside an id as a separator would, and not as in `Lee, Ann` or `Ann Lee`."""
    pattern = r"^[-\d.]+ [-\d.]+$" if separator == " " else rf"\S{re.escape(separator)}\S"
    return any(re.search(pattern, cell) for cell in row.cells[:2])
