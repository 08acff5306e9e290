"""Finds the user's Ray, or starts a private one."""

import atexit
import ctypes
import logging
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import urlsplit

import ray
from ray._private import state, worker
from ray.job_config import JobConfig

from vertexflow.errors import ClusterError
from vertexflow.runtime.ray import head
from vertexflow.system import usable_cores

# These hold while the driver connects to the private Ray. The listener would print losses to standard output.
DRIVER_PATCHES = head.SWITCH_PATCHES | {"ray._private.worker.listen_error_messages": head.do_nothing}
_CONNECT_SECONDS = 10  # how long the address of the user's cluster may take to answer
_SHOWN_LOG_CHARACTERS = 1500  # from the end of the log of a head node that failed to start

_connecting = threading.Lock()
_private: "_PrivateRay | None" = None
_inherited = False  # whether this process was forked from one that was connected, and so has a Ray without its threads


def _disown_after_fork() -> None:
    """Keeps a forked process from calling the parent's Ray, which would hang, and from ending it at exit."""
    global _inherited
    if session() is None:
        return
    _inherited = True
    atexit.unregister(ray.shutdown)
    if _private:
        atexit.unregister(_private.stop)
    # The destructors of these join threads that a fork leaves behind, so they must never be collected.
    for native in (state.state._global_state_accessor, worker.global_worker, session()):
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))
    if sys.platform == "linux":
        # Ray's own handler in C would wait for those threads too. This one runs before it, after Python has finished.
        libc = ctypes.CDLL(None)
        libc.on_exit(libc._exit, None)


os.register_at_fork(after_in_child=_disown_after_fork)


def session() -> object:
    """Returns an object that is new after each `ray.init()`. It is None before that, and over Ray Client."""
    return worker._global_node


def is_live(earlier: object) -> bool:
    """Tells whether this process can still use the Ray for which `session` once returned this."""
    return not _inherited and session() is earlier and (earlier is not None or ray.is_initialized())


def is_private() -> bool:
    """Tells whether this process is connected to a Ray that Vertexflow has started."""
    return _private is not None and is_live(_private.session)


def user_has_ray() -> bool:
    """Tells whether the user has connected to a Ray or named one. Within a Ray task or actor, it says no."""
    if _inherited:
        return False
    if ray.is_initialized():
        return not is_private() and worker.global_worker.mode != worker.WORKER_MODE
    return _named_address() is not None


def connect() -> None:
    """Joins the Ray at RAY_ADDRESS, or else starts a private one. It does nothing if Ray is connected already."""
    global _private
    if _inherited:
        raise ClusterError(
            "this process was forked from one that uses Ray, and so cannot start actors: "
            "pass workers=0, or start processes with multiprocessing's spawn method"
        )
    with _connecting:
        if ray.is_initialized():
            return
        if _private:  # the user has called `ray.shutdown()`
            _private.stop()
        if address := _named_address():
            _join(address)
        else:
            _private = _PrivateRay()


def _named_address() -> str | None:
    """Returns the address of the cluster that the environment names, if it names one."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


def _join(address: str) -> None:
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port:  # Ray itself would keep trying for many minutes
            socket.create_connection((url.hostname, url.port), timeout=_CONNECT_SECONDS).close()
        _init(address)
    except Exception as error:
        raise ClusterError(f"cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from error


def _init(address: str, **options: Any) -> None:
    """Connects to Ray quietly, and keeps it from taking over `breakpoint()`."""
    debugger = os.environ.get("PYTHONBREAKPOINT")
    try:
        ray.init(address, logging_level=logging.ERROR, **options)
    finally:
        os.environ.pop("PYTHONBREAKPOINT", None)
        if debugger is not None:
            os.environ["PYTHONBREAKPOINT"] = debugger


class _PrivateRay:
    """Starts `head.py` and connects to it. It stays up until the driver exits, so only the first graph waits."""

    def __init__(self) -> None:
        self.session = object()  # it is no session of Ray's, until there is one
        with tempfile.TemporaryFile("w+") as log:
            self._head = subprocess.Popen(
                [sys.executable, "-P", head.__file__, str(usable_cores())],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                text=True,
                start_new_session=True,  # out of reach of the terminal's Ctrl-C
            )
            atexit.register(self.stop)
            try:
                assert self._head.stdout
                address = self._head.stdout.readline().strip()
                if not address:
                    log.seek(0)
                    raise ClusterError(f"could not start a local Ray:\n{log.read()[-_SHOWN_LOG_CHARACTERS:]}")
                with _patched_for_private_ray():
                    _init(address, job_config=JobConfig(_py_driver_sys_path=[path for path in sys.path if path]))
            except BaseException:
                ray.shutdown()
                self.stop()
                raise
        self.session = session()

    def stop(self) -> None:
        """Disconnects, and waits until the head node has ended."""
        atexit.unregister(self.stop)
        if is_live(self.session):
            ray.shutdown()
        if self._head.returncode is None:
            self._head.communicate("stop\n")


@contextmanager
def _patched_for_private_ray() -> Iterator[None]:
    """Patches Ray for one `ray.init()`, and then restores it for any cluster that the user may start later."""
    with ExitStack() as undo:
        for target, value in DRIVER_PATCHES.items():
            old = head.patch_ray(target, value)
            undo.callback(head.patch_ray, target, old)
        yield
