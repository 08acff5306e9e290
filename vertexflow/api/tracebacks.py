"""Leaves Vertexflow's own frames out of a traceback, where the user is the one who can put the error right."""

import functools
import inspect
import os
from collections.abc import Callable
from types import TracebackType
from typing import ParamSpec, TypeVar

from vertexflow.compiler.failures import is_installed
from vertexflow.compiler.origins import package_of
from vertexflow.errors import Error
from vertexflow.runtime.rounds import WorkerTraceback

P = ParamSpec("P")
R = TypeVar("R")
C = TypeVar("C", bound=type)

TRACEBACK_VARIABLE = "VERTEXFLOW_TRACEBACK"  # if this environment variable is "full", every frame stays


def short_tracebacks(function: Callable[P, R]) -> Callable[P, R]:
    """Wraps a function so that its errors show the user's frames and the message, and none of Vertexflow's frames."""

    @functools.wraps(function)
    def call(*arguments: P.args, **keywords: P.kwargs) -> R:
        try:
            return function(*arguments, **keywords)
        except (Exception, KeyboardInterrupt) as error:
            if os.environ.get(TRACEBACK_VARIABLE) != "full":
                _shorten(error)
            raise  # which, being bare, does not add this frame again

    return call


def short_tracebacks_of_members(cls: C) -> C:
    """Wraps each public method and cached property of a class in `short_tracebacks`."""
    for name, member in vars(cls).items():
        if inspect.isfunction(member) and not name.startswith("_"):
            setattr(cls, name, short_tracebacks(member))
        elif isinstance(member, functools.cached_property):
            member.func = short_tracebacks(member.func)
    return cls


def _shorten(error: BaseException) -> None:
    """Takes our frames out of an error that we have explained or that the user has raised. A bug of ours keeps them."""
    below = error.__traceback__ and error.__traceback__.tb_next
    users = _users_frames(below)
    if not (users or isinstance(error, Error | Warning | KeyboardInterrupt)):
        error.__traceback__ = below
        return
    error.__traceback__ = users
    if isinstance(error.__cause__, WorkerTraceback) and isinstance(error, Error):
        error.__cause__ = None
    elif error.__cause__ and isinstance(error, Error):
        error.__cause__.__traceback__ = _users_frames(error.__cause__.__traceback__)
        error.__cause__.__cause__ = None
    if error.__context__ and (caught := error.__context__.__traceback__) and _is_ours(caught):
        error.__suppress_context__ = True
    if isinstance(error, KeyboardInterrupt):  # IPython shows these lines in place of a traceback.
        vars(error)["_render_traceback_"] = functools.partial(list, [str(error) or "Interrupted"])


def _is_ours(entry: TracebackType) -> bool:
    return package_of(entry.tb_frame.f_globals.get("__name__")) == "vertexflow"


def _users_frames(entry: TracebackType | None) -> TracebackType | None:
    """Returns a traceback of the user's own frames, and of the libraries that those have called."""
    kept, is_users = [], False
    while entry:
        path = entry.tb_frame.f_code.co_filename
        is_library = is_installed(path) or path.startswith("<frozen ") or path.endswith((".pyx", ".pxi"))
        is_users = not _is_ours(entry) and (is_users or not is_library)
        if is_users:
            kept.append(entry)
        entry = entry.tb_next
    shortened = None
    for entry in reversed(kept):
        shortened = TracebackType(shortened, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return shortened
