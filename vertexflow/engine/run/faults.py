"""Turns what went wrong in a program into a message for its author."""

import traceback
from collections.abc import Iterable
from typing import Any

from vertexflow.compiler.failures import Interpolated, Site, Uncompilable, is_installed
from vertexflow.compiler.fingerprint import is_core
from vertexflow.engine.run.state import UnknownId
from vertexflow.engine.run.views import explain


def site_of(error: BaseException) -> Site | None:
    """The user's innermost line, as against the engine's or a library's."""
    if hasattr(error, "site"):
        return error.site  # type: ignore[no-any-return]
    sites = [
        Site(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not is_core(frame.f_globals.get("__name__"))
        and not frame.f_globals.get("__name__", "").startswith("vertexflow.runtime")
    ]
    own = [site for site in sites if not is_installed(site.file)]
    return own[-1] if own else sites[0] if sites else None


def describe(error: Exception, where: str, views: Iterable[Any] = ()) -> str:
    """`where` goes on "raised ...", as in "at vertex 3 in superstep 0"."""
    shown = error.rebuild() if isinstance(error, Interpolated) else error
    text = f"{type(shown).__name__}: {shown}".removesuffix(": ")
    if isinstance(error, UnknownId):
        text = f"the graph has no vertex {error.args[0]!r}"
    elif isinstance(error, Uncompilable):
        text = error.reason
    elif isinstance(error, AttributeError):
        text = explain(error, views) or text
    return with_site(f"{where}: {text}", site_of(error))


def with_site(text: str, site: Site | None) -> str:
    return f"{text}\n  {site}" if site else text
