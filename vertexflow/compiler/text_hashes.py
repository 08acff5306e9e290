"""Turns a string into the hash that compiled code holds in its place."""

import hashlib


def hash_text(text: str) -> tuple[int, int]:
    """Returns the two words that stand for a string in compiled code."""
    words = hashlib.blake2b(text.encode(errors="surrogatepass"), digest_size=16).digest()
    return int.from_bytes(words[:8], signed=True), int.from_bytes(words[8:], signed=True)
