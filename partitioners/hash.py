"""An edge cut that is even on any graph, and blind to its structure."""

import numpy as np

import vertexflow as vf

from .arrays import Parts


class Hash(vf.ShardedPartitioner):
    """Gives each vertex a part by a hash of its rank."""

    def place_span(self, span: vf.Span) -> Parts:
        stream = np.random.PCG64(0)
        stream.advance(span.first)  # so that each draw depends only on the rank
        return span.part_at(np.random.Generator(stream).random(len(span.degrees)))
