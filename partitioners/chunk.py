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
        vertex_work = WORK_PER_OTHER_PART * (span.parts - 1)
        weights = span.degrees + vertex_work
        middles = span.degrees_before + vertex_work * span.first + np.cumsum(weights) - weights / 2
        return span.part_at(middles / max(span.total_degree + vertex_work * span.num_vertices, 1))
