"""The clock tells a program where its run has got to."""

from vertexflow.compiler.frames import Frame

# The passes of one superstep draw different random numbers, as each has its own phase.
INIT_PHASE = -1
COMPUTE_PHASE = 0
GATHER_PHASE, APPLY_PHASE, SCATTER_PHASE = 1, 2, 3
ORDER_PHASE = 4


class Clock(Frame):
    superstep: int
    phase: int
    num_vertices: int  # without those that have been removed
    num_edges: int
    seed: int
