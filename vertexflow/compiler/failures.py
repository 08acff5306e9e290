"""Where and why a program could not be compiled, or failed once it was."""

import functools
import linecache
import os
import re
import site
import sysconfig
from typing import Any, NamedTuple


@functools.cache
def is_installed(path: str) -> bool:
    """Whether a file is a library's, and not the user's own."""
    real = os.path.realpath(path)
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    inside = any(real.startswith(os.path.realpath(folder) + os.sep) for folder in libraries)
    return inside or "site-packages" in path.split(os.sep)


class Site(NamedTuple):
    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f'File "{self.file}", line {self.line}, in {self.function}'


def with_source(message: str) -> str:
    """Adds the text of the line that ends a message. Only the driver has that of a notebook's cell."""
    found = re.search(r'File "(.*)", line (\d+), in \S+$', message)
    text = found and linecache.getline(found[1], int(found[2])).strip()
    return f"{message}\n    {text}" if text else message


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
