"""The `vertexflow` command: its entry point, which turns errors into messages and exit codes."""

import gc
import os
import sys
import warnings
from collections.abc import Sequence
from io import TextIOWrapper

from vertexflow.cli.commands import dispatch
from vertexflow.errors import Error

# A shell reports a death by a signal as 128 plus the signal's number.
EXIT_INTERRUPTED = 130  # SIGINT
EXIT_BROKEN_PIPE = 141  # SIGPIPE


def main(argv: Sequence[str] | None = None) -> int:
    """Runs the command with these arguments, by default the process's own, and returns its exit code."""
    if argv is None:  # The process is the command's own, so what is imported by now stays to its end.
        gc.freeze()  # Each collection would walk all of that, which takes a tenth of a short run.
    output = sys.stdout
    if isinstance(output, TextIOWrapper):
        output.reconfigure(encoding="utf-8")  # whatever the locale, as in the files that are read and written
    try:
        with warnings.catch_warnings():
            warnings.showwarning = _show_warning
            dispatch(list(sys.argv[1:] if argv is None else argv), output)
        output.flush()
    except Error as error:
        print(f"vertexflow: error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt as interrupt:
        print(f"vertexflow: {str(interrupt) or 'interrupted'}", file=sys.stderr)
        return EXIT_INTERRUPTED
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), output.fileno())  # Python flushes it again at exit
        return EXIT_BROKEN_PIPE
    return 0


def _show_warning(message: Warning | str, *details: object, **more: object) -> None:
    """Prints a warning on one line, without the file and the line of code."""
    print("vertexflow: warning:", *str(message).split(), file=sys.stderr)
