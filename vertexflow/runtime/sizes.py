"""The nodes and cores that a graph would have with other numbers of workers."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING

from vertexflow.errors import ClusterError
from vertexflow.runtime.costs import Size
from vertexflow.runtime.crew import usable_cores

if TYPE_CHECKING:
    from vertexflow.runtime.placement import Request


def sizes_on_this_machine(counts: Sequence[int] | None, present: int, threads: int | None) -> list[Size]:
    return [_here(0, present), *(_here(count, threads) for count in sorted(set(counts or [0])))]


def _here(count: int, threads: int | None) -> Size:
    return Size(count, 1, _cores(usable_cores(), max(1, count), threads))


def _cores(cpus: int, workers: int, threads: int | None) -> int:
    return min(cpus, workers * (threads or max(1, cpus // workers)))


def sizes_on_ray(
    counts: Sequence[int] | None, request: "Request", homes: Sequence[str], present: Sequence[int], threads: int | None
) -> list[Size]:
    """`homes` and `present` are the node and the threads of each worker that there is."""
    from vertexflow.runtime.placement import choose, suitable_nodes

    # What the present workers reserve would be free again.
    free = {node.name: node.room for node in suitable_nodes(request)}
    nodes = [
        node._replace(room=min(node.room, free.get(node.name, 0) + homes.count(node.name)))
        for node in suitable_nodes(request._replace(resources={}))
    ]
    cpus, used = {node.name: node.cpus for node in nodes}, Counter[str]()
    for home, own in zip(homes, present, strict=True):
        used[home] += own
    now = Size(len(homes), len(used), sum(min(own, cpus.get(home, own)) for home, own in used.items()))
    if not counts:
        most = sum(min(node.room, node.cpus) for node in nodes)  # more workers than cores gain nothing
        ladder = [*range(1, 9), *(step << shift for shift in range(2, 9) for step in (3, 4)), len(nodes), most]
        counts = [now.workers, *(count for count in ladder if 0 < count <= most)]
    sizes = [now]
    for count in sorted(set(counts)):
        places = Counter(choose(nodes, count, request.bytes) if count else ())
        if places.total() < count:
            raise ClusterError(f"cannot estimate for {count} workers: there is room for {places.total()}")
        size = Size(count, len(places), sum(_cores(node.cpus, many, threads) for node, many in places.items()))
        sizes.append(now if count == now.workers else size if count else _here(0, threads))
    return sizes
