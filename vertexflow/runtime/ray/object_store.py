"""Lets an actor of one crew fetch what an actor of another has made, without it passing through the driver."""

from __future__ import annotations

from dataclasses import dataclass

import ray

from vertexflow.errors import ClusterError


@dataclass(frozen=True)
class InObjectStore:
    """These bytes are `Stored` by Ray. As a call's result they belong to the driver, and so outlive their actor."""

    reference: ray.ObjectRef[bytes]

    def fetch(self) -> bytes:
        try:
            return ray.get(self.reference)
        except ray.exceptions.RayError as error:
            raise ClusterError(f"what a worker had stored for another is lost ({type(error).__name__})") from None
