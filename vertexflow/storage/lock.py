"""Lets one writer at a time into a folder. A lock never outlives its holder."""

import contextlib
import threading
import time
import uuid
from collections.abc import Callable, Iterator

from vertexflow.errors import StorageError
from vertexflow.io.filesystem.folders import Folder

LOCK = "vertexflow.lock"
BEAT_SECONDS = 1.0  # trades requests to the store against the wait for a dead holder's lease
SILENT_BEATS = 8  # after which a lease is taken for a dead holder's
_SETTLING_BEATS = 0.25  # the wait after a first signature, in which that of a run that began at the same time can land


@contextlib.contextmanager
def locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Holds a folder's lock, and gives a function to call before each commit, which raises if it has been lost."""
    folder.create()
    with (_file_locked if folder.local else _leased)(folder) as confirm:
        yield confirm


def _in_use(folder: Folder) -> StorageError:
    return StorageError(f"another run is writing to {folder.path}: wait for it, or choose another folder")


@contextlib.contextmanager
def _file_locked(folder: Folder) -> Iterator[Callable[[], None]]:
    """Holds a lock on a local file, which the system releases when the process dies.

    On Unix it is `flock`, as in every release. A `FileLock` may fall back on a marker, which outlives its holder.
    """
    from filelock import lock_descriptor  # which is slow to import

    with contextlib.ExitStack() as stack:
        with folder.trying("write to"):
            file = stack.enter_context(open(f"{folder.path}/{LOCK}", "ab"))
            if not lock_descriptor(file.fileno(), blocking=False):
                raise _in_use(folder)
        yield lambda: None


def _wait_for_silence(folder: Folder) -> None:
    """Returns once any lease on the folder has proved dead, and raises if its holder renews it."""
    found = folder.read(LOCK)
    if found is None:
        return
    for _ in range(SILENT_BEATS):
        time.sleep(BEAT_SECONDS)
        if folder.read(LOCK) not in (found, None):
            raise _in_use(folder)


@contextlib.contextmanager
def _leased(folder: Folder) -> Iterator[Callable[[], None]]:
    """Holds a lease. Object stores have no locks, so the holder rewrites a file on a beat, and others watch it.

    A holder may stall just after it has confirmed the lease. The order of generations then keeps it harmless.
    """
    _wait_for_silence(folder)
    name, done = uuid.uuid4().hex.encode(), threading.Event()
    signing = threading.Lock()  # On Azure and HDFS the file is empty while it is rewritten.

    def sign() -> None:
        with signing, folder.writing(LOCK) as stream:
            stream.write(b"%s %d" % (name, time.time_ns()))

    def confirm() -> None:
        with signing:
            signature = folder.read(LOCK)
        if signature is None:  # Another run has taken the lease over, and has finished.
            raise StorageError(f"the lock on {folder.path} was lost: another run may have written there meanwhile")
        if not signature.startswith(name):
            raise _in_use(folder)

    def beat() -> None:
        while not done.wait(BEAT_SECONDS):
            with contextlib.suppress(StorageError):  # the next commit will say
                confirm()
                sign()

    sign()
    time.sleep(BEAT_SECONDS * _SETTLING_BEATS)  # of two that began at once, the later signature stands
    confirm()
    beating = threading.Thread(target=beat, daemon=True)
    beating.start()
    try:
        yield confirm
    finally:
        done.set()
        beating.join()
        with contextlib.suppress(StorageError):
            confirm()
            folder.delete([LOCK])
