"""The few facts about a graph that the driver keeps."""

from typing import NamedTuple

TYPE = "type"  # the index level that has a vertex's type, and the column that has an edge's


class VertexTypes(NamedTuple):
    """Each type has ids of its own, so a vertex is known as `(type, id)`. A bipartite graph has the types 0 and 1."""

    names: tuple[int | str, ...]  # in order
    column: str = TYPE  # the column of a table that has each vertex's type


SIDES = VertexTypes((0, 1), column="side")


class Facts(NamedTuple):
    """What the workers report of a graph once they hold it, so that the driver need not ask again."""

    num_vertices: int
    num_edges: int
    directed: bool
    types: VertexTypes | None
    vertex_columns: tuple[str, ...]  # their names
    edge_columns: tuple[str, ...]

    @property
    def bipartite(self) -> bool:
        return self.types == SIDES

    @property
    def type_names(self) -> tuple[str, ...]:
        """The types of the vertices, if those have names."""
        return tuple(map(str, self.types.names)) if self.types and not self.bipartite else ()

    @property
    def columns_with_type(self) -> tuple[str, ...]:
        """The vertex columns, after the type or the side if there is one, as either can be read like a column."""
        return (self.types.column, *self.vertex_columns) if self.types else self.vertex_columns
