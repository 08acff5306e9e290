"""A graph with types, from its tables through programs, queries and updates to files."""

from collections import Counter

import pandas as pd
import pytest

import vertexflow as vf
from tests.graphs import column
from vertexflow import programs

VERTICES = {
    "user": pd.DataFrame({"name": ["Ann", "Bo", "Cy"], "user_id": [1, 2, 3]}),
    "order": pd.DataFrame({"id": [1, 2], "total": [9.5, 20.0]}),
}
EDGES = {
    ("user", "placed", "order"): pd.DataFrame({"order_id": [1, 2], "user_id": [2, 2], "day": [5, 6]}),
    ("user", "viewed", "order"): [(2, 1)],
    ("user", "follows", "user"): [(1, 2)],
    ("order", "has", "item"): [(1, "tea"), (2, "tea")],
}
IDS = [("item", "tea"), ("order", 1), ("order", 2), ("user", 1), ("user", 2), ("user", 3)]


@pytest.fixture
def shop(here_and_on_actors):
    return vf.from_tables(VERTICES, EDGES, **here_and_on_actors)


def test_each_type_has_its_own_ids_and_columns(shop):
    vertices, edges = shop.vertices(), shop.edges()
    assert shop.vertex_types == ("item", "order", "user") and not shop.bipartite
    assert vertices.index.names == ["type", "id"] and vertices.index.tolist() == IDS
    assert vertices.loc["user", "name"].tolist() == ["Ann", "Bo", "Cy"] and vertices["total"].count() == 2
    assert edges[["source_type", "source", "type", "target_type", "target"]].values.tolist() == [
        ["order", 1, "has", "item", "tea"],
        ["order", 2, "has", "item", "tea"],
        ["user", 1, "follows", "user", 2],
        ["user", 2, "placed", "order", 1],
        ["user", 2, "viewed", "order", 1],
        ["user", 2, "placed", "order", 2],
    ]
    assert shop.triplets()["target_total"].sum() == 39 and list(shop.to_networkx()) == IDS


class Tally(vf.Vertex):
    kind: str = ""
    placed: int = 0
    buyer: vf.Id | None = None


class Orders(vf.Pregel[Tally, vf.Id]):
    def compute(self, vertex, messages):
        if self.superstep == 0:
            vertex.kind = vertex.type
            for edge in vertex.edges:
                if edge.type == "placed":
                    vertex.placed += 1
                    edge.send(vertex.id)
        elif vertex.type == "order":
            vertex.buyer = messages[0]
        vertex.vote_to_halt()


def test_programs_read_types(shop, compile):
    rows = shop.run(Orders(), compile=compile).to_pandas()
    assert rows["kind"].tolist() == [kind for kind, _ in IDS]
    assert rows["placed"].tolist() == [0, 1, 1, 0, 2, 0]
    assert rows["buyer"].dropna().to_dict() == {("order", 1): ("user", 2), ("order", 2): ("user", 2)}


def test_a_graph_without_types_says_so_and_only_there_may_a_field_be_called_type():
    class Own(vf.Vertex):
        type: int = 4

    class Reading(vf.Pregel[Own, int]):
        def compute(self, vertex, messages):
            vertex.type += 1
            vertex.vote_to_halt()

    assert column(vf.from_edges([(1, 2)], workers=0).run(Reading())) == {1: 5, 2: 5}
    with pytest.raises(vf.ProgramError, match="a field cannot be called `type`"):
        vf.from_tables(VERTICES, workers=0).run(Reading())
    with pytest.raises(vf.ProgramError, match=r"only a graph from vf\.from_tables has types"):
        vf.from_edges([(1, 2)], workers=0).run(Orders())


