"""An edge cut into runs of consecutive ids, which keeps the locality that the ids have.

After Zhu et al., "Gemini: A Computation-Centric Distributed Graph Processing System" (2016).
"""

import numpy as np

import vertexflow as vf

from .arrays import Parts

# Beside its arcs, a vertex counts as this many arcs of work for each other part. The figure is Gemini's.
WORK_PER_OTHER_PART = 8.0


class Chunk(vf.ShardedPartitioner):
    """Gives each part a run of consecutive ids, with its share of the work."""

    def place_span(self, span: vf.Span) -> Parts:
        each = WORK_PER_OTHER_PART * (span.parts - 1)
        weights = span.degrees + each
        middles = span.degrees_before + each * span.first + np.cumsum(weights) - weights / 2
        return span.part_at(middles / max(span.total_degree + each * span.num_vertices, 1))
