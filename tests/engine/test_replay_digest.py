import datetime
import decimal

import numpy as np
import pandas as pd
import pytest

import vertexflow as vf
from vertexflow.engine.tables.replay_digest import digest_contents, total

COLUMNS = {
    "number": [1, 2, None],
    "float": [0.5, np.inf, 1e300],
    "flag": [True, False, False],
    "text": ["ab", "", "ba"],
    "list": [[1.0, 2.0], [], [2.0, 1.0]],
    "time": pd.to_datetime([1, 2, 3]),
    "day": [datetime.date(2020, 1, day) for day in (1, 2, 3)],
    "price": [decimal.Decimal(text) for text in ("1.5", "2.5", "3.5")],
}
EDGES = [("a", "b", 1.0), ("a", "b", 2.0), ("b", "c", 3.0)]


def digest(edges=EDGES, layout=None, **changed):
    vertices = pd.DataFrame({"id": list("abc"), **COLUMNS, **changed})
    return total(
        vf.from_edges(edges, vertices=vertices, **layout or {"workers": 0})._handle.gather(digest_contents, True)
    )


def test_it_is_the_same_on_any_layout_and_for_any_order_of_rows(here_and_on_actors):
    assert digest().matches(digest(EDGES[::-1], here_and_on_actors), up_to_rounding=False)


@pytest.mark.parametrize("name", COLUMNS)
def test_values_that_change_places_change_it(name):
    assert not digest().matches(digest(**{name: COLUMNS[name][::-1]}), up_to_rounding=True)


@pytest.mark.parametrize("last", [("c", "b", 3.0), ("b", "c", 3.001), ("b", "a", 3.0)])
def test_another_edge_changes_it(last):
    assert not digest().matches(digest([*EDGES[:2], last]), up_to_rounding=True)


def test_rounding_is_forgiven_only_on_request_and_a_huge_value_hides_nothing():
    rounded = digest(float=[np.nextafter(0.5, 1), np.inf, 1e300])
    assert digest().matches(rounded, up_to_rounding=True) and not digest().matches(rounded, up_to_rounding=False)
    assert not digest().matches(digest(float=[0.5001, np.inf, 1e300]), up_to_rounding=True)
