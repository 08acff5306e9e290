"""Imports the algorithm library. In a clone it lies beside the package, so a type checker knows it as `programs`."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import programs
else:
    from vertexflow import programs

__all__ = ["programs"]
