"""An edge cut into runs of consecutive ids that counts only vertices."""

import numpy as np

import vertexflow as vf

from .arrays import Parts


class Range(vf.ShardedPartitioner):
    """Gives each part a run of consecutive ids, with its share of the vertices, whatever their degrees."""

    def place_span(self, span: vf.Span) -> Parts:
        return span.part_at((span.first + np.arange(len(span.degrees)) + 0.5) / max(span.num_vertices, 1))
