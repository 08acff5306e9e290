"""Counts the processes that Linux has killed for memory in this process's control group."""

import re
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

_COUNT = re.compile(r"^oom_kill (\d+)$", re.MULTILINE)


class OomKills(NamedTuple):
    """The file in which the kernel counts them, and the count when it was read."""

    path: str
    before: int

    def have_risen_in(self, text: str) -> bool:
        """Tells whether a later text of the file has a higher count."""
        return any(int(count) > self.before for count in _COUNT.findall(text))


def count_oom_kills() -> OomKills | None:
    paths = []
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            if controllers == "memory":
                paths.append(f"/sys/fs/cgroup/memory{group}/memory.oom_control")
            elif not controllers:
                paths.append(f"/sys/fs/cgroup{group}/memory.events")
    for path in [*paths, "/proc/vmstat"]:
        with suppress(OSError):
            if found := _COUNT.search(Path(path).read_text()):
                return OomKills(path, int(found[1]))
    return None
