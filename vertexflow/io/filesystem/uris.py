"""Turns a path or a URI into a pyarrow file system, and keeps a URI's secrets out of every message."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple
from urllib.parse import quote, unquote

import pyarrow as pa
from pyarrow import fs

from vertexflow.errors import Error

_SCHEME = re.compile(r"([A-Za-z][\w+.:-]+)://|(file):(?=/)")
# What `pathlib.Path` makes of a URI. As a local path, it would send the data to a folder named `s3:`.
_ONE_SLASH = re.compile(r"(?i)(s3[an]?|gc?s|abfss?|hdfs|viewfs|hf|https?|fsspec\+[\w:]+):/(?!/)")
_ALIASES = {"s3a": "s3", "s3n": "s3"}  # Hadoop's names
_BUCKET_SCHEMES = ("s3", "gs", "gcs", "fsspec+s3")  # after which a colon starts a secret, and never a port
_OPTIONS = re.compile(r"\?(?=[\w.-]+=)")  # any other question mark is a wildcard
_HIDDEN = "***"


class Uri(NamedTuple):
    """The parts of a URI as they were typed. `login` ends in its `@`, and `options` starts with its `?`."""

    scheme: str
    login: str
    location: str  # the host or the bucket, and the path
    options: str

    @staticmethod
    def parse(text: str) -> "Uri | None":
        """Splits a URI into its parts, or returns None for a local path.

        Unlike `urlsplit`, this allows a `/` in a secret and a `?` in a path.
        """
        start = _SCHEME.match(text)
        if start is None:
            return None
        scheme, rest = (start[1] or start[2]).lower(), text[start.end() :]
        scheme = _ALIASES.get(scheme, scheme)
        not_a_port = "" if scheme in _BUCKET_SCHEMES else r"(?!\d+[/?])"
        found = re.match(rf"(?s)([^/:?]*:{not_a_port}.*?|[^/?]*)@(?=[^/@?]*([/?]|$))", rest)
        login = found.group() if found else ""
        location, *options = _OPTIONS.split(rest[len(login) :], maxsplit=1)
        return Uri(scheme, login, location, "".join(f"?{each}" for each in options))

    def shown(self) -> str:
        """Returns the URI without its login and options. Azure's `container@account` is no login."""
        is_secret = self.login and not (self.scheme.startswith("abfs") and ":" not in self.login)
        return f"{self.scheme}://{_HIDDEN + '@' if is_secret else self.login}{hide_secrets(self.location)}"

    def for_pyarrow(self) -> str:
        """Returns the URI with the escapes that pyarrow's own parser needs. fsspec takes it as it is."""
        if self.scheme.startswith("fsspec+") or self.scheme == "hf":
            return f"{self.scheme}://{self.login}{self.location}{self.options}"
        host, slash, path = self.location.partition("/")
        host = "" if (self.scheme, host) == ("file", "localhost") else host
        login = self.login and _escaped(self.login[:-1], keep=":") + "@"
        return f"{self.scheme}://{login}{host}{slash}{_escaped(path, keep='/')}{self.options}"


def _escaped(text: str, keep: str) -> str:
    """Percent-encodes the text, and leaves the escapes that it already has."""
    return quote(re.sub(r"%(?![0-9A-Fa-f]{2})", "%25", text), safe=keep + "%")


def shown(path: str | os.PathLike[str]) -> str:
    """Returns a path as a message may show it."""
    text = os.fspath(path)
    uri = Uri.parse(text.replace(":/", "://", 1) if _ONE_SLASH.match(text) else text)
    return uri.shown() if uri else hide_secrets(text)


def hide_secrets(text: str) -> str:
    """Takes the login and the options out of each URI in a text, such as the SAS token in one of Azure's errors."""
    text = re.sub(r"(\w:/+)[^\s/:'\"]*:[^\s'\"]*@", rf"\1{_HIDDEN}@", text)
    return re.sub(r"(\w:/[^\s'\"]*?)\?[\w.-]+=[^\s'\"]*", r"\1", text)


def split_options(path: str) -> tuple[str, str]:
    """Returns what comes before a URI's options, and the options. A local path has none."""
    uri = Uri.parse(path)
    options = uri.options if uri else ""
    return path.removesuffix(options), options


def locate(path: str | os.PathLike[str]) -> tuple[fs.FileSystem, str]:
    """Returns the file system and the path on it, which is absolute as a worker has another working directory."""
    text = os.fspath(path)
    uri = Uri.parse(text)
    if uri is None:
        if _ONE_SLASH.match(text):
            raise OSError("a URI needs two slashes after its scheme. Pass it as a string, as a Path drops one")
        return fs.LocalFileSystem(), os.path.abspath(os.path.expanduser(text)).replace(os.sep, "/")
    try:
        system, inner = fs.FileSystem.from_uri(uri.for_pyarrow())
    except Exception as error:  # fsspec's back ends raise errors of their own
        reason = hide_secrets(str(error).replace(uri.for_pyarrow(), uri.shown()))
        if password := uri.login[:-1].partition(":")[2]:
            reason = reason.replace(password, _HIDDEN).replace(unquote(password), _HIDDEN)
    else:
        if "://" in inner:
            return fs.PyFileSystem(_WebFile(system, inner, uri.shown())), uri.shown()
        return system, inner.rstrip("/")
    raise OSError(reason)  # out here, so that the first error, which quotes the URI, is not chained to it


class _WebFile(fs.FSSpecHandler):  # type: ignore[misc]
    """Serves one file under a name without secrets, where fsspec's path for it is the whole URL."""

    def __init__(self, system: fs.PyFileSystem, url: str, name: str) -> None:
        super().__init__(system.handler.fs)
        self._url, self._name = url, name

    def get_file_info(self, paths: list[str]) -> list[fs.FileInfo]:
        (found,) = super().get_file_info([self._url])
        return [
            fs.FileInfo(path, found.type if path == self._name else fs.FileType.NotFound, size=found.size)
            for path in paths
        ]

    def get_file_info_selector(self, selector: fs.FileSelector) -> list[fs.FileInfo]:
        return []

    def open_input_file(self, path: str) -> pa.NativeFile:
        return super().open_input_file(self._url if path == self._name else path)


@contextmanager
def reported_as(kind: type[Error], start: str, *also: type[Exception]) -> Iterator[None]:
    """Raises a file system's failure as an error of the class `kind`, whose message begins with `start`.

    No secret stays in the message or in its chain. Errors of the classes `also` are treated in the same way.
    """
    try:
        yield
    except MemoryError:  # Arrow's is an `ArrowException` too, but no fault of the file system
        raise
    except (OSError, NotImplementedError, pa.ArrowException, *also) as error:
        ours = kind(f"{start}: {hide_secrets(str(error))}")
        try:
            raise ours from None
        finally:
            ours.__context__ = None
