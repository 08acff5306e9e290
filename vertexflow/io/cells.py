"""Tells what the text in a table's cells stands for: numbers, truth values, codes or nothing."""

import re
from collections.abc import Sequence

import pyarrow as pa

from vertexflow.io.values import TEXT

MISSING = ("", "NA", "N/A", "n/a", "#N/A", "NULL", "null", "None", "\\N")
_NUMBER = re.compile(r"[-+]?((0|[1-9]\d*)([.,]\d*)?|\.\d+)(e[-+]?\d+)?|[-+]?(inf|infinity|nan)", re.I | re.A)
PHONE = r"\+\d{8,}"
# Digits in groups of three, where a decimal mark or a second group shows that they are thousands.
THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}((,\d{3})+\.\d+|(\.\d{3})+,\d+|([,.]\d{3}){2,}|([\s']\d{3})+([.,]\d+)?)")


def is_number(text: str) -> bool:
    """Tells whether text spells a number, with a decimal point or comma. One with leading zeros is a code."""
    return _NUMBER.fullmatch(text) is not None


def is_amount(text: str) -> bool:
    """Tells whether text is meant as a number, even one with thousands separators, which can't be read."""
    return is_number(text) or THOUSANDS.fullmatch(text) is not None


def _is_code(text: str) -> bool:
    """Tells whether text has digits that a number would not keep: a phone number, or more than 64 bits."""
    whole = re.fullmatch(r"-?\d{19,}", text)
    return bool(re.fullmatch(PHONE, text) or (whole and (len(text) > 20 or not -(2**63) <= int(text) < 2**63)))


def column_type(values: Sequence[str]) -> pa.DataType:
    """Returns int64 for numbers of any kind, or else bool or `TEXT`. If all cells are empty it returns null."""
    present = set(values).difference(MISSING)
    if not present:
        return TEXT if any(values) else pa.null()
    if all(map(is_number, present)):
        return TEXT if any(map(_is_code, present)) else pa.int64()
    return pa.bool_() if {value.lower() for value in present} <= {"true", "false"} else TEXT
