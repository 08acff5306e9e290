"""Tells a library, which every node must have, from the user's own code, which travels with each run.

A library need not lie in `site-packages`: Ray's `py_modules`, `PYTHONPATH` and editable installs all put it elsewhere.
"""

import csv
import functools
import importlib.machinery
import os
from pathlib import Path

from vertexflow.compiler.failures import is_installed
from vertexflow.compiler.origins import DEPENDENCIES

# A node that runs Vertexflow has these, wherever they lie.
_ON_EVERY_NODE = DEPENDENCIES | {
    "cloudpickle",
    "filelock",
    "proclimits",
    "psutil",
    "ray",
    "typing_extensions",
    "vertexflow",
    "zmq",
}
# Debian installs packages in the first of these folders, and Ray unpacks a job's `py_modules` in the second.
_LIBRARY_FOLDERS = frozenset({"dist-packages", "py_modules_files"})

_declared: set[str] = set()  # packages that look like the user's own, but have turned out not to survive pickling


def is_library(module: str, location: str) -> bool:
    """Tells whether the module of this name is a library's. `location` is its file, or its folder if it has none."""
    return is_declared(module) or _looks_installed(module, location)


def declare(module: str) -> bool:
    """Makes the package of this module count as a library from now on. Returns False if it did so already."""
    is_new = not is_declared(module)
    _declared.add(module.partition(".")[0])
    return is_new


def is_declared(module: str) -> bool:
    """Tells whether `declare` has been called for this module's package."""
    return module.partition(".")[0] in _declared


@functools.cache
def _looks_installed(module: str, location: str) -> bool:
    if module.partition(".")[0] in _ON_EVERY_NODE or is_installed(location):
        return True
    if not _LIBRARY_FOLDERS.isdisjoint(Path(location).parts):
        return True
    root = import_root(module, location)
    inside = Path(location).absolute().relative_to(root)
    return inside.as_posix() in _recorded_in(root) or _has_compiled_modules(root.joinpath(*inside.parts[:1]))


@functools.cache
def import_root(module: str, location: str) -> Path:
    """Returns the folder in which the top package of a module lies."""
    path = Path(location).absolute()
    levels = module.count(".") + (path.name == "__init__.py")
    return path.parents[min(levels, len(path.parents) - 1)]


@functools.cache
def _recorded_in(root: Path) -> frozenset[str]:
    """Returns the files that an installer has put in a folder, as `pip install --target` does, and their folders."""
    files = set[str]()
    for record in root.glob("*.dist-info/RECORD"):
        files.update(row[0] for row in csv.reader(record.read_text(errors="replace").splitlines()) if row)
    return frozenset(files | {folder.as_posix() for file in files for folder in Path(file).parents})


@functools.cache
def _has_compiled_modules(package: Path) -> bool:
    """Tells whether a package has extension modules. They cannot travel, and import the rest of it by name."""
    for _, subfolders, files in os.walk(package):
        if "__init__.py" not in files:
            subfolders.clear()  # it is a folder of data, or a virtual environment
        elif any(map(_is_extension_module, files)):
            return True
    return False


def _is_extension_module(file: str) -> bool:
    """Tells whether a file is named as an extension module is. A plain `.so` is more often loaded with `ctypes`."""
    return file.endswith(tuple(suffix for suffix in importlib.machinery.EXTENSION_SUFFIXES if suffix != ".so"))
