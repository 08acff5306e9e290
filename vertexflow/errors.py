"""Defines every error and warning that users see."""

import sys
import traceback
import warnings


class Error(Exception):
    """Something went wrong that a user can put right. The message names the cause."""


class InputError(Error):
    """A file, a table, an id or an option is wrong."""


class CycleError(InputError):
    """The graph has a cycle that leaves the question without an answer."""


class DivergenceError(InputError):
    """An iteration grows without bound on this graph with these parameters."""


class ProgramError(Error):
    """A program is malformed, or raised while it ran."""


class ClusterError(Error):
    """The workers could not be started or kept alive."""


class StorageError(Error):
    """A saved graph, a checkpoint or an output could not be written or read back."""


class OutOfMemoryError(Error, MemoryError):
    """A load, a run or a query needed more memory than its process could get."""


class CompileWarning(UserWarning):
    """A program could not be compiled, and runs interpreted."""


class ConvergenceWarning(UserWarning):
    """A run hit a limit before it converged."""


class DeadlineWarning(UserWarning):
    """No number of workers is predicted to finish a run in time."""


class RecoveryWarning(UserWarning):
    """A worker or a checkpoint was lost, and the run goes on without it."""


def warn(message: str, category: type[Warning]) -> None:
    """Issues a warning that points at the user's own call, however deep inside Vertexflow it arises."""
    depth = 1
    for frame, _ in traceback.walk_stack(sys._getframe()):
        if frame.f_globals.get("__name__", "").partition(".")[0] not in ("vertexflow", "vertexflow_networkx"):
            break
        depth += 1
    warnings.warn(message, category, stacklevel=depth)