def test_queries_and_the_library_take_typed_ids(shop):
    assert shop.path(("user", 1), "tea") == [("user", 1), ("user", 2), ("order", 1), ("item", "tea")]
    assert shop.vertex(("order", 2))["total"] == 20 and shop.parse_id("user:2") == ("user", 2)
    assert shop.neighborhood(("user", 1), where={"type": "order"}).index.tolist() == IDS[1:3]
    found = shop.match("(a:user)-[e:placed]->(b:order); !(a)-[:viewed]->(b)", where="b.total > 10")
    assert found.values.tolist() == [[("user", 2), ("order", 2), "placed", 6]]
    assert column(programs.connected_components(shop)) == dict.fromkeys(IDS[:5], IDS[0]) | {IDS[5]: IDS[5]}
    assert shop.subgraph("type != 'item'").num_edges == 4
    with pytest.raises(vf.InputError, match=r"several types.*\('order', id\) or \('user', id\)"):
        shop.vertex(1)
    for pattern, message in [
        ("(a:shop)", "no vertices of the type 'shop'"),
        ("(a)-[:sold]->(b)", "no edges of the type"),
    ]:
        with pytest.raises(vf.InputError, match=message):
            shop.match(pattern)


def test_an_update_may_bring_new_types_and_removes_only_its_own(shop):
    add, remove = {("city", "home of", "user"): [("Oslo", 3)]}, {("user", "viewed", "order"): [(2, 1)]}
    new = shop.with_edges(add, remove).with_vertices({"type": ["bank"], "id": [1], "name": ["Big"]}, unknown="add")
    edges = {key: rows for key, rows in (EDGES | add).items() if key not in remove}
    fresh = vf.from_tables(VERTICES | {"bank": {"id": [1], "name": ["Big"]}}, edges, workers=0)
    pd.testing.assert_frame_equal(new.vertices(), fresh.vertices())
    pd.testing.assert_frame_equal(new.edges(), fresh.edges(), check_categorical=False)
    assert new.match("(a)-[:`home of`]->(b)").values.tolist() == [[("city", "Oslo"), ("user", 3)]]


def test_types_are_saved_resized_and_kept_within_a_budget(shop, tmp_path):
    shop.save(tmp_path)
    for other in vf.load(tmp_path, workers=0), vf.from_tables(VERTICES, EDGES, workers=0, memory="64MB"):
        pd.testing.assert_frame_equal(other.vertices(), shop.vertices())
        pd.testing.assert_frame_equal(other.edges(), shop.edges())


@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_written_tables_are_read_back(suffix, tmp_path):
    edges = {key: rows for key, rows in EDGES.items() if "item" not in key}
    graph = vf.from_tables(VERTICES, edges, workers=0)
    graph.write(tmp_path / f"edges.{suffix}")
    graph.vertex_rows.write(tmp_path / f"vertices.{suffix}")
    again = vf.from_tables(tmp_path / f"vertices.{suffix}", tmp_path / f"edges.{suffix}", workers=0)
    pd.testing.assert_frame_equal(again.vertices(), graph.vertices())
    pd.testing.assert_frame_equal(again.edges(), graph.edges())
    if suffix == "parquet":
        with pytest.raises(vf.InputError, match=r"vf\.from_tables"):
            vf.read(tmp_path / "edges.parquet", workers=0)


def test_edges_without_other_columns_weigh_one_and_pass_the_check():
    graph = vf.from_tables(edges={("a", "r", "b"): [(1, 1)], ("b", "placed", "a"): [(1, 2)]}, workers=0)
    assert column(programs.shortest_paths(graph, ("a", 1))) == {("a", 1): 0, ("a", 2): 2, ("b", 1): 1}
    vf.testing.check(Orders(), graph, layouts=[{"workers": 0, "threads": 2}])


PLACED = ("user", "placed", "order")


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "order,user\nx,ann\n"),
        ("a.csv", "order_id,user_id\nx,ann\n"),
        ("a.csv", "Orders,May\norder,user\nx,ann\n"),
        ("a.json", '[{"order_id": "x", "user_id": "ann"}]'),
    ],
)
def test_a_file_may_name_its_ends_after_their_types(name, text, tmp_path):
    (tmp_path / name).write_text(text)
    edges = vf.from_tables(edges={PLACED: tmp_path / name}, workers=0).edges()
    assert edges[["source", "target"]].values.tolist() == [["ann", "x"]]


