"""Starts the private Ray, connects this process to it, and leaves no trace of it in Ray once it has ended."""

import atexit
import logging
import os
import pkgutil
import secrets
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

import ray
from ray.job_config import JobConfig

from vertexflow.errors import ClusterError
from vertexflow.runtime.ray import head, internals
from vertexflow.runtime.ray.environment import Environment, set_variables
from vertexflow.system import usable_cores

# These hold while the driver connects to the private Ray. The listener would print losses to standard output.
DRIVER_PATCHES = head.SWITCH_PATCHES | {"ray._private.worker.listen_error_messages": head.do_nothing}
HAS_TOKENS = tuple(map(int, ray.__version__.split(".")[:2])) >= (2, 52)
_NO_TIP_ON_GPUS = {"RAY_ACCEL_ENV_VAR_OVERRIDE_ON_ZERO": "0"}  # without it, older versions warn in each `ray.init()`
_SHOWN_LOG_CHARACTERS = 1500  # from the end of the log of a head node that failed to start


class PrivateRay:
    """Starts `head.py` and connects to it. It stays up until it is stopped, so only the first graph waits.

    Until then each call of `ray.init` becomes `around_init(init, *args, **kwargs)`, where `init` is Ray's own.
    """

    def __init__(self, around_init: Callable[..., object]) -> None:
        self.session = object()  # it is no session of Ray's, until there is one
        self.environment = Environment.now()  # as the node's processes inherit it
        self._undo = ExitStack()
        authentication = _authentication()
        with tempfile.TemporaryFile("w+") as log:
            self._head = subprocess.Popen(
                [sys.executable, "-P", head.__file__, str(usable_cores())],
                env=self.environment.variables | authentication,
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
                self._connect(address, authentication)
                self._undo.callback(internals.intercept("init", around_init))
            except BaseException:
                ray.shutdown()
                self.stop()
                raise
        self.session = internals.own_node()

    def _connect(self, address: str, authentication: Mapping[str, str]) -> None:
        """Connects this process, and leaves its environment and Ray's code as they were."""
        self._undo.callback(_reload_authentication)
        with _with_variables(authentication), _with_patches():
            _reload_authentication()
            job = JobConfig(_py_driver_sys_path=list(self.environment.import_path))
            init_quietly(address, job_config=job)

    def stop(self) -> None:
        """Disconnects, and waits until the head node has ended."""
        atexit.unregister(self.stop)
        if internals.own_node() is self.session:
            ray.shutdown()
        self._undo.close()
        if self._head.returncode is None:
            self._head.communicate("stop\n")


def init_quietly(address: str, **options: Any) -> None:
    """Connects to Ray without its messages, and keeps it from taking over `breakpoint()`."""
    with _with_variables({"PYTHONBREAKPOINT": os.environ.get("PYTHONBREAKPOINT"), **_NO_TIP_ON_GPUS}):
        ray.init(address, logging_level=logging.ERROR, **options)


def _authentication() -> dict[str, str]:
    """Returns the variables that make Ray require a token, which is a new one in no file unless the user has one.

    A process has one token at a time, and the user's own keeps its calls to Ray Jobs on other clusters working.
    """
    if not HAS_TOKENS:
        return {}
    token = os.environ.get("RAY_AUTH_TOKEN", "").strip()
    with suppress(OSError, RuntimeError, UnicodeError):  # there may be no such file, and no home
        path = Path(os.environ.get("RAY_AUTH_TOKEN_PATH") or "~/.ray/auth_token")
        token = token or path.expanduser().read_text().strip()
    return {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": token or secrets.token_hex(), "RAY_ENABLE_K8S_TOKEN_AUTH": "0"}


def _reload_authentication() -> None:
    """Has Ray take its mode of authentication and its token from the environment again. It reads them only once."""
    if HAS_TOKENS:
        ray._config.initialize("")
        pkgutil.resolve_name("ray._raylet:AuthenticationTokenLoader").instance().reset_cache()


@contextmanager
def _with_variables(variables: Mapping[str, str | None]) -> Iterator[None]:
    """Sets environment variables, and then restores them."""
    before = {name: os.environ.get(name) for name in variables}
    set_variables(variables)
    try:
        yield
    finally:
        set_variables(before)


@contextmanager
def _with_patches() -> Iterator[None]:
    """Patches Ray for one `ray.init()`, and then restores it for any cluster that the user may start later."""
    with ExitStack() as undo:
        for target, value in DRIVER_PATCHES.items():
            old = head.patch_ray(target, value)
            undo.callback(head.patch_ray, target, old)
        yield
