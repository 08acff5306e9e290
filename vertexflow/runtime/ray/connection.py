"""Finds the user's Ray, or starts a private one, which gives way when the user names a cluster after all."""

import atexit
import ctypes
import functools
import os
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from urllib.parse import urlsplit

import ray

from vertexflow import system
from vertexflow.errors import ClusterError
from vertexflow.runtime.ray import internals
from vertexflow.runtime.ray.environment import Environment
from vertexflow.runtime.ray.private import PrivateRay, init_quietly

_CONNECT_SECONDS = 10  # how long the address of the user's cluster may take to answer
_CLIENT_RETRIES = 3  # Ray Client's server forks for each client while its threads run, and the fork sometimes dies

_connecting = threading.RLock()
_private: PrivateRay | None = None
_jobs_under_way: set[object] = set()
_inherited = False  # whether this process was forked from one that was connected, and so has a Ray without its threads


def _disown_after_fork() -> None:
    """Keeps a forked process from calling the parent's Ray, which would hang, and from ending it at exit."""
    global _connecting, _inherited
    _connecting = threading.RLock()  # the thread that may hold the old one is gone
    if session() is None:
        return
    _inherited = True
    atexit.unregister(ray.shutdown)
    if _private:
        atexit.unregister(_private.stop)
    # The destructors of these join threads that a fork leaves behind, so they must never be collected.
    for native in internals.owners_of_threads():
        ctypes.pythonapi.Py_IncRef(ctypes.py_object(native))
    # Ray's own handler in C would wait for those threads too.
    system.skip_native_exit_handlers()


system.at_fork(after_in_child=_disown_after_fork)


def session() -> object:
    """Returns an object that is new after each `ray.init()`. It is None before that, and over Ray Client.

    A Ray that does not tell is treated as one behind Ray Client.
    """
    return internals.own_node()


def is_live(earlier: object) -> bool:
    """Tells whether this process can still use the Ray for which `session` once returned this."""
    return not _inherited and session() is earlier and (earlier is not None or ray.is_initialized())


def is_private() -> bool:
    """Tells whether this process is connected to a Ray that Vertexflow has started."""
    return _private is not None and is_live(_private.session)


def private_environment() -> Environment | None:
    """Returns what a new process of the private Ray inherits, or None if this process is on another Ray."""
    return _private.environment if _private and is_private() else None


def user_has_ray() -> bool:
    """Tells whether the user has connected to a Ray or named one. Within a Ray task or actor, it says no."""
    if _inherited:
        return False
    if _is_on_users_ray():
        return not internals.is_in_task()
    return _named_address() is not None


def connect() -> None:
    """Joins the Ray at RAY_ADDRESS, or else starts a private one. It does nothing if the user has connected to one."""
    global _private
    if _inherited:
        raise ClusterError(
            "this process was forked from one that uses Ray, and so cannot start actors: "
            "pass workers=0, or start processes with multiprocessing's spawn method"
        )
    with _connecting:
        _watch_shutdown()
        if _is_on_users_ray():
            return
        if address := _named_address():
            _join(address)
        elif not is_private():
            _end_private_ray()  # which is left only if `ray.shutdown` could not be intercepted
            _private = PrivateRay(_init_in_its_place)


@contextmanager
def job_under_way() -> Iterator[None]:
    """Keeps the private Ray from giving way meanwhile, as Ray may crash if it is shut down under a waiting thread."""
    job = object()
    try:
        with _connecting:
            _jobs_under_way.add(job)
        yield
    finally:
        _jobs_under_way.discard(job)


def unchanged() -> AbstractContextManager[object]:
    """Returns a lock that holds off `ray.shutdown()`, for a thread that checks `is_live` and then makes a short call.

    A call that came just after the shutdown would make Ray connect by itself, to any cluster or to a default one.
    """
    return _connecting


@functools.cache
def _watch_shutdown() -> None:
    internals.intercept("shutdown", _shut_down)


def _shut_down(shutdown: Callable[..., object], *args: object, **options: object) -> None:
    """Stands in for `ray.shutdown`. It also ends the private Ray, which nothing could reach again."""
    with _connecting:
        shutdown(*args, **options)
        if _private and not _inherited:
            _private.stop()


def _is_on_users_ray() -> bool:
    return bool(ray.is_initialized()) and not is_private()


def _named_address() -> str | None:
    """Returns the address of the cluster that the environment names, if it names one."""
    address = os.environ.get("RAY_ADDRESS")
    return None if address in ("", "local") else address


def _join(address: str) -> None:
    try:
        url = urlsplit(address if "://" in address else f"//{address}")
        if url.port:  # Ray itself would keep trying for many minutes
            socket.create_connection((url.hostname, url.port), timeout=_CONNECT_SECONDS).close()
        _end_private_ray()
        _init_with_retries(address)
    except Exception as error:
        raise ClusterError(f"cannot join the Ray cluster at RAY_ADDRESS={address}: {error}") from error


def _init_with_retries(address: str) -> None:
    """Connects to the user's cluster, and tries again if Ray Client's server has failed to start a session."""
    for _ in range(_CLIENT_RETRIES):
        try:
            return init_quietly(address)
        except ConnectionAbortedError:
            ray.shutdown()
    init_quietly(address)


def _init_in_its_place(init: Callable[..., object], address: str | None = None, **options: object) -> object:
    """Stands in for `ray.init` while there is a private Ray, and ends that first unless the call is content with it."""
    if _inherited:
        return init(address, **options)
    with _connecting:
        named = address or _named_address()
        takes_any_ray = not named and options.get("ignore_reinit_error")
        is_beside_others = options.get("allow_multiple")  # such a Ray Client leaves the process's own Ray alone
        if not (takes_any_ray or is_beside_others):
            _end_private_ray()
        return init(address, **options)


def _end_private_ray() -> None:
    """Ends the private Ray, if there is one. Its graphs are made again on the next Ray, when they are used."""
    global _private
    if _jobs_under_way and is_private():
        raise ClusterError(
            "cannot leave Vertexflow's private Ray while a graph is at work on it: "
            "wait for that call to return, or connect to your cluster before you make the first graph"
        )
    if _private:
        _private.stop()
        _private = None
