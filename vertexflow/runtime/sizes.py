"""Works out the nodes and cores that a graph would have with other numbers of workers."""

from collections import Counter
from collections.abc import Sequence

from vertexflow.errors import ClusterError
from vertexflow.runtime.costs import Size
from vertexflow.runtime.crew import Crew
from vertexflow.runtime.nodes import Node, Request, choose_nodes
from vertexflow.system import usable_cores

# The numbers of workers to estimate for, unless the user names some: each up to 8, and then two for each doubling.
_USUAL_COUNTS = (1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256, 384, 512, 768, 1024)


def sizes_on_this_machine(counts: Sequence[int] | None, crew: Crew, threads: int | None) -> list[Size]:
    """Returns the size of a crew in this process, and then that of each number of workers on this machine.

    `threads` is what the user asked for on each worker, if anything.
    """
    return [_local_size(0, crew.threads[0]), *(_local_size(count, threads) for count in sorted(set(counts or [0])))]


def sizes_on_ray(counts: Sequence[int] | None, crew: Crew, threads: int | None, request: Request) -> list[Size]:
    """Returns the size of a crew of actors, and then that of each number of workers on the nodes that suit."""
    nodes = _nodes_without(crew, request)
    present = _present_size(crew, nodes)
    if not counts:
        most = sum(min(node.room, node.cpus) for node in nodes)  # more workers than cores gain nothing
        counts = [present.workers, *(count for count in (*_USUAL_COUNTS, len(nodes), most) if 0 < count <= most)]
    sizes = [present]
    for count in sorted(set(counts)):
        size = _size_on(nodes, count, threads, request.needed_bytes) if count else _local_size(0, threads)
        sizes.append(present if count == present.workers else size)
    return sizes


def _nodes_without(crew: Crew, request: Request) -> list[Node]:
    """Returns the nodes that suit a request, with the room that they would have if the crew reserved nothing."""
    from vertexflow.runtime.ray.scheduling import suitable_nodes  # a graph in this process never imports Ray

    free = {node.name: node.room for node in suitable_nodes(request)}
    return [
        node._replace(room=min(node.room, free.get(node.name, 0) + crew.nodes.count(node.name)))
        for node in suitable_nodes(request._replace(resources={}))
    ]


def _present_size(crew: Crew, nodes: Sequence[Node]) -> Size:
    cpus = {node.name: node.cpus for node in nodes}
    threads_by_node = Counter[str]()
    for name, threads in zip(crew.nodes, crew.threads, strict=True):
        threads_by_node[name] += threads
    cores = sum(min(threads, cpus.get(name, threads)) for name, threads in threads_by_node.items())
    return Size(workers=len(crew.nodes), nodes=len(threads_by_node), cores=cores)


def _size_on(nodes: list[Node], workers: int, threads: int | None, needed_bytes: int) -> Size:
    workers_by_node = Counter(choose_nodes(nodes, workers, needed_bytes))
    if workers_by_node.total() < workers:
        raise ClusterError(f"cannot estimate for {workers} workers: there is room for {workers_by_node.total()}")
    cores = sum(_cores_used(node.cpus, count, threads) for node, count in workers_by_node.items())
    return Size(workers=workers, nodes=len(workers_by_node), cores=cores)


def _local_size(workers: int, threads: int | None) -> Size:
    return Size(workers=workers, nodes=1, cores=_cores_used(usable_cores(), max(1, workers), threads))


def _cores_used(cpus: int, workers: int, threads: int | None) -> int:
    """Returns how many of a node's cores its workers would keep busy. By default they share them equally."""
    return min(cpus, workers * (threads or max(1, cpus // workers)))
