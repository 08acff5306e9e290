"""Uses a graph in this process while Vertexflow finds what it would on Windows. `test_system.py` runs this.

The libraries are Linux's builds, and so keep their calls.
"""

import builtins
import ctypes
import errno
import fcntl
import mmap
import os
import sys
from pathlib import Path

import networkx as nx
import numpy as np
import psutil
import pytest

MISSING_MODULES = {"fcntl", "resource", "pwd", "grp", "termios"}
MISSING_CALLS = ["sched_getaffinity", "sched_yield", "pread", "pwrite", "register_at_fork", "fork", "chown", "getuid"]


def is_for_vertexflow():
    """Tells whether the nearest caller outside this file and the standard library is Vertexflow."""
    frame = sys._getframe()
    while frame:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package != "__main__" and package not in sys.stdlib_module_names:
            return package == "vertexflow"
        frame = frame.f_back
    return False


class Lacking:
    """Stands for a module, without some of its members and with others replaced."""

    def __init__(self, module, missing=(), **replaced):
        vars(self).update({name: value for name, value in vars(module).items() if name not in missing}, **replaced)


class Map(mmap.mmap):
    @property
    def madvise(self):
        raise AttributeError("madvise")


class Library(ctypes.CDLL):
    def __init__(self, name):
        if name is None:
            raise TypeError("a library needs a name")
        super().__init__(name)


def sync_if_writable(descriptor):
    if fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY:
        raise OSError(errno.EBADF, "Bad file descriptor")
    os.fsync(descriptor)


STAND_INS = {
    "os": Lacking(os, MISSING_CALLS, fsync=sync_if_writable),
    "mmap": Lacking(mmap, ["MADV_DONTNEED"], mmap=Map),
    "ctypes": Lacking(ctypes, CDLL=Library),
}


def import_as_on_windows(name, globals=None, *rest, original=builtins.__import__, **keywords):
    if (globals or {}).get("__name__", "").startswith("vertexflow"):
        if name in MISSING_MODULES:
            raise ModuleNotFoundError(name)
        if name in STAND_INS:
            return STAND_INS[name]
    return original(name, globals, *rest, **keywords)


def check_not_in_use(path):
    """Fails for a file that is open or mapped, which Windows would not delete, rename or replace."""
    process = psutil.Process()
    assert os.path.realpath(path) not in {file.path for file in process.open_files() + process.memory_maps()}, path


def audit(event, arguments):
    if event == "open" and str(arguments[0]).startswith(("/proc/", "/sys/")) and is_for_vertexflow():
        raise FileNotFoundError(arguments[0])
    if event in ("os.remove", "os.rename") and is_for_vertexflow():
        for path in arguments[: 2 if event == "os.rename" else 1]:
            check_not_in_use(path)


def watch_folders():
    """Checks also what is moved and deleted through Arrow, which Python does not audit."""
    from vertexflow.io.filesystem.folders import Folder

    move, delete = Folder.move, Folder.delete

    def checked(folder, names):
        for name in names:
            check_not_in_use(f"{folder.path}/{name}")
            yield name

    Folder.move = lambda folder, *names: move(folder, *checked(folder, names))
    Folder.delete = lambda folder, names: delete(folder, checked(folder, names))


def main():
    import vertexflow as vf

    class Place(vf.Vertex):
        hops: int = 10**6

    class Hops(vf.Pregel[Place, int]):
        combine = vf.Min

        def compute(self, vertex, messages):
            nearest = 0 if vertex.id == 0 else 10**6
            for message in messages:
                nearest = min(nearest, message)
            if nearest < vertex.hops:
                vertex.hops = nearest
                vertex.broadcast(nearest + 1)
            vertex.vote_to_halt()

    network = nx.connected_watts_strogatz_graph(20_000, 6, 0.1, seed=1)
    expected = nx.single_source_shortest_path_length(network, 0)
    np.savetxt("edges.csv", list(network.edges), fmt="%d", delimiter=",", header="source,target", comments="")

    def check(graph, **options):
        result = graph.run(Hops(), compile=True, **options)
        assert result.to_pandas().hops.to_dict() == expected
        return result

    def stop_at_five(stats):
        if stats.superstep == 5:
            raise KeyboardInterrupt

    graph = vf.read("edges.csv", directed=False, workers=0, threads=2)
    for _ in range(2):  # the second time replaces the files of the first
        check(graph).write("hops.parquet")
        graph.save("saved")
    check(vf.read("edges.csv", directed=False, workers=0, memory="60MB"))
    for options in {}, {"memory": "60MB"}:
        opened = vf.load("saved", workers=0, **options)
        graph.save("saved")
        check(opened)

    with pytest.raises(KeyboardInterrupt):
        check(graph, checkpoint="run", checkpoint_every=2, on_superstep=stop_at_five)
    resumed = []
    check(graph, checkpoint="run", checkpoint_every=2, on_superstep=resumed.append)
    assert resumed[0].superstep >= 4
    assert any(Path("cache").iterdir()) and "ray" not in sys.modules
    print("all agree")


if __name__ == "__main__":
    os.environ["VERTEXFLOW_CACHE"] = os.path.abspath("cache")  # so that the code is compiled and stored here
    builtins.__import__ = import_as_on_windows
    sys.addaudithook(audit)
    watch_folders()
    main()
