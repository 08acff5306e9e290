"""Finds the character that parts the cells of a delimited file."""

import re
from collections.abc import Sequence

from vertexflow.errors import InputError
from vertexflow.io.cells import is_amount, is_number
from vertexflow.io.delimited.headers import ID_NAMES, TOP_ROWS, has_usual_names
from vertexflow.io.delimited.rows import Row, split_rows, usual_width
from vertexflow.io.paths import File
from vertexflow.io.roles.names import spelling

_CANDIDATES = "\t;|, "  # of two that fit equally well, the earlier wins
_SAMPLE_LINES = 200  # bounds the work, since the lines are split once for each candidate
_LEAST_SPLIT_SHARE = 0.5  # A separator other than the space must split at least this share of the rows.


class _Trial:
    """How the first lines of a file fall apart at one separator."""

    def __init__(self, lines: Sequence[str], separator: str) -> None:
        self.separator = separator
        self.rows = split_rows(lines, separator, "")
        self.width, self.evenness = usual_width(self.rows)  # the evenness is 1 if all rows have that width
        self.split_share = sum(len(row.cells) > 1 for row in self.rows) / max(len(self.rows), 1)

    def shows_usual_names(self, vertices: bool) -> bool:
        """Tells whether one of the first rows becomes a header with usual names."""
        top = self.rows[:TOP_ROWS]
        return any(len(row.cells) == self.width > 1 and has_usual_names(row.cells, vertices) for row in top)


def find_separator(lines: Sequence[str], comment: str, vertices: bool, file: File) -> str:
    """Returns the separator that reveals a header, or else the one that splits the most lines most evenly."""
    lines = [line for line in lines if line.strip() and not line.lstrip().startswith(tuple(comment))][:_SAMPLE_LINES]
    trials = {separator: _Trial(lines, separator) for separator in _CANDIDATES}
    spaces = trials[" "]
    splitting = [trial for trial in trials.values() if trial.split_share]
    for trial in splitting:
        if trial.shows_usual_names(vertices):
            return trial.separator
    if vertices and lines and (spelling(lines[0]) in ID_NAMES or (splitting == [spaces] and file.suffix == ".csv")):
        return "\t" if file.suffix == ".tsv" else ","  # a single column, whose ids may hold spaces
    marks = [trial for trial in splitting if trial is not spaces and trial.split_share >= _LEAST_SPLIT_SHARE]
    if not marks:
        return " "
    best = max(marks, key=lambda trial: (trial.split_share, trial.evenness, trial.separator == "\t", trial.width))
    if _spaces_fit_better(spaces, best):
        return " "
    if best.separator != "\t" and (best.separator, file.suffix) != (",", ".csv"):
        for rival in splitting:
            if rival is not best and rival.evenness == 1 and all(_parts_ids(rival.separator, row) for row in best.rows):
                raise InputError(
                    f"{file.path}: can't tell whether {best.separator!r} or {rival.separator!r} parts the fields of "
                    f"{lines[0].strip()!r:.80}. Pass separator="
                )
    return best.separator


def _spaces_fit_better(spaces: _Trial, best: _Trial) -> bool:
    """Tells whether runs of blanks part the cells, although another separator splits most lines."""
    if spaces.evenness != 1:
        return False
    words = [word for row in spaces.rows[1:] or spaces.rows for word in row.cells]
    if best.separator == "\t":  # cells that are set off now by spaces and now by tabs
        differ = (best.width, best.evenness) != (spaces.width, spaces.evenness)
        return (differ and all(map(is_number, words))) or best.split_share < 1
    marked = [word for word in words if best.separator in word]  # commas that are all inside numbers
    return spaces.width > 2 and all(word[-1] != best.separator and is_amount(word) for word in marked)


def _parts_ids(separator: str, row: Row) -> bool:
    """Tells whether a character stands inside an id as a separator would, and not as in `Lee, Ann` or `Ann Lee`."""
    pattern = r"^[-\d.]+ [-\d.]+$" if separator == " " else rf"\S{re.escape(separator)}\S"
    return any(re.search(pattern, cell) for cell in row.cells[:2])
