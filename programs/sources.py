"""Checks or samples the vertices that a search starts from."""

from typing import Any, TypedDict

import vertexflow as vf

FEWEST_SAMPLES = 2  # A search says nothing about its own source, whose estimate needs another.


class Sampling(TypedDict):
    """These are the parameters of a program that searches from one source after another."""

    sources: dict[vf.Id, int]  # with the turn of each, from 0
    scale: float  # from a sum over the sources to the score
    source_scale: float  # the same at a source, which in a sample has one fewer to go by


class Ticket(vf.Vertex):
    draw: float = 0.0


class Lottery(vf.Pregel[Ticket, bool]):
    """Draws a number for each vertex."""

    def compute(self, vertex: Ticket, messages: vf.Messages[bool]) -> None:
        vertex.draw = vertex.random()
        vertex.vote_to_halt()


def listed(source: Any) -> list[vf.Id]:
    """Returns an id, or a collection of ids, as a list without repeats.

    A tuple is one id, as those of a bipartite graph are.
    """
    several = hasattr(source, "__iter__") and not isinstance(source, str | bytes | tuple)
    sources = list(dict.fromkeys(source)) if several else [source]
    if not sources:
        raise vf.InputError("a search needs at least one source")
    return sources


def sampling(graph: vf.Graph, sources: object, samples: int | None, seed: int, scale: float = 1.0) -> Sampling:
    """Checks a caller's `sources` and `samples`, and returns them as parameters. With neither, all vertices count."""
    if samples is not None and (sources is not None or samples < 1):
        raise vf.InputError("give either sources or samples, which must be 1 or more")
    if sources is not None:
        return Sampling(sources=_numbered(listed(sources)), scale=scale, source_scale=scale)
    wanted = graph.num_vertices if samples is None else max(samples, FEWEST_SAMPLES)
    drawn = graph.run(Lottery(), seed=seed, progress=False).top(wanted).index.tolist()
    whole = scale * (graph.num_vertices - 1)
    return Sampling(
        sources=_numbered(drawn), scale=whole / max(len(drawn), 1), source_scale=whole / max(len(drawn) - 1, 1)
    )


def _numbered(sources: list[vf.Id]) -> dict[vf.Id, int]:
    return {source: turn for turn, source in enumerate(sources)}
