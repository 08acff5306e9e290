"""Keeps the environment variables and the import path of the private Ray's workers in step with the driver's.

Those workers are the user's own processes on the same machine, and must open a store with the credentials that the
driver has now. The changes travel as the argument of a call, which Ray neither logs nor lists. The workers of a user's
cluster are sent none.
"""

import os
import sys
import threading
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from vertexflow.engine.worker import Worker

_RAYS_PREFIX = "RAY_"  # variables that begin so tie a process to its own Ray, and are never sent

_ever_changed: set[str] = set()  # a worker that has survived an earlier crew may have any value of these variables


class Environment(NamedTuple):
    """Holds what a process has been told about its surroundings."""

    variables: dict[str, str]
    import_path: list[str]

    @staticmethod
    def now() -> "Environment":
        """Returns this process's present environment."""
        return Environment(dict(os.environ), [path for path in sys.path if path])


class EnvironmentFeed:
    """Sends a crew's actors the changes in the driver's environment since `inherited`, or nothing if that is None."""

    def __init__(self, inherited: Environment | None) -> None:
        self._known = inherited
        self._in_doubt = set(_ever_changed)
        self._sending = threading.Lock()  # so that no thread's job overtakes the changes that another is sending

    def send_changes(self, hosts: Sequence[Any]) -> None:
        """Has each `Host` take over the changes since the last call, before any job that is sent later."""
        if self._known is None:
            return
        with self._sending:
            known, present = self._known, Environment.now()
            if present == known and not self._in_doubt:
                return
            changed = {name for name, _ in present.variables.items() ^ known.variables.items()} | self._in_doubt
            _ever_changed.update(changed)
            variables = {name: present.variables.get(name) for name in changed if not name.startswith(_RAYS_PREFIX)}
            for host in hosts:
                host.call.remote(_take_over, (variables, present.import_path))
            self._known, self._in_doubt = present, set()


def _take_over(worker: Worker, variables: Mapping[str, str | None], import_path: Sequence[str]) -> None:
    set_variables(variables)
    sys.path += [path for path in import_path if path not in sys.path]


def set_variables(variables: Mapping[str, str | None]) -> None:
    """Sets these environment variables, and removes those whose value is None."""
    for name, value in variables.items():
        if value is None:
            os.environ.pop(name, None)
        else:
            os.environ[name] = value
