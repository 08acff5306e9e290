"""Makes the allocators give freed memory back to the system, which they would otherwise keep for later."""

import ctypes

import pyarrow as pa

_LEAST_TO_RELEASE = 2**18  # items. A step on fewer frees too little to be worth the call.


def release_free_memory() -> None:
    """Has Arrow's allocator and C's each give back what is free, as neither can reuse what the other keeps."""
    pa.default_memory_pool().release_unused()
    trim_heap()


def trim_heap() -> None:
    """Has C's allocator give back what is free, if it can."""
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):  # which only glibc has
        trim(0)


def release_after(items: int) -> None:
    """Releases what is free after a step on so many vertices or edges, unless those are few."""
    if items >= _LEAST_TO_RELEASE:
        release_free_memory()
