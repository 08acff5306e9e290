"""The algorithm library. In a clone it lies beside the package, and a type checker knows it by that name."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import programs
else:
    from vertexflow import programs

__all__ = ["programs"]
