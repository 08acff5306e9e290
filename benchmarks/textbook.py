"""Holds the programs that the suites and many tests run, written as a user would, with no thought for speed."""

import math

import vertexflow as vf


class Place(vf.Vertex):
    distance: float = math.inf


class ShortestPaths(vf.Pregel[Place, float]):
    source: vf.Id
    combine = vf.Min

    def compute(self, vertex, messages):
        best = 0.0 if vertex.id == self.source else math.inf
        for distance in messages:
            best = min(best, distance)
        if best < vertex.distance:
            vertex.distance = best
            for edge in vertex.out_edges:
                edge.send(best + edge.weight)
        vertex.vote_to_halt()


class OrderedPaths(ShortestPaths):
    def order(self, vertex, message):
        return message


class Page(vf.Vertex):
    score: float = 0.0


class PageRank(vf.Pregel[Page, float]):
    damping: float = 0.85
    iterations: int = 20
    combine = vf.Sum
    stranded = vf.Aggregator[float](vf.Sum)

    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.score = 1 / self.num_vertices
        else:
            inflow = sum(messages) + self.stranded.value / self.num_vertices
            vertex.score = (1 - self.damping) / self.num_vertices + self.damping * inflow
        if self.superstep == self.iterations:
            vertex.vote_to_halt()
        elif vertex.out_degree == 0:
            self.stranded.add(vertex.score)
        else:
            vertex.broadcast(vertex.score / vertex.out_degree)


class Member(vf.Vertex):
    component: vf.Id
    _changed: bool = False


class Components(vf.GAS[Member, vf.Id]):
    gather_edges = scatter_edges = "all"
    combine = vf.Min

    def init(self, vertex):
        vertex.component = vertex.id

    def gather(self, vertex, edge, neighbor):
        return neighbor.component

    def apply(self, vertex, total):
        vertex._changed = total < vertex.component
        vertex.component = min(vertex.component, total)

    def scatter(self, vertex, edge, neighbor):
        return vertex._changed


class Visit(vf.Vertex):
    depth: int = -1


class Search(vf.Pregel[Visit, bool]):
    source: vf.Id
    combine = vf.AnyOne

    def compute(self, vertex, messages):
        if messages or vertex.id == self.source:
            vertex.depth = self.superstep
            vertex.broadcast(True)
            vertex.retire()
        else:
            vertex.vote_to_halt()


class GasPageRank(vf.GAS[Page, float]):
    damping: float = 0.85
    iterations: int = 20
    combine = vf.Sum
    stranded = vf.Aggregator[float](vf.Sum)

    def init(self, vertex):
        vertex.score = 1 / self.num_vertices
        if vertex.out_degree == 0:
            self.stranded.add(vertex.score)

    def gather(self, vertex, edge, neighbor):
        return neighbor.score / neighbor.out_degree

    def apply(self, vertex, total):
        inflow = total + self.stranded.value / self.num_vertices
        vertex.score = (1 - self.damping) / self.num_vertices + self.damping * inflow
        if vertex.out_degree == 0:
            self.stranded.add(vertex.score)
        if self.superstep + 1 < self.iterations:
            vertex.stay_active()


class Reached(Place):
    _improved: bool = False


class GasShortestPaths(vf.GAS[Reached, float]):
    source: vf.Id
    combine = vf.Min

    def gather(self, vertex, edge, neighbor):
        return neighbor.distance + edge.weight

    def apply(self, vertex, total):
        best = 0.0 if vertex.id == self.source else total
        vertex._improved = best < vertex.distance
        vertex.distance = min(vertex.distance, best)

    def scatter(self, vertex, edge, neighbor):
        return vertex._improved and vertex.distance + edge.weight < neighbor.distance
