"""The simplest Pregel loop that one would write by hand: an object for each vertex and edge, and a list for each inbox.

It runs a program's own `compute` and `master`. It copies no message and checks no type.
"""

import copy
import functools
import random
import types
from collections import defaultdict

import vertexflow as vf


class Edge:
    def __init__(self, graph, neighbor, columns):
        self.graph, self.neighbor = graph, neighbor
        for name, value in columns.items():
            setattr(self, name, value)

    def send(self, message):
        self.graph.outbox[self.neighbor].append(message)


class Vertex:
    random = staticmethod(random.random)

    def __init__(self, graph, id, fields):
        self.graph, self.id, self.halted = graph, id, False
        self.edges = self.out_edges = graph.out_edges[id]
        self.degree = self.out_degree = len(self.out_edges)
        self.in_degree = graph.in_degrees[id]
        for name, value in fields.items():
            setattr(self, name, value.copy() if isinstance(value, list | set | dict) else value)

    def broadcast(self, message):
        outbox = self.graph.outbox
        for edge in self.out_edges:
            outbox[edge.neighbor].append(message)

    def send(self, id, message):
        self.graph.outbox[id].append(message)

    def has_edge(self, id):
        return id in self.graph.neighbors[self.id]

    def vote_to_halt(self):
        self.halted = True


class Total:
    def __init__(self, combine):
        self.combine, self.coming, self.value = combine, None, None

    def add(self, value):
        self.coming = value if self.coming is None else self.combine(self.coming, value)


class Counts(dict):
    def add(self, key, value):
        self[key] = self.get(key, 0) + value


class Rows(list):
    add = list.append


class PlainGraph:
    """This holds the edges of a graph, as loading it does."""

    def __init__(self, graph):
        edges = graph.edges()
        self.ids = sorted({*edges.source.tolist(), *edges.target.tolist()})
        self.out_edges, self.in_degrees = {id: [] for id in self.ids}, dict.fromkeys(self.ids, 0)
        for columns in edges.to_dict("records"):
            ends = columns.pop("source"), columns.pop("target")
            columns = {name: getattr(v, "to_pydatetime", lambda v=v: v)() for name, v in columns.items()}
            for tail, head in [ends] if graph.directed else [ends, ends[::-1]]:
                self.out_edges[tail].append(Edge(self, head, {"weight": 1, **columns}))
                self.in_degrees[head] += 1
        self.neighbors = {id: {edge.neighbor for edge in edges} for id, edges in self.out_edges.items()}

    def run(self, program, fields):
        """Returns the vertices after a run in which each starts with `fields(id)`."""
        program, vertices = self._with_plain_outputs(program), [Vertex(self, id, fields(id)) for id in self.ids]
        combine, inbox = program.combine and program.combine.function, {}
        while not program.halted and (inbox or not all(vertex.halted for vertex in vertices)):
            self.outbox = defaultdict(list)
            for vertex in vertices:
                messages = inbox.get(vertex.id)
                if messages or not vertex.halted:
                    vertex.halted = False
                    if messages and combine:
                        messages = [functools.reduce(combine, messages)]
                    program.compute(vertex, messages or [])
            for total in program.totals:
                total.value, total.coming = total.coming, None
            if hasattr(program, "master"):
                program.master()
            inbox = self.outbox
            program.superstep += 1
        return vertices

    @staticmethod
    def _with_plain_outputs(program):
        members = vars(type(program))
        methods = {name: member for name, member in members.items() if isinstance(member, types.FunctionType)}
        plain = object.__new__(type("Plain", (), {**methods, "halt": lambda self: setattr(self, "halted", True)}))
        state = {**copy.copy(vars(program)), "combine": program.combine, "superstep": 0, "halted": False, "totals": []}
        for name, member in members.items():
            if isinstance(member, vf.KeyedAggregator):
                state[name] = Counts()
            elif isinstance(member, vf.Aggregator):
                state["totals"].append(state.setdefault(name, Total(member.combiner.function)))
            elif isinstance(member, vf.Table):
                state[name] = Rows()
        for name, value in state.items():
            setattr(plain, name, value)
        return plain
