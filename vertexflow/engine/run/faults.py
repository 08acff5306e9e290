"""Turns what went wrong in a program into a message for its author."""

import difflib
import traceback
from collections.abc import Mapping, Sequence
from typing import ClassVar

from vertexflow.compiler.failures import Interpolated, Located, Site, Uncompilable, is_installed
from vertexflow.compiler.frames import View
from vertexflow.compiler.origins import is_core


class UnknownId(Exception):
    """A program has named a vertex that the graph lacks. The argument is the id."""


class NoWeight(Exception):
    """A program has read `edge.weight` where there is none. The partition knows why."""


class Explained(View):
    """This view can say why an attribute that the user asked for is not to be had."""

    __slots__ = ()
    _role: ClassVar[str] = ""  # what the user's code calls it
    _rules: ClassVar[Mapping[str, str]] = {}  # the explanations for attributes that other views have

    @classmethod
    def unknown(cls, name: str) -> str:
        if name in cls._rules:
            return cls._rules[name]
        if hasattr(cls, name):
            looks_like_field = cls._role != "self" and isinstance(getattr(cls, name), bool | int | float | str)
            hint = ": only an annotated attribute is a field" if looks_like_field else ""
            return f"{cls._role}.{name} cannot be set{hint}"
        close = difflib.get_close_matches(name, [known for known in dir(cls) if not known.startswith("__")], 1)
        hint = f": did you mean {close[0]!r}?" if close else ""
        return f"{cls.__name__} has no {'parameter' if cls._role == 'self' else 'field'} {name!r}{hint}"


def describe(error: Exception, where: str, views: Sequence[type[Explained]] = ()) -> str:
    """Returns the message for an error. It begins with `where`, such as "PageRank failed at vertex 3"."""
    shown = error.rebuild() if isinstance(error, Interpolated) else error
    text = f"{type(shown).__name__}: {shown}".removesuffix(": ")
    if isinstance(error, UnknownId):
        text = f"the graph has no vertex {error.args[0]!r}"
    elif isinstance(error, Uncompilable):
        text = error.reason
    elif isinstance(error, AttributeError):
        text = _explain(error, views) or text
    return with_site(f"{where}: {text}", site_of(error))


def _explain(error: AttributeError, views: Sequence[type[Explained]]) -> str | None:
    """Returns a better message than Python's, if that is about one of these views.

    A failed assignment sets neither `obj` nor `name` on the error, so they are read from its text. That is either
    "'Class' object has no attribute 'name'" or "property 'name' of 'Class' object has no setter".
    """
    pieces = str(error).split("'")
    meant = [view for view in views if type(error.obj) is view or view.__qualname__ in pieces]
    if not meant and error.obj is None:
        meant = [view for view in views if view.__name__ in pieces]
    if not meant:
        return None
    return meant[0].unknown(error.name or (pieces[1] if pieces[0] else pieces[3]))


def site_of(error: BaseException) -> Site | None:
    """Returns the innermost line of the user's own, or failing that the outermost of a library's."""
    if isinstance(error, Located):
        return error.site
    sites = [
        Site(frame.f_code.co_filename, line, frame.f_code.co_name)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not _is_ours(frame.f_globals.get("__name__", ""))
    ]
    own = [site for site in sites if not is_installed(site.file)]
    if own:
        return own[-1]
    return sites[0] if sites else None


def _is_ours(module: str) -> bool:
    return is_core(module) or module.startswith("vertexflow.runtime")


def with_site(text: str, *sites: Site | None) -> str:
    """Adds a line of the user's to a message, as a traceback names it, or several of which one is to blame."""
    lines = "\n  or ".join(str(site) for site in sites if site)
    return f"{text}\n  {lines}" if lines else text


def describe_obstacles(refusal: Uncompilable) -> str:
    """Returns each thing that stops a program from compiling, with its line."""
    described = [with_site(each.reason, each.site) for each in refusal.obstacles]
    return (
        described[0]
        if len(described) == 1
        else "\n- ".join([f"{len(described)} things stop it from compiling", *described])
    )
