"""Keeps a union-find forest of one peer's slots.

`parents` has each slot's parent, which is never a higher slot. A root is its own parent.
"""

import vertexflow as vf

from .arrays import Integers


@vf.kernel
def find_root(parents: Integers, slot: int) -> int:
    """Returns the root of a slot's tree, and halves the path to it on the way."""
    while int(parents[slot]) != slot:
        parents[slot] = parents[parents[slot]]
        slot = int(parents[slot])
    return slot


@vf.kernel
def unite(parents: Integers, a: int, b: int) -> None:
    """Joins the trees of two slots. The lower root stays one."""
    a, b = find_root(parents, a), find_root(parents, b)
    parents[max(a, b)] = min(a, b)


@vf.kernel
def flatten(parents: Integers) -> None:
    """Makes every slot's parent its root."""
    for slot in range(len(parents)):
        parents[slot] = parents[parents[slot]]  # a parent is lower, so it points at its root already
