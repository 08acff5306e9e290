"""Which columns are the ends: ordinary lists load unasked, and the call that an error prints gives the right graph."""

import re
from types import SimpleNamespace

import networkx as nx
import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from vertexflow.io import EdgeOptions, file_source, table_source

# What `vf` is to a printed call, without the loading that follows the reading.
READERS = SimpleNamespace(
    read=lambda path, **options: file_source(path, EdgeOptions(**options)),
    from_edges=lambda edges, **options: table_source(edges, EdgeOptions(**options)),
)
FORMS = ["csv", "parquet", "jsonl", "frame", "batches"]


def advice(read, library=READERS, **names):
    """Runs each call that the error of `read` prints."""
    with pytest.raises(vf.InputError) as error:
        read()
    calls = re.findall(r"(?m)^    (vf\..*)$", str(error.value))
    assert calls, error.value
    return [eval(call, {"vf": library, **names}) for call in calls]


def as_form(frame, form, folder, **options):
    """Returns a function that reads the frame in one of its forms."""
    if form in ("frame", "batches"):
        return lambda: READERS.from_edges(frame if form == "frame" else [frame, frame[:0]], **options)
    path = folder / f"edges.{form}"
    if form == "jsonl":
        frame.to_json(path, orient="records", lines=True)
    elif form == "parquet":
        frame.to_parquet(path)
    else:
        frame.to_csv(path, index=False, header=form == "csv", sep="," if form == "csv" else "\t")
    return lambda: READERS.read(path, **options)


