"""Times updates of a graph against building it anew, and a query through `attach` against the publisher's."""

import numpy as np
import pandas as pd

import vertexflow as vf
from benchmarks.measure import CORES, in_new_process, memory, race, report, scratch, slowdown, speedup
from vertexflow import programs


def payments(count, accounts, seed):
    """Returns random edges between text ids."""
    ends = np.random.default_rng(seed).integers(accounts, size=(2, count))
    return pd.DataFrame(
        {name: "account-" + pd.Series(ids).astype(str) for name, ids in zip(("source", "target"), ends, strict=True)}
    )


def a_new_day(old=4_000_000, new=20_000, accounts=3_300_000):
    """Adds a few edges and updates the components, against reading all the edges and finding those from nothing."""
    edges, batch = payments(old, accounts, 0), payments(new, accounts, 1)
    both = pd.concat([edges, batch], ignore_index=True)
    graph = vf.from_edges(edges, workers=0, threads=CORES)
    before = programs.connected_components(graph)
    (updating, updated), (starting_over, expected) = race(
        lambda: programs.connected_components(graph.with_edges(batch), start=before),
        lambda: programs.connected_components(vf.from_edges(both, workers=0, threads=CORES)),
    )
    pd.testing.assert_frame_equal(updated.to_pandas(), expected.to_pandas())
    what = f"{new:,} edges more among {graph.num_vertices:,} text ids, and components"
    speedup(what, updating, starting_over, least=10)


class Rewire(vf.Pregel[vf.Vertex, int]):
    """A few vertices swap their out-edges for a loop."""

    def compute(self, vertex, messages):
        if self.superstep == 0 and vertex.random() < 1e-4:
            for edge in vertex.out_edges:
                edge.remove()
            vertex.add_edge(vertex.id)
        vertex.vote_to_halt()


def mutation(count=16_000_000, vertices=2_000_000):
    """Times a run whose one superstep changes about 2,000 edges, against a build of the graph."""
    ends = np.random.default_rng(0).integers(vertices, size=(2, count))
    edges = pd.DataFrame({"source": ends[0], "target": ends[1]})
    graph = vf.from_edges(edges, workers=0, threads=CORES)
    graph.run(Rewire())
    (mutating, result), (building, _) = race(
        lambda: graph.run(Rewire()), lambda: vf.from_edges(edges, workers=0, threads=CORES)
    )
    changed = result.graph.edges()
    rewired = np.setdiff1d(changed.source[changed.source == changed.target], edges.source[ends[0] == ends[1]])
    assert len(rewired) > 100 and changed.source.isin(rewired).sum() == len(rewired)
    slowdown("a superstep that changes a few edges, over a build", mutating, building, most=0.2)


def many_updates(count=1000, size=200_000, batch=10):
    """Returns the seconds for each of the first and the last hundred updates, and the bytes that all have added."""
    graph = vf.from_edges(payments(size, size // 2, 0), workers=0, threads=CORES)
    seeds = iter(range(1, 2 * count))

    def update():
        nonlocal graph
        graph = graph.with_edges(payments(batch, size, next(seeds)))

    race(update, rounds=20)
    held = memory("VmRSS")
    early, *_, late = (race(update, rounds=100)[0][0] for _ in range(count // 100))
    assert graph.num_edges == size + (count + 20) * batch
    return early, late, memory("VmRSS") - held


def updates():
    a_new_day()
    mutation()
    early, late, grown = in_new_process(many_updates)
    slowdown("the last hundred of 1,000 updates, over the first", late, early, most=1.5)
    report("MB that those add to the process", grown / 1e6)


def attached(vertices=1_000_000, degree=10):
    """Times the same query on a published graph, through the publisher's own graph and through `attach`."""
    import ray

    from vertexflow.runtime.ray.head import keep_ray_private

    keep_ray_private()
    ray.shutdown()
    ray.init(num_cpus=CORES, include_dashboard=False, logging_level="ERROR")
    ends = np.random.default_rng(0).integers(vertices, size=(2, vertices * degree))
    with vf.from_edges(pd.DataFrame({"source": ends[0], "target": ends[1]}), workers=2) as graph:
        graph.publish("random", storage=scratch() / "published")
        with vf.attach("random") as client:
            ours, theirs = iter(ends[0].tolist()), iter(ends[0].tolist())
            (through_attach, found), (by_publisher, expected) = race(
                lambda: client.neighborhood(next(ours), 2), lambda: graph.neighborhood(next(theirs), 2), rounds=301
            )
        vf.unpublish("random")
    ray.shutdown()
    pd.testing.assert_frame_equal(found, expected)
    slowdown("a 2-hop search through attach, over the publisher's", through_attach, by_publisher, most=1.1)


SUITES = {"updates": updates, "attach": attached}
