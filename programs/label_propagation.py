"""Label propagation: each vertex takes the `label` that most of its neighbours have.

After Raghavan, Albert and Kumara, "Near linear time algorithm to detect community structures in large-scale
networks" (2007). With a number of iterations it is LDBC Graphalytics' CDLP.
"""

from typing import Any

import vertexflow as vf


class Voter(vf.Vertex):
    label: vf.Id


class LabelPropagation(vf.Pregel[Voter, vf.Id]):
    iterations: int | None
    restless = vf.Aggregator[bool](vf.Max)

    def compute(self, vertex: Voter, messages: vf.Messages[vf.Id]) -> None:
        if messages:
            labels = sorted(messages)
            winner, most, own, run = labels[0], 0, 0, 0
            for i, label in enumerate(labels):
                run = run + 1 if i > 0 and label == labels[i - 1] else 1
                own += label == vertex.label
                if run > most:
                    winner, most = label, run
            if self.iterations is not None:
                vertex.label = winner
            elif own < most:
                # If all moved at once, neighbours could swap labels for ever.
                self.restless.add(True)
                if vertex.random() < 0.5:
                    vertex.label = winner
        if self.superstep == self.iterations:
            vertex.vote_to_halt()
        else:
            vertex.broadcast(vertex.label, along="all")

    def master(self) -> None:
        if self.iterations is None and self.superstep > 0 and not self.restless.value:
            self.halt()


def label_propagation(graph: vf.Graph, iterations: int | None = None, **options: Any) -> vf.Result:
    """A community `label` for each vertex, which is one of the graph's ids.

    Every edge votes at both ends, loops and repeats too, whatever its direction and weight. Ties go to the
    smallest label. With `iterations`, all vertices move at once that many times. Without, a random half moves
    in each superstep, until every vertex has one of its neighbours' commonest labels.

    >>> graph = vf.from_edges([(4, 9)], directed=False, workers=0)
    >>> label_propagation(graph).to_pandas()["label"].nunique()
    1
    """
    if iterations is None:
        options.setdefault("max_supersteps", 1000)
    elif iterations < 0:
        raise vf.InputError(f"iterations must be 0 or more, not {iterations}")
    return graph.run(LabelPropagation(iterations=iterations), **options)
