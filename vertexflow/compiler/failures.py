"""Says where and why a program could not be compiled, or failed once it was."""

import functools
import linecache
import os
import re
import site
import sys
import sysconfig
from collections.abc import Iterable
from typing import NamedTuple, Protocol, runtime_checkable

EXCEPTION_STATUS = 1  # what a function that Numba compiled returns when it raises
FIRST_SITE_STATUS = 2  # from this one up, each status stands for an exception at one line of the user's


@functools.cache
def is_installed(path: str) -> bool:
    """Tells whether a file is a library's, and not the user's own."""
    real = os.path.realpath(path)
    libraries = [sysconfig.get_path("stdlib"), *site.getsitepackages(), site.getusersitepackages()]
    inside = any(real.startswith(os.path.realpath(folder) + os.sep) for folder in libraries)
    return inside or "site-packages" in path.split(os.sep)


class Site(NamedTuple):
    """A site is a line of the user's code. It prints as it would in a traceback."""

    file: str
    line: int
    function: str

    def __str__(self) -> str:
        return f'File "{self.file}", line {self.line}, in {self.function}'


@runtime_checkable
class Located(Protocol):
    """An exception from compiled code, of whatever class, has no traceback there, so it carries its line instead."""

    site: Site | None  # None if no line of the user's is to blame


def with_source(message: str) -> str:
    """Returns a message with the line of source under each site that lacks one, and with notebook cells named.

    Only the driver has the source of a notebook's cells.
    """

    def quoted(found: re.Match[str]) -> str:
        text = linecache.getline(found[1], int(found[2])).strip()
        return f"{found[0]}\n    {text}" if text else found[0]

    message = re.sub(r'File "(.*)", line (\d+), in \S+(?=\Z|\n- )', quoted, message)
    return re.sub(r'File "(.*)"(?=, line \d+, in )', lambda found: _cell_of(found[1]) or found[0], message)


def _cell_of(path: str) -> str | None:
    """Returns a name such as "Cell In[7]", if the path is one that IPython has given to a cell."""
    shell = sys.modules["IPython"].get_ipython() if "IPython" in sys.modules else None
    name = shell and shell.compile.format_code_name(path)
    return " ".join(name) if name else None


class Uncompilable(Exception):
    """The code is beyond the compiler. If it is a `mistake`, the interpreter would fail on it too."""

    def __init__(self, reason: str, mistake: bool = False, site: Site | None = None) -> None:
        super().__init__(reason)
        self.reason = reason
        self.mistake = mistake
        self.site = site
        self.others: list[Uncompilable] = []  # further obstacles, which have none of their own

    @staticmethod
    def of(refusals: Iterable["Uncompilable"]) -> "Uncompilable":
        """Returns one refusal for all the obstacles of one or more. A mistake comes first, and the rest go by line."""
        distinct = {(each.reason, each.site): each for refusal in refusals for each in refusal.obstacles}
        first, *others = sorted(distinct.values(), key=lambda each: (not each.mistake, each.site or ()))
        first.others = others
        return first

    @property
    def obstacles(self) -> list["Uncompilable"]:
        """Returns a copy of this obstacle and of each of the others."""
        return [Uncompilable(each.reason, each.mistake, each.site) for each in (self, *self.others)]

    def at(self, site: Site) -> "Uncompilable":
        """Returns the same refusal, with this line for each obstacle that has none."""
        return Uncompilable.of(Uncompilable(each.reason, each.mistake, each.site or site) for each in self.obstacles)


class Interpolated(Exception):
    """Compiled code raises this for `raise Class(f"...")`. It holds the class, and then the pieces of the text."""

    def rebuild(self) -> BaseException:
        """Returns the exception that the user's statement would have raised."""
        cls: type[BaseException] = self.args[0]
        return cls("".join(map(str, self.args[1:])))


class Rank(int):
    """An id that is not an integer leaves compiled code as its rank, in an exception's arguments."""
