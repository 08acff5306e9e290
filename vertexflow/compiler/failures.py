"""Where and why a program could not be compiled, or failed once it was."""

import linecache
from typing import Any, NamedTuple


class Site(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        text = linecache.getline(self.file, self.line).strip()
        return f'File "{self.file}", line {self.line}, in {self.function}' + (f"\n    {text}" if text else "")


class Uncompilable(Exception):
    """The code is beyond the compiler. If it is a `mistake`, the interpreter would fail on it too."""

    def __init__(self, reason: str, mistake: bool = False, site: Site | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.mistake = mistake
        self.site = site


class Interpolated(Exception):
    """Raised by native code in place of `raise Class(f"...")`: the class, then the pieces of the text."""

    def rebuild(self) -> Any:
        return self.args[0]("".join(map(str, self.args[1:])))


class Rank(int):
    """An opaque id among an exception's arguments."""


class TextHash(tuple[int, int]):
    """A string among an exception's arguments."""