def draw(rows, seed=0):
    """Returns columns of the kinds that lists of edges have."""
    rng = np.random.default_rng(seed)
    people = max(rows // 4, 8)
    first = rng.integers(people, size=rows)
    second = (first + rng.integers(1, people, size=rows)) % people
    return SimpleNamespace(
        a=first + 1,
        b=second + 1,
        name_a=[f"p{i}" for i in first],
        name_b=[f"p{i}" for i in second],
        item=rng.integers(10_000, 10_000 + people, size=rows),
        counter=np.arange(rows) + 687,
        clock=140 + 20 * (np.arange(rows) // 2),
        unix=np.sort(rng.integers(1_300_000_000, 1_400_000_000, size=rows)),
        day=[f"2024-03-{day:02}" for day in rng.integers(1, 29, size=rows)],
        fraction=rng.random(rows).round(3) + 0.0001,
        stars=rng.integers(1, 6, size=rows),
        count=rng.integers(1, people + 1, size=rows),
        label=rng.choice(["likes", "knows", "owes"], size=rows),
        hub=np.zeros(rows, int),
        child=np.arange(rows) + 1,
        parent=np.arange(rows) // 3,
    )


def table(kinds, names, rows, seed=0):
    columns = draw(rows, seed)
    names = names.split(",") if names else [f"c{i}" for i in range(len(kinds.split()))]
    return pd.DataFrame({name: getattr(columns, kind) for name, kind in zip(names, kinds.split(), strict=True)})


def pairs(frame, ends):
    return list(frame.iloc[:, list(ends)].itertuples(index=False, name=None))


ORDINARY = [
    "a b",
    "a b stars",
    "a b count",
    "a b fraction unix",
    "a b unix",
    "a b count count",
    "name_a name_b stars day label",
    "a item stars unix",
    "a item count",
    "item a stars",
    "name_a item stars",
    "hub child stars",
    "hub child count",
    "child hub stars",
    "child parent stars",
    "parent child count",
    "counter item stars",
]


@pytest.mark.parametrize("kinds", ORDINARY)
def test_ordinary_lists_load_unasked(tmp_path, contents, kinds):
    for rows, seed in [(3, 0), (3, 1), (6, 2), (40, 3), (1500, 4)]:
        frame = table(kinds, None, rows, seed)
        if rows == 3 and kinds.startswith("name_a name_b"):
            continue  # so few words could have a header
        for form in "txt", "frame":
            found = contents(as_form(frame, form, tmp_path)())
            assert [edge[:2] for edge in found.edges] == pairs(frame, (0, 1))


@pytest.mark.parametrize("graph", [nx.star_graph(30), nx.balanced_tree(3, 3), nx.path_graph(4), nx.complete_graph(60)])
@pytest.mark.parametrize("heaviest", [3, 30, 1000])
@pytest.mark.parametrize("separator", [" ", ","])
def test_textbook_graphs_load_unasked(read_text, graph, heaviest, separator):
    weights = np.random.default_rng(0).integers(1, heaviest, size=len(graph.edges), endpoint=True).tolist()
    edges = [(*edge, weight) for edge, weight in zip(graph.edges, weights, strict=True)]
    assert read_text("".join(separator.join(map(str, edge)) + "\n" for edge in edges)).edges == edges


MISLEADING = [
    ("clock a b", "t,i,j", (1, 2)),
    ("unix a b", "when,caller,callee", (1, 2)),
    ("day name_a name_b stars", "on,payer,payee,stars", (1, 2)),
    ("counter a b label", "link,Gene A,Gene B,Kind", (1, 2)),
    ("name_a label name_b", "head,relation,tail", (0, 2)),
    ("a label b", "h,r,t", (0, 2)),
    ("label name_a name_b", "kind,who,whom", (1, 2)),
    ("fraction a b", "w,u,v", (1, 2)),
    ("fraction fraction name_a name_b", "score,probability,record_l,record_r", (2, 3)),
    ("unix unix stars a b", "createdAt,deletedAt,flag,Member1.id,Member2.id", (3, 4)),
    ("day day label a b", "opened,closed,flag,Member1.id,Member2.id", (3, 4)),
    ("unix unix a b", "start_time,end_time,u,v", (2, 3)),
    ("day day name_a name_b", "from_date,to_date,payer,payee", (2, 3)),
    ("stars item name_a name_b", "stops,airline,leaves,lands", (2, 3)),
]


@pytest.mark.parametrize(("kinds", "names", "ends"), MISLEADING)
@pytest.mark.parametrize("form", [*FORMS, "txt"])
@pytest.mark.parametrize("rows", [60, 1500])
def test_the_advice_names_the_ends(tmp_path, contents, kinds, names, ends, form, rows):
    frame = table(kinds, names, rows)
    options = {"header": False} if form == "txt" else {}
    found = contents(advice(as_form(frame, form, tmp_path, **options), edges=frame)[0])
    assert [edge[:2] for edge in found.edges] == pairs(frame, ends)
    assert "weight" not in found.names and len(found.names) == frame.shape[1]


TRIPLES = "0217\t_kind_of\t0391\n0391\t_part_of\t0555\n"
WORDS = "cat\tkind_of\tpet\npet\tpart_of\thome\n"
GENES = "#Link ID\tGene A\tGene B\tKind\n687\t851\t854\tlab\n688\t854\t860\tlab\n"


@pytest.mark.parametrize(
    ("written", "options", "readings"),
    [
        (TRIPLES, {}, [[("0217", "0391", "_kind_of"), ("0391", "0555", "_part_of")]]),
        (WORDS, {"columns": ["head", "relation", "tail"]}, [[("cat", "pet", "kind_of"), ("pet", "home", "part_of")]]),
        ("140 11 12\n160 11 13\n180 12 13\n", {}, [[(11, 12, 140), (11, 13, 160), (12, 13, 180)]]),
        (GENES, {}, [[(851, 854, 687, "lab"), (854, 860, 688, "lab")]]),
        ("score,probability,record_l,record_r\n0.9,0.8,r1,r2\n", {}, [[("r1", "r2", 0.9, 0.8)]]),
        ("1,knows,2\n2,likes,3\n", {}, [[(1, 2, "knows"), (2, 3, "likes")]]),
        ("amount,payee,payer\n1.5,1,2\n", {}, [[(2, 1, 1.5)]]),
        ("a b friend\nb c foe\n", {}, [[("a", "b", "friend"), ("b", "c", "foe")]]),
        (
            "client,server,src_port,dst_port\nh1,s1,50000,80\n",
            {},
            [[("h1", "s1", 50000, 80)], [(50000, 80, "h1", "s1")]],
        ),
        ("1.1 1.2\n1.2 1.10\n", {}, [[("1.1", "1.2"), ("1.2", "1.10")]]),
        ("0,1\n10,20\n20,30\n", {}, [[(10, 20), (20, 30)], [(0, 1), (10, 20), (20, 30)]]),
        ("0,1,2\n1,2,5.0\n", {}, [[(1, 2, 5)], [(0, 1, 2), (1, 2, 5)]]),
        ("payer,payee,2023\nann,bob,5\n", {}, [[("ann", "bob", 5)], [("payer", "payee", 2023), ("ann", "bob", 5)]]),
    ],
)
def test_each_printed_call_gives_its_reading(tmp_path, contents, written, options, readings):
    (tmp_path / "edges.txt").write_text(written)
    sources = advice(lambda: READERS.read(tmp_path / "edges.txt", **options))
    assert [contents(source).edges for source in sources] == readings


def test_the_printed_call_loads_as_it_stands(tmp_path):
    path = tmp_path / 'a "file".txt'
    path.write_text("140 11 12\n160 11 13\n180 12 13\n")
    with pytest.raises(vf.InputError, match=r"140 +11 +12"):
        vf.read(path)
    (graph,) = advice(lambda: vf.read(path, directed=False, vertices=[11, 12, 13, 14]), vf, vertices=[11, 12, 13, 14])
    assert (graph.directed, graph.num_vertices) == (False, 4)
    assert pairs(graph.edges(), (0, 1)) == [(11, 12), (11, 13), (12, 13)]


@pytest.mark.parametrize(
    ("written", "options", "names", "edges"),
    [
        (GENES, {"source": "Gene A", "target": "Gene B"}, ["Link ID", "Kind"], [(851, 854), (854, 860)]),
        ("7,410,AER,KZN\n", {"source": 2, "target": 3}, ["column1", "column2"], [("AER", "KZN")]),
        ("2B,410,AER,KZN\n", {"source": 2, "target": 3}, ["column1", "column2"], [("AER", "KZN")]),
        ("7,410,AER,KZN\n", {"source": 2, "target": 3, "weight": 0}, ["weight", "column2"], [("AER", "KZN")]),
        ("1 2 5\n", {"source": 1, "target": 0}, ["weight"], [(2, 1)]),
        ("#u,v,w\n1,2,5\n2,3,1\n", {}, ["weight"], [(1, 2), (2, 3)]),
        (",0,1,2\n0,7,8,5\n1,8,9,6\n", {}, ["weight"], [(7, 8), (8, 9)]),
        ("0,1\n1,2\n2,3\n", {}, [], [(0, 1), (1, 2), (2, 3)]),
        ("1, 2, 5\n2, 3, 1\n", {}, ["weight"], [(1, 2), (2, 3)]),
        ("id,parent_id,name\n2,1,x\n3,1,y\n", {}, ["name"], [(2, 1), (3, 1)]),
        ("payer,payee,from_date,to_date\n1,2,2024-01-01,2024-02-01\n", {}, ["from_date", "to_date"], [(1, 2)]),
    ],
)
def test_what_loads_unasked(read_text, written, options, names, edges):
    found = read_text(written, **options)
    assert (found.names[2:], [edge[:2] for edge in found.edges]) == (names, edges)


@pytest.mark.parametrize("names", ["Member.id,Topic.id", "userId,filmId", "customer_id,store_id", "user,item"])
@pytest.mark.parametrize("form", FORMS)
def test_two_id_spaces_that_overlap_are_not_merged(tmp_path, names, form):
    frame = table("a b", names, 20)
    assert [source.bipartite for source in advice(as_form(frame, form, tmp_path), edges=frame)] == [True, False]


def test_a_large_file_may_overlap_further_down(tmp_path):
    frame = pd.DataFrame({"userId": np.arange(60_000) // 10, "filmId": 5000 + np.arange(60_000) % 10})
    assert advice(as_form(frame, "csv", tmp_path))[0].bipartite


@pytest.mark.parametrize(
    ("kinds", "names"),
    [
        ("a item", "userId,filmId"),
        *[("a b", names) for names in ("payer_id,payee_id", "user_id,friend_id", "Person1.id,Person2.id")],
        *[("a b", names) for names in ("source_id,target_id", "from_user_id,to_user_id", "citing_id,cited_id")],
    ],
)
def test_one_id_space_needs_no_option(tmp_path, kinds, names):
    assert not as_form(table(kinds, names, 20), "csv", tmp_path)().bipartite


def test_one_call_settles_every_doubt(tmp_path, contents):
    frame = table("day a b stars", "on,userId,filmId,rating", 30)
    apart, _ = advice(as_form(frame, "csv", tmp_path))
    assert apart.bipartite and [edge[:2] for edge in contents(apart).edges] == pairs(frame, (1, 2))


def test_tuples_and_arrays_are_source_target_weight(contents):
    rows = [(140, 11, 12), (160, 11, 13), (180, 12, 13)]
    for edges in rows, np.array(rows), tuple(np.array(rows).T), pd.DataFrame(rows):
        assert contents(READERS.from_edges(edges)).edges == rows


def test_two_rows_of_three_can_lie_either_way(contents):
    edges = np.array([[0, 1, 2], [1, 2, 3]])
    sources = advice(lambda: READERS.from_edges(edges), edges=edges)
    assert [contents(source).edges for source in sources] == [[(0, 1, 2), (1, 2, 3)], [(0, 1), (1, 2), (2, 3)]]


def test_small_numbers_under_labels_can_be_a_matrix_or_a_list(contents):
    edges = pd.DataFrame({"Alien": [5], "Heat": [3], "Up": [4]}, ["ann"])
    matrix, rows = (contents(source).edges for source in advice(lambda: READERS.from_edges(edges), edges=edges))
    assert (matrix, rows) == ([("ann", "Alien", 5), ("ann", "Heat", 3), ("ann", "Up", 4)], [(5, 3, 4)])


def test_the_first_batch_settles_the_ends(contents):
    rows = [(1, 2, 3), (140, 11, 12), (160, 11, 13), (180, 12, 13)]
    frame = pd.DataFrame(rows, columns=["u", "v", "n"])
    assert contents(READERS.from_edges(iter([frame[:1], frame[1:]]))).edges == rows
