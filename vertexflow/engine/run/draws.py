"""Draws the random numbers of programs. Each follows from its inputs alone, so it is the same on any layout."""

import numpy as np

from vertexflow.compiler.dialects import engine_code
from vertexflow.compiler.kernels import Kernel
from vertexflow.engine.arrays import Floats, Integers, Ranks
from vertexflow.engine.run.clock import Clock


@Kernel
@engine_code
def draw(seed: int, rank: int, superstep: int, turn: int) -> float:
    """Returns a number in [0, 1). `turn` tells a vertex's draws in one superstep apart.

    It applies the finaliser of SplitMix64 after each input. Its constants are written signed, and the masks make the
    shifts logical.
    """
    state = seed
    for word in (rank, superstep, turn):
        state += word * -0x61C8864680B583EB + 1
        state = (state ^ (state >> 30 & 0x3FFFFFFFF)) * -0x40A7B892E31B1A47
        state = (state ^ (state >> 27 & 0x1FFFFFFFFF)) * -0x6B2FB644ECCEEE15
        state ^= state >> 31 & 0x1FFFFFFFF
    return (state >> 11 & 0x1FFFFFFFFFFFFF) / 9007199254740992.0  # the upper 53 bits, over 2**53


def first_draws(clock: Clock, ranks: Ranks) -> Floats:
    """Returns the first draw of each of these vertices in the current superstep."""
    draws = np.empty(len(ranks))
    _draw_each(clock.seed, ranks.astype(np.int64), clock.superstep, draws)
    return draws


@Kernel
@engine_code
def _draw_each(seed: int, ranks: Integers, superstep: int, draws: Floats) -> None:
    for index in range(len(ranks)):
        draws[index] = draw(seed, ranks[index], superstep, 1)
