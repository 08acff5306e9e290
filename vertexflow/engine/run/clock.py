"""The clock tells a program where its run has got to."""

from vertexflow.compiler.frames import Frame

# The passes of one superstep draw different random numbers, as each has its own phase.
INIT_PHASE = -1
COMPUTE_PHASE = 0
GATHER_PHASE, APPLY_PHASE, SCATTER_PHASE = 1, 2, 3
ORDER_PHASE = 4

NEVER = 2**63 - 1  # as the virtual time of the next alarm, if there is none


class Clock(Frame):
    superstep: int
    skipped: int  # by how much the virtual time is ahead of the superstep
    phase: int
    num_vertices: int  # without those that have been removed
    num_edges: int
    seed: int

    def advance(self, counts: bool, skip: int) -> None:
        """Ends a superstep, which `counts` unless it was empty, and skips so much virtual time after it."""
        self.superstep += counts
        if skip:
            self.skipped += skip
