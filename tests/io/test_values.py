import datetime as dt
import json
from dataclasses import dataclass
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from vertexflow.io import csv_text
from vertexflow.io.notation import json_text
from vertexflow.io.values import Shape, decode, encode, simplified, stand_in
from vertexflow.io.writers.output import path_beside

NANOSECOND = pd.Timestamp("2024-01-01 00:00:00.000000001")


def through_parquet(values, path):
    """Picks a type as workers do that each see one value, and reads the values back from a file."""
    values, shape = [simplified(value, stand_in) for value in values], Shape()
    for value in values:
        shape.merge(Shape([value]))
    assert shape.column_type() == Shape(values).column_type()
    pq.write_table(pa.table({"x": encode(values, shape.column_type())}), path / "x.parquet")
    return decode(pq.read_table(path / "x.parquet")["x"].combine_chunks())


@pytest.mark.parametrize(
    "values",
    [
        [2**64 - 1, 0],
        [2**100, -1, None],
        [1, 0.5],
        [Decimal("1E+3"), Decimal("1E-50"), 7],
        [NANOSECOND, dt.datetime(1700, 1, 1)],
        [np.datetime64(5, "ns"), np.datetime64(1, "s")],
        [dt.datetime.max, dt.datetime.min],
        [dt.datetime(2024, 10, 27, 1, tzinfo=ZoneInfo("Asia/Tokyo")), NANOSECOND.tz_localize("UTC")],
        [pd.Timedelta(-1), dt.timedelta(days=9)],
        [{}, {}],
        [{1: "a", "1": "b", None: "c"}, {2.5: [1, "x"]}],
        [{dt.date(2024, 1, 1): {"a": {1: NANOSECOND}}}, None],
        [[2**60 + 1, 0.5], [True, 1], []],
        [[], 1, {"a": 2}],
    ],
    ids=lambda values: repr(values)[:40],
)
def test_nothing_is_lost(values, tmp_path):
    assert through_parquet(values, tmp_path) == values


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([Decimal("Infinity"), Decimal("1.10")], ["Infinity", "1.10"]),
        ([NANOSECOND, dt.datetime.max], ["2024-01-01 00:00:00.000000001", "9999-12-31 23:59:59.999999"]),
        ([dt.date(2024, 1, 1), dt.datetime(2024, 1, 1, 5)], ["2024-01-01", "2024-01-01 05:00:00"]),
        ([dt.timedelta.max, dt.timedelta(0)], ["P999999999DT23H59M59.999999S", "P0DT0H0M0S"]),
        ([dt.time(1, tzinfo=dt.UTC)], ["01:00:00+00:00"]),
        ([2**60 + 1, 0.5], [str(2**60 + 1), "0.5"]),
        ([{frozenset({2, 1}), frozenset({0})}], [[[0], [1, 2]]]),
    ],
)
def test_what_has_no_arrow_type_is_spelled_out(values, expected, tmp_path):
    assert through_parquet(values, tmp_path) == expected


def test_an_object_that_holds_itself_is_written(tmp_path):
    @dataclass
    class Node:
        parent: object = None

    root = Node()
    root.parent = root
    assert through_parquet([root], tmp_path) == [{"parent": repr(root)}]


def test_keys_stay_apart_in_json():
    assert json.loads(json_text(simplified({1: "a", "1": "b"}, stand_in))) == {"1": "a", '"1"': "b"}


def test_csv_says_the_unit_of_a_duration_and_takes_any_bytes():
    table = pa.table({"took": pa.array([90], pa.duration("s")), "key": [b"\xff"]})
    assert csv_text(table) == 'took,key\n"P0DT0H1M30S","ff"\n'
    assert csv_text(pa.table({"month": pd.Series([pd.Period("2024-03")])})) == 'month\n"2024-03"\n'


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("a.b/out.v1.CSV.gz", "a.b/out.v1-hubs.CSV.gz"),
        ("out", "out-hubs"),
        ("out.csv/", "out.csv-hubs/"),
        ("s3://lake/out.parquet?region=x", "s3://lake/out-hubs.parquet?region=x"),
    ],
)
def test_a_table_is_written_beside_the_result(path, expected):
    assert path_beside(path, "hubs") == expected
