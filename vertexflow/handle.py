"""The driver's hold on a graph, which each group of `Graph`'s methods builds on."""

from collections.abc import Callable
from typing import Any, Self

from vertexflow.model.facts import Facts
from vertexflow.runtime.cluster import Cluster, Resident


class Handle:
    def __init__(self, cluster: Cluster, resident: Resident[Facts], owns_cluster: bool) -> None:
        self._cluster, self._resident, self._owns_cluster = cluster, resident, owns_cluster
        facts = resident.value
        self.num_vertices, self.num_edges, self.directed = facts.num_vertices, facts.num_edges, facts.directed
        self.bipartite = facts.bipartite
        self.vertex_columns, self.edge_columns = facts.vertex_columns, facts.edge_columns
        self._index = ("side", "id") if facts.bipartite else ("id",)

    def _gather(self, job: Callable[..., Any], *arguments: Any) -> list[Any]:
        """Each worker's result of `job(worker, key, *arguments)`."""
        return self._resident.use(lambda: self._cluster.run(job, self._resident.key, *arguments))

    def _derive(self, job: Callable[..., Any], *arguments: Any, parent: Resident[Any] | None = None) -> Self:
        """The graph that `job(worker, new key, parent's key, *arguments)` makes on the same workers."""
        cluster, source = self._cluster, parent or self._resident
        source_key = source.key  # the recipe must not keep the parent's arrays alive
        resident = Resident(cluster, lambda key: cluster.run(job, key, source_key, *arguments)[0], source)
        return type(self)(cluster, resident, owns_cluster=False)
