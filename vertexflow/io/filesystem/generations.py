"""Orders the writes to one path, which keeps them safe without a rename or a lock.

Each write puts its generation in the names of its files, so no file is ever written twice. It commits by creating an
empty file, which is one step on every store, and readers take the latest generation that has committed. A writer
deletes only the files of earlier generations, and only after its own commit. So one that stalls, for however long
and at whatever point, can neither hide nor delete what a later one has written.
"""

import re
import uuid
from collections.abc import Iterable
from typing import NamedTuple

TAG = r"[0-9a-f]{12}-g\d+"


class Generation(NamedTuple):
    """One write. Its random `writer` settles the order of two that began at the same time."""

    number: int
    writer: str

    @staticmethod
    def of(name: str) -> "Generation":
        """Returns the generation in a file's name. A name without one comes before all others."""
        found = re.search(TAG, name)
        if found is None:
            return Generation(0, "")
        writer, number = found.group().split("-g")
        return Generation(int(number), writer)

    @staticmethod
    def after(names: Iterable[str]) -> "Generation":
        """Returns a new generation that is later than those of these files, committed or not."""
        return Generation(1 + max((Generation.of(name).number for name in names), default=0), uuid.uuid4().hex[:12])

    @property
    def tag(self) -> str:
        """Returns the generation as it is spelled in a file's name, which `TAG` matches."""
        return f"{self.writer}-g{self.number}"

    def own(self, names: Iterable[str]) -> list[str]:
        """Returns the names that belong to this generation."""
        return [name for name in names if Generation.of(name) == self]

    def earlier(self, names: Iterable[str]) -> list[str]:
        """Returns the names that belong to earlier generations, or to none."""
        return [name for name in names if Generation.of(name) < self]


def latest(names: Iterable[str], pattern: re.Pattern[str]) -> str | None:
    """Returns the name of the latest generation among those that match."""
    return max(filter(pattern.fullmatch, names), key=Generation.of, default=None)
