"""Finds the references that a function holds at each statement, so that it can drop them when it raises.

Numba returns from a failure at once, and would leak every array and list that was in use.
"""

from collections.abc import Callable, Mapping

from numba.core import ir


def held_at_start(blocks: Mapping[int, ir.Block], counted: Callable[[str], bool]) -> dict[int, frozenset[str]]:
    """Returns, for each block, the variables with a reference count that may have a value when it starts."""
    held = dict.fromkeys(blocks, frozenset[str]())
    waiting = sorted(blocks, reverse=True)
    while waiting:
        label = waiting.pop()
        names = held[label]
        for statement in blocks[label].body:
            names = held_after(statement, names, counted)
        for successor in blocks[label].terminator.get_targets():
            if not names <= held[successor]:
                held[successor] |= names
                waiting.append(successor)
    return held


def held_after(statement: ir.Stmt, before: frozenset[str], counted: Callable[[str], bool]) -> frozenset[str]:
    """Returns the variables with a reference count that may have a value after a statement."""
    if isinstance(statement, ir.Del):
        return before - {statement.value}
    if isinstance(statement, ir.Assign) and counted(statement.target.name):
        return before | {statement.target.name}
    return before
