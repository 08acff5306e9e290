"""File systems that behave as pyarrow's own do, and that call a hook before each step so that a test can break it."""

import contextlib
import io
import posixpath
import sys
import time
import types

import pyarrow as pa
from pyarrow import fs

from vertexflow.io.filesystem import uris
from vertexflow.storage import lock

_PICKLED = {}


def _unpickle(key):
    return _PICKLED[key]


class Steps:
    """Counts the steps of a file system, and hands each one to `hook`."""

    hook = None

    def __reduce__(self):
        """Comes back from a pickle as the same store, as a real one does."""
        _PICKLED[id(self)] = self
        return _unpickle, (id(self),)

    @contextlib.contextmanager
    def step(self):
        if self.hook:
            self.hook("before")
        yield
        if self.hook:
            self.hook("after")


class Upload(io.BytesIO):
    """Publishes what it has been given when it is closed, even after an error, as pyarrow's streams do."""

    def __init__(self, store, path):
        super().__init__()
        self.store, self.path = store, path

    def write(self, data):
        if self.tell() == 0:  # One failure in each file stands for all.
            with self.store.step():
                super().write(data[: len(data) // 2])
                if self.store.shows_uploads:
                    self.store.put(self.path, self.getvalue())
            return len(data) // 2 + super().write(data[len(data) // 2 :])
        return super().write(data)

    def close(self):
        if not self.closed:
            content = self.getvalue()
            super().close()
            with self.store.step():
                if not self.store.shows_uploads or self.path in self.store.objects:
                    self.store.put(self.path, content)


class S3(Steps, fs.FileSystemHandler):
    """Objects appear when they are closed, and a move is a copy and a delete. Times are given as MinIO gives them."""

    shows_uploads = False
    lists_subfolders = True

    def __init__(self):
        self.objects, self.times, self.clock = {}, {}, 0

    def put(self, path, content):
        self.clock += 1_234_000_000
        self.objects[path], self.times[path] = content, self.clock

    def get(self, path):
        if path not in self.objects:
            raise FileNotFoundError(path)
        return self.objects[path]

    def below(self, folder):
        return [path for path in self.objects if path.startswith(folder + "/")]

    def _info(self, path, resolution):
        if path in self.objects:
            modified = self.times[path] // resolution * resolution
            return fs.FileInfo(path, fs.FileType.File, size=len(self.objects[path]), mtime_ns=modified)
        return fs.FileInfo(path, fs.FileType.Directory if self.below(path) else fs.FileType.NotFound)

    def get_file_info(self, paths):
        with self.step():
            return [self._info(path, 10**9) for path in paths]

    def get_file_info_selector(self, selector):
        with self.step():
            folder = selector.base_dir
            paths = set(self.below(folder))
            if not selector.recursive:
                paths = {"/".join(path.split("/")[: folder.count("/") + 2]) for path in paths}
            return [self._info(path, 10**6) for path in sorted(paths) if self.lists_subfolders or path in self.objects]

    def open_input_file(self, path):
        with self.step():
            return pa.BufferReader(self.get(path))

    open_input_stream = open_input_file

    def open_output_stream(self, path, metadata):
        with self.step():
            if self.shows_uploads:
                self.put(path, b"")
        return pa.PythonFile(Upload(self, path), mode="w")

    def copy_file(self, source, target):
        with self.step():
            self.put(target, self.get(source))

    def move(self, source, target):
        self.copy_file(source, target)
        self.delete_file(source)

    def delete_file(self, path):
        with self.step():
            self.get(path)
            del self.objects[path]

    def delete_dir(self, path):
        with self.step():
            for each in self.below(path):
                del self.objects[each]

    def create_dir(self, path, recursive):
        with self.step():
            pass

    def get_type_name(self):
        return type(self).__name__

    def normalize_path(self, path):
        return path

    def _unused(self, *arguments, **options):
        raise NotImplementedError

    delete_dir_contents = delete_root_dir_contents = open_append_stream = _unused


class Gcs(S3):
    """A listing that is not recursive leaves out the subfolders, since they have no marker objects."""

    lists_subfolders = False


class Azure(Gcs):
    """There is no move, and opening a file to write empties it."""

    shows_uploads = True

    def move(self, source, target):
        raise pa.ArrowNotImplementedError("FileSystem::Move() is not implemented")


class Hdfs(S3):
    """A file can be read while it is written, and a move first deletes the file that it replaces."""

    shows_uploads = True

    def move(self, source, target):
        with self.step():
            self.get(source)
            self.objects.pop(target, None)
        with self.step():
            self.put(target, self.get(source))
            del self.objects[source]


class Disk(Steps, fs.LocalFileSystem):
    """The real local file system, with a step around each call."""


def _as_step(name):
    def method(self, *arguments, **options):
        with self.step():
            return getattr(fs.LocalFileSystem, name)(self, *arguments, **options)

    return method


for _name in (
    "get_file_info",
    "create_dir",
    "delete_dir",
    "delete_file",
    "move",
    "open_output_stream",
    "open_input_file",
):
    setattr(Disk, _name, _as_step(_name))


def mount(monkeypatch, store, root="bucket"):
    """Makes `store://` paths lead below `root`. A lease then never beats, and is taken over without a wait."""
    system = store if isinstance(store, Disk) else fs.PyFileSystem(store)

    def locate(path):
        if str(path).startswith("store://"):
            return system, posixpath.join(root, path.removeprefix("store://")).rstrip("/")
        return (system, path) if str(path).startswith(root) else uris.locate(path)

    for name, module in list(sys.modules.items()):
        if name.startswith("vertexflow.") and module is not uris and hasattr(module, "locate"):
            monkeypatch.setattr(module, "locate", locate)
    monkeypatch.setattr(lock, "BEAT_SECONDS", 3600)
    monkeypatch.setattr(lock, "time", types.SimpleNamespace(sleep=lambda seconds: None, time_ns=time.time_ns))
