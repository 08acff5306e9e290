"""Makes the allocators give freed memory back to the system, which they would otherwise keep for later."""

import pyarrow as pa

from vertexflow.system import trim_heap

_LEAST_TO_RELEASE = 2**18  # items. A step on fewer frees too little to be worth the call.


def release_free_memory() -> None:
    """Has Arrow's allocator and C's each give back what is free, as neither can reuse what the other keeps."""
    pa.default_memory_pool().release_unused()
    trim_heap()


def release_after(items: int) -> None:
    """Releases what is free after a step on so many vertices or edges, unless those are few."""
    if items >= _LEAST_TO_RELEASE:
        release_free_memory()
