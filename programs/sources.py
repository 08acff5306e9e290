"""The vertices that a search starts from."""

from typing import Any

import numpy as np

import vertexflow as vf

FEWEST_SAMPLES = 2  # A search says nothing about its own source, whose estimate needs another.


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
    wanted = graph.num_vertices if samples is None else max(samples, FEWEST_SAMPLES)
    return {"sources": [], "samples": min(wanted, graph.num_vertices)}


def drawn(peer: vf.Peer, sources: list[vf.Id], samples: int) -> Any:
    """The numbers of the sources, or if there are none of a sample, which is the same on every peer."""
    if sources:
        return np.array([peer.number(source) for source in sources], np.int64)
    return np.arange(samples) if samples == len(peer.ids) else np.argsort(peer.random())[:samples]


def extrapolation(peer: vf.Peer, sample: Any) -> Any:
    """Returns the factor, for each of the peer's own vertices, from a sum over the sample to one over all the others.

    A vertex that is in the sample has one source fewer to go by.
    """
    sampled = np.isin(np.arange(peer.start, peer.stop), sample)
    return (len(peer.ids) - 1) / np.maximum(len(sample) - sampled, 1)