@pytest.mark.parametrize(
    ("vertices", "edges", "message"),
    [
        (VERTICES, {("user", "likes", "user"): [(1, 9)]}, r"\('user', 9\), which is not among the listed"),
        (None, {("user", "order"): [(1, 2)]}, "is named like"),
        ({"user": {"id": [1], "type": ["x"]}}, None, "has a column 'type'"),
        ({"a": {"id": [1], "x": [1]}, "b": {"id": [1], "x": ["one"]}}, None, "'x' of the tables mixes"),
        (None, [(1, 2)], "one table with the columns source_type"),
        (None, None, "at least one table"),
        (None, {PLACED: {"id": [8, 9], "user_id": [1, 2], "order_id": [5, None]}}, "'order_id': the id is missing"),
    ],
)
def test_bad_tables_are_refused(vertices, edges, message):
    with pytest.raises(vf.InputError, match=message):
        vf.from_tables(vertices, edges, workers=0)


def test_an_id_with_two_dashes_is_text():
    assert vf.from_edges([("--5", "a")], workers=0).parse_id("--5") == "--5"


def test_a_drawing_is_coloured_by_type(shop):
    [legend] = shop.draw().figure().legends
    assert sorted(text.get_text() for text in legend.get_texts()) == ["item", "order", "user"]


def test_a_condition_compares_a_vertex_with_an_id_in_any_form(shop):
    edges = shop.match("(a)->(b)")
    for where, wanted in {
        "b == ('item', 'tea')": edges["b"].isin([("item", "tea")]),
        "'tea' == b or b == 'absent'": edges["b"].isin([("item", "tea")]),
        "a != ('user', 1)": ~edges["a"].isin([("user", 1)]),
        "a in [('user', 1), ('order', 1)]": edges["a"].isin([("user", 1), ("order", 1)]),
    }.items():
        assert shop.match("(a)->(b)", where).values.tolist() == edges[wanted].values.tolist() != []
    with pytest.raises(vf.InputError, match="several types"):
        shop.match("(a)->(b)", "a == 1")


def test_types_with_integer_and_text_ids_come_back_from_tables_and_files(shop, tmp_path):
    shop.write(tmp_path / "edges.parquet")
    shop.vertex_rows.write(tmp_path / "vertices.parquet")
    for tables in ((shop.vertices(), shop.edges()), (tmp_path / "vertices.parquet", tmp_path / "edges.parquet")):
        again = vf.from_tables(*tables, workers=0)
        assert again.vertices().index.tolist() == IDS
        assert again.match("(a)->(b)").values.tolist() == shop.match("(a)->(b)").values.tolist()


@pytest.mark.parametrize("names", [(None, "edges.parquet"), ("all.arrow", "edges.csv"), ("all.csv", "edges.arrow")])
@pytest.mark.parametrize("towns", [[7, 8], ["7", "8"]])
def test_text_ids_that_look_like_numbers_come_back_as_text(names, towns, tmp_path):
    rows = list(zip(["10115", "20095"], towns, strict=True))
    graph = vf.from_tables(edges={("postcode", "in", "town"): rows}, workers=0)
    vertices, edges = (name and tmp_path / name for name in names)
    graph.write(edges)
    if vertices:
        graph.vertex_rows.write(vertices)
    again = vf.from_tables(vertices, edges, workers=0)
    assert again.match("(a)->(b)").values.tolist() == [[("postcode", code), ("town", town)] for code, town in rows]


def test_a_list_of_files_gives_the_ids_that_one_file_does(shop, tmp_path):
    shop.write(tmp_path / "edges.parquet")
    again = vf.from_tables(edges=[tmp_path / "edges.parquet"], workers=0)
    assert again.match("(a)->(b)").values.tolist() == shop.match("(a)->(b)").values.tolist()


def test_written_edges_are_not_read_without_their_types(shop, tmp_path):
    shop.with_edges(remove={}).write(tmp_path / "edges.csv")
    with pytest.raises(vf.InputError, match="from_tables"):
        vf.read(tmp_path / "edges.csv", workers=0)
    assert vf.from_tables(edges=tmp_path / "edges.csv", workers=0).num_edges == shop.num_edges


def test_types_and_columns_with_gaps_make_groups(shop):
    assert shop.contract("type").vertices()["size"].to_dict() == Counter(name for name, _ in IDS)
    assert shop.draw_groups("type").ids == ["item", "order", "user"] and "missing" in shop.draw_groups("total").ids
    with pytest.raises(vf.InputError, match="a column `type`"):
        shop.with_vertices({"user": pd.DataFrame({"id": [1], "age": [3]})})
