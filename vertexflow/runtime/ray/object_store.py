"""Lets an actor of one crew fetch what an actor of another has made, without it passing through the driver."""

from __future__ import annotations

from dataclasses import dataclass

import ray

from vertexflow.runtime.crew import StoredLost
from vertexflow.system import release_shared_pages

_STORE_FILE = "/dev/shm/plasma"  # begins the name of the store's main file, which a process maps once and for good


@dataclass(frozen=True)
class InObjectStore:
    """Refers to bytes `Stored` by Ray. As a call's result they belong to the driver, and so outlive their actor."""

    reference: ray.ObjectRef[bytes]

    def fetch(self) -> bytes:
        try:
            return ray.get(self.reference)
        except ray.exceptions.RayError as error:
            raise StoredLost(f"what a worker had stored for another is lost ({type(error).__name__})") from None
        finally:
            release_store_pages()


def release_store_pages() -> None:
    """Takes the pages of the object store out of this process's memory. They are shared, and keep their contents.

    Ray frees objects only about once a second. So a process that streams them touches up to a hundred objects' worth
    of pages, which would all count against its budget.
    """
    release_shared_pages(_STORE_FILE)
