"""Counts the bytes of input that this process has read, after any unpacking, so that a load can show its progress."""

_bytes_read = 0


def note_read(count: int) -> None:
    """Adds `count` bytes to the total."""
    global _bytes_read
    _bytes_read += count


def bytes_read() -> int:
    """Returns the total since the process began."""
    return _bytes_read
