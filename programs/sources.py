"""The vertices that a search starts from."""

from typing import Any, TypedDict

import numpy as np

import vertexflow as vf

from .arrays import Floats, Integers

FEWEST_SAMPLES = 2  # A search says nothing about its own source, whose estimate needs another.


class Sampling(TypedDict):
    """The parameters of a program that searches from some `sources`, or if there are none from a random sample."""

    sources: list[vf.Id]
    samples: int  # the number of searches, either way


def listed(source: Any) -> list[vf.Id]:
    """Returns an id, or a collection of ids, as a list without repeats.

    A tuple is one id, as those of a bipartite graph are.
    """
    several = hasattr(source, "__iter__") and not isinstance(source, str | bytes | tuple)
    sources = list(dict.fromkeys(source)) if several else [source]
    if not sources:
        raise vf.InputError("a search needs at least one source")
    return sources


def sampling(graph: vf.Graph, sources: object, samples: int | None) -> Sampling:
    """Checks a caller's `sources` and `samples`, and returns them as parameters. With neither, all vertices count."""
    if samples is not None and (sources is not None or samples < 1):
        raise vf.InputError("give either sources or samples, which must be 1 or more")
    if sources is not None:
        given = listed(sources)
        return {"sources": given, "samples": len(given)}
    wanted = graph.num_vertices if samples is None else max(samples, FEWEST_SAMPLES)
    return {"sources": [], "samples": min(wanted, graph.num_vertices)}


def drawn(peer: vf.Peer, sources: list[vf.Id], samples: int) -> Integers:
    """The numbers of the sources, or if there are none of a sample, which is the same on every peer."""
    if sources:
        return np.array([peer.number(source) for source in sources], np.int64)
    return np.arange(samples) if samples == len(peer.ids) else np.argsort(peer.random())[:samples]


def extrapolation(peer: vf.Peer, sample: Integers) -> Floats:
    """Returns the factor, for each of the peer's own vertices, from a sum over the sample to one over all the others.

    A vertex that is in the sample has one source fewer to go by.
    """
    sampled = np.isin(np.arange(peer.start, peer.stop), sample)
    return (len(peer.ids) - 1) / np.maximum(len(sample) - sampled, 1)  # type: ignore[no-any-return]
