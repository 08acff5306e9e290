"""The vertices that a search starts from."""

from typing import Any

import numpy as np

import vertexflow as vf


def listed(source: Any) -> list[Any]:
    """One id, or a collection of them. A tuple is one id, as a bipartite graph's are."""
    several = hasattr(source, "__iter__") and not isinstance(source, str | bytes | tuple)
    sources = list(dict.fromkeys(source)) if several else [source]
    if not sources:
        raise vf.InputError("a search needs at least one source")
    return sources


def sampling(graph: vf.Graph, sources: Any, samples: int | None) -> dict[str, Any]:
    """The parameters of a program that calls `drawn`."""
    if samples is not None and (sources is not None or samples < 1):
        raise vf.InputError("give either sources or samples, which must be 1 or more")
    if sources is not None:
        given = listed(sources)
        return {"sources": given, "samples": len(given)}
    return {"sources": [], "samples": min(samples or graph.num_vertices, graph.num_vertices)}


def drawn(peer: vf.Peer, sources: list[vf.Id], samples: int) -> Any:
    """The numbers of the sources, or if there are none of a sample, which is the same on every peer."""
    if sources:
        return np.array([peer.number(source) for source in sources], np.int64)
    return np.arange(samples) if samples == len(peer.ids) else np.argsort(peer.random())[:samples]
