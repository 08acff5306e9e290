"""Operands of each kind that the list of operations names: plain, empty, mis-shaped, mixed and extreme ones.

A sample is an expression of `{}`, which stands for an argument that `draw` makes up. All its values have one type.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

# A value that is listed more than once is drawn more often.
SMALL = [0, 1, -1, 2, -2, 3, -4, 5]
HUGE = [2**62, -(2**62), 2**63 - 1, -(2**63)]
INTS = [*SMALL, *SMALL, 7, 63, 64, 127, 128, 255, 300, -129, 2**31, 2**53 + 1, -(2**53) - 3, 3**39, *HUGE]
TAME = [0.0, 0.5, 1.0, -1.0, 1.5, -2.5, 2.0, 3.0, 0.1, 7.25]
FLOATS = [*TAME, *TAME, -0.0, 2.0**53, 2.0**63, -(2.0**63), 1e308, 5e-324, math.inf, -math.inf, math.nan]
LENGTHS = [3, 3, 3, 3, 3, 3, 0, 1, 2, 4]
NARROW = ["int8", "int16", "int32", "uint8", "uint16", "uint32", "uint64", "float32"]  # the dtypes of no Python number


class Sample(NamedTuple):
    text: str
    draw: Callable = lambda random: 0  # makes up the argument, given a `random.Random`


def one_of(values):
    """Returns a draw of one of these values."""
    return lambda random: random.choice(values)


def items(dtype, ndim=1, values=None, lengths=LENGTHS):
    """Returns a draw of arrays. Half of them hold only small numbers, so that items repeat and results are finite."""
    floats = np.dtype(dtype).kind == "f"

    def draw(random):
        pool = values or random.choice([TAME, FLOATS] if floats else [SMALL, INTS])
        shape = [random.choice(lengths) for _ in range(ndim)]
        flat = np.array(random.choices(pool, k=math.prod(shape)), float if floats else int)
        with np.errstate(all="ignore"):
            return (flat % 2 if dtype == "bool" else flat).astype(dtype).reshape(shape)

    return draw


def several(*draws):
    """Returns a draw of a tuple, with one member from each of these draws."""
    return lambda random: tuple(draw(random) for draw in draws)


def numpy_scalar(dtype, values=None):
    """Returns a sample of one of NumPy's scalars. It is read from an array, as an argument would lose its type."""
    return Sample("{}[0]", items(dtype, values=values, lengths=[1]))


def arrays(ndim, dtypes=("float64", "int64", "bool", *NARROW), **options):
    """Returns samples of arrays of each dtype, the first two twice, and of two views in another layout."""
    samples = [Sample("{}", items(dtype, ndim, **options)) for dtype in dtypes]
    views = ["{}[::-1]", "{}[::2]"] if ndim == 1 else ["{}.T", "{}[:, ::-1]"]
    return [*samples[:2], *samples, *(Sample(view, items(dtypes[0], ndim, **options)) for view in views)]


def squares(random):
    """Draws a matrix that is mostly positive definite, and sometimes singular or not square."""
    size = random.choice(LENGTHS)
    noise = np.array(random.choices(TAME, k=size * size)).reshape(size, size)
    return random.choice([noise @ noise.T + np.eye(size)] * 6 + [np.zeros((size, size)), np.ones((2, 3))])


def ascending(dtype):
    return Sample("{}", lambda random: np.sort(items(dtype)(random)))


flag, whole, real = Sample("{}", one_of([True, False])), Sample("{}", one_of(INTS)), Sample("{}", one_of(FLOATS))
small = Sample("{}", one_of(SMALL))
either = Sample("{0}[1] if {0}[0] else {0}[2]", several(flag.draw, whole.draw, real.draw))
either_origin = Sample("{0}[1] if {0}[0] else {0}[2][0]", several(flag.draw, real.draw, items("float64", lengths=[1])))
optional = Sample("{0}[1] if {0}[0] else None", several(flag.draw, small.draw))
none = Sample("None")
NUMBERS = [whole, real, flag, either, optional]
NUMPY_FLOATS = [numpy_scalar("float64"), numpy_scalar("float32")]
NUMPY_WHOLES = [numpy_scalar(dtype) for dtype in ("int64", "bool", *NARROW[:-1])]
NUMPY_SCALARS = [numpy_scalar("float64"), numpy_scalar("int64"), *NUMPY_FLOATS, *NUMPY_WHOLES]
SCALARS = [*NUMPY_SCALARS, whole, real, whole, real, flag, either_origin]
index = Sample("{}", one_of([*SMALL * 4, *HUGE]))
INDICES = [index, index, Sample("1"), numpy_scalar("int64", SMALL), numpy_scalar("int8", SMALL)]
INDICES += [numpy_scalar("uint8", SMALL), numpy_scalar("uint64", [0, 1, 2, 5, 2**62])]
BOUNDS = one_of([*SMALL * 3, *HUGE])
SLICES = [
    Sample("slice({0}[0], {0}[1], {0}[2])", several(BOUNDS, BOUNDS, BOUNDS)),
    Sample("slice({0}[0], {0}[1])", several(BOUNDS, BOUNDS)),
    Sample("slice(None, None, {})", BOUNDS),
    Sample("slice({}, None)", BOUNDS),
]
PHRASES = ["", "a", "b", "ab", "abab", "aaa", " a  b\t", "Ab cD", "a,b,,c", ",", "12", "it's 3rd", "A", "_z{", "\x1f"]
PHRASES += ["é", "café au lait", "ǅß İ", "\u2003a\u3000b\x85", "٣", "😀a😀"]
TEXTS = [Sample("{}", one_of(PHRASES)), Sample("'a'"), Sample("({} + 'é')[:-1]", one_of(PHRASES))]
NUMERALS = ["0", "12", "007", "-3", " 4 ", "1_0", "", "x", "1.5", "1e3", "٣", "9223372036854775807", "nan"]
wide = Sample("{0}[0] * 2**64 + {0}[1]", several(one_of([0, 0, 0, 1, -1, 5, 2**30, -(2**40)]), one_of(INTS)))
SECONDS = [0, 1, -1, 86_399, 86_400, 951_782_400, 1_709_164_800, 4_107_542_399, -62_135_596_800, 253_402_300_799]
duration = Sample(
    "datetime.timedelta(0, {0}[0], {0}[1])", several(one_of([*SMALL, *SECONDS[:7]]), one_of([0, 0, 1, 500_000]))
)
MOMENTS = [
    Sample(
        f"datetime.datetime(1970, 1, 1{zone}) + datetime.timedelta(0, {{0}}[0], {{0}}[1])",
        several(one_of(SECONDS), one_of([0, 0, 7])),
    )
    for zone in ("", "", ", tzinfo=datetime.UTC")
]

few = {"lengths": [0, 1, 2, 3, 3, 4, 7]}
some = {"lengths": [0, 1, 2, 3, 3, 7, 40]}  # with enough for a dict or a set to hash its keys
pair = Sample("({0}[0], {0}[1])", several(small.draw, one_of([0.0, -0.0, 1.5, math.nan])))
ITEMS = [small, small, whole, real, either, numpy_scalar("int64", SMALL), numpy_scalar("float64"), flag, pair]
LISTS = [
    Sample("[int(x) for x in {}]", items("int64", values=SMALL, **few)),
    Sample("[int(x) for x in {}]", items("int64", **few)),
    Sample("[float(x) for x in {}]", items("float64", **few)),
    Sample("[x for x in {}]", items("float64", **few)),
    Sample("[x for x in {}]", items("int8", **few)),
    Sample("[int(x) if x > 0 else x / 2 for x in {}.tolist()]", items("int64", values=SMALL, **few)),
    Sample("[(int(x) % 2, float(x) / 2) for x in {}]", items("int64", values=SMALL, **few)),
    Sample("[[int(x)] for x in {}]", items("int64", values=SMALL, **few)),
]
TUPLES = [
    Sample("{}", several(small.draw, small.draw, small.draw)),
    Sample("{}", several(small.draw, small.draw)),
    pair,
    Sample("({0}[0], {0}[1][0])", several(real.draw, items("float64", lengths=[1]))),
    Sample("({0}[0], ({0}[1], {0}[2]))", several(flag.draw, small.draw, real.draw)),
]
KEYS = [
    ("int(x)", "int64", SMALL),
    ("int(x)", "int64", INTS),
    ("float(x)", "float64", [*TAME, -0.0, math.inf, 2.0**53]),
    ("x", "int64", SMALL),
    ("str(x)", "int64", INTS),
    ("(int(x), float(x) * 0)", "int64", SMALL),
    ("(bool(x > 0), int(x))", "int64", SMALL),
]
SETS = [Sample(f"set([{key} for x in {{}}])", items(dtype, values=pool, **some)) for key, dtype, pool in KEYS]
FROZENSETS = [Sample(f"frozen{sample.text}", sample.draw) for sample in SETS]
DICTS = [
    Sample(f"{{{{{key}: i for i, x in enumerate({{}})}}}}", items(dtype, values=pool, **some))
    for key, dtype, pool in KEYS
]
DICTS.append(Sample("{{i: np.full(2, x) for i, x in enumerate({})}}", items("float64", values=TAME, **few)))
TALLIES = [Sample("collections.Counter({}.tolist())", items("int64", values=SMALL, **some))]
TALLIES.append(Sample("collections.Counter({{x % 4: x for x in {}.tolist()}})", items("int64", values=SMALL, **few)))
DEFAULTDICTS = [
    Sample(f"collections.defaultdict({factory}, {DICTS[0].text})", DICTS[0].draw) for factory in ("int", "lambda: 7")
]
LONG_TUPLES = [Sample(f"tuple({sample.text})", sample.draw) for sample in LISTS[:3]]
DICT_VIEWS = [Sample(f"{DICTS[i].text}.{view}()", DICTS[i].draw) for i, view in enumerate(["keys", "values", "items"])]
short_range = Sample("range({0}[0], {0}[1], {0}[2])", several(small.draw, small.draw, small.draw))
ITERATORS = [Sample(f"{maker}({LISTS[0].text})", LISTS[0].draw) for maker in ("iter", "enumerate", "zip")]
VECTORS, MATRICES = arrays(1), arrays(2)
ARRAYS = [*VECTORS, *MATRICES, Sample("{}", items("float64", 3))]
MASKS = [Sample("{}", items("bool")), Sample("{}", items("bool", 2))]
INDEX_VECTORS = arrays(1, ("int64", "int8", "uint8", "uint64"), values=[0, 1, 2, 0, 1, 2, -1, -3, 3])
SHAPES = [small, index, Sample("{}", several(small.draw, small.draw)), Sample("({}, -1)", small.draw)]
ROWS = [Sample("[row for row in {}]", items("float64", 2)), Sample("{}", several(items("int64"), items("float32")))]
MATRIX_PAIRS = [Sample("{}", several(items("float64", 2), items("int64", 2)))]
RECORDS = np.dtype([("weight", float), ("count", np.int32)])


def joined(*samples):
    """Returns the sample of a tuple of these samples."""
    text = ", ".join(sample.text.replace("{}", "{0}").replace("{0}", f"{{0}}[{i}]") for i, sample in enumerate(samples))
    return Sample(f"({text},)", several(*(sample.draw for sample in samples)))


def records(random):
    """Draws a vector of records."""
    return np.array([(random.choice(FLOATS), random.choice(SMALL)) for _ in range(random.choice(LENGTHS))], RECORDS)


# The first sample of each kind is its plainest.
SAMPLES = {
    "number": NUMBERS,
    "scalar": SCALARS,
    "real": [real, whole, *SCALARS],
    "whole": [*NUMPY_WHOLES, whole],
    "numpy_scalar": NUMPY_SCALARS,
    "numpy_float": NUMPY_FLOATS,
    "integer": [*INDICES, flag, optional],
    "counter": [index, flag],
    "index": INDICES,
    "bound": [index, none, optional, numpy_scalar("int64", SMALL)],
    "digits": [Sample(str(digits)) for digits in (2, 0, 9)],
    "large": [Sample("0x9E3779B97F4A7C15"), Sample("np.iinfo(np.uint64).max")],
    "wide": [wide],
    "exact": [wide, whole, wide, Sample("{}", one_of([*SMALL, 64, 100]))],
    "fraction": [real],
    "unsigned_scalar": [numpy_scalar("uint64")],
    "unsigned": [numpy_scalar("uint64"), Sample("{}", items("uint64"))],
    "unsigned_dtype": [Sample("np.uint64")],
    "pair": [Sample("{}", several(small.draw, one_of(TAME)))],
    "two_arrays": [*MATRIX_PAIRS, ROWS[1]],
    "flag": [flag],
    "none": [none],
    "text": TEXTS,
    "texts": [Sample("('a', 'é')"), Sample("({}, ',')", one_of(PHRASES))],
    "words": [Sample("{}.split('a')", one_of(PHRASES)), TEXTS[0], Sample("('a', {})", one_of(PHRASES))],
    "digits_text": [Sample("{}", one_of(NUMERALS))],
    "specification": [Sample("{}", one_of(["", ">6", ".2f", "03d", ",", "%Y", "x"]))],
    "template": [Sample("{}", one_of(["%s!", "%5.1f", "%d %d", "{}", "{1}{0}", "{name:>4}"]))],
    "shown": [
        real,
        whole,
        TEXTS[0],
        MOMENTS[0],
        duration,
        wide,
        TUPLES[1],
        LISTS[2],
        numpy_scalar("float32"),
        optional,
    ],
    "moment": MOMENTS,
    "day": [Sample("datetime.date.fromordinal({})", one_of([1, 2, 59, 60, 730_179, 738_945, 738_946, 3_652_059]))],
    "duration": [duration],
    "amount": [Sample("{}", one_of([*TAME, 1.5e-6, 2.5e-6, 1 / 3, math.nan])), small, numpy_scalar("float64", TAME)],
    "calendar": [Sample("{}", one_of([1, 1, 2, 2, 3, 12, 12, 0, 13, 29, 31, 2024, 1900]))],
    "iso_text": [Sample("{}", one_of(["2024-02-29", "2024-02-29T10:11:12.5", "2023-02-29", "2024-01-01T00:00Z"]))],
    "time_format": [Sample("{}", one_of(["%Y-%m-%d", "%j %H"]))],
    "printable": [whole, real, flag, either, numpy_scalar("float64"), numpy_scalar("bool"), *TEXTS],
    "value": [optional, *ITEMS, none, LISTS[0], VECTORS[0], numpy_scalar("bool")],
    "single": [small, optional, *ITEMS],
    "function": [Sample("negated"), Sample("abs"), Sample("parity")],
    "binary": [Sample("operator.add"), Sample("max"), Sample("operator.sub")],
    "factory": [Sample("int")],
    "position": [Sample("2"), Sample("1"), Sample("3")],
    "attribute": [Sample("'start'"), Sample("'stop'")],
    "classes": [Sample(text) for text in ("int", "float", "(bool, tuple)", "np.integer", "(list, np.ndarray)")],
    "item": ITEMS,
    "key": ITEMS,
    "tuple": TUPLES,
    "list": LISTS,
    "sorted_list": [Sample(f"sorted({sample.text})", sample.draw) for sample in LISTS[:2]],
    "sample": [Sample("{}.tolist()", items(dtype, values=TAME, **few)) for dtype in ("float64", "int64")],
    "collection": [TUPLES[0], short_range, DICT_VIEWS[0]],
    "pairs": [Sample("[(int(x), 1) for x in {}]", LISTS[0].draw), DICT_VIEWS[2], LISTS[6]],
    "nested": [LISTS[-1], LISTS[-2]],
    "any_tuple": [*LONG_TUPLES, *TUPLES[:3]],
    "long_tuple": LONG_TUPLES,
    "set": [*SETS, *FROZENSETS[:2]],
    "frozenset": FROZENSETS,
    "dict": [*DICTS, TALLIES[0], DEFAULTDICTS[0]],
    "plain_dict": [*DICTS, DEFAULTDICTS[0]],
    "defaultdict": DEFAULTDICTS,
    "tally": TALLIES,
    "dict_keys": DICT_VIEWS[:1],
    "dict_view": DICT_VIEWS,
    "range": [Sample(short_range.text, several(BOUNDS, BOUNDS, one_of([*SMALL, *HUGE, 2**61]))), short_range],
    "slice": SLICES,
    "iterable": [*LISTS, *TUPLES[:4], short_range, *VECTORS[:5], MATRICES[0], DICTS[0], *DICT_VIEWS, *ITERATORS],
    "iterator": ITERATORS,
    "array": ARRAYS,
    "vector": VECTORS,
    "matrix": MATRICES,
    "linear": [*VECTORS, *MATRICES],
    "square": [Sample("{}", squares), Sample("{}.T", squares), Sample("{}.astype(np.float32)", squares)],
    "ascending": [ascending(dtype) for dtype in ("float64", "int64", "int8")],
    "numeric": [*ARRAYS, *SCALARS],
    "out": ARRAYS,
    "out_vector": VECTORS,
    "out_matrix": MATRICES,
    "mask": MASKS,
    "indices": INDEX_VECTORS,
    "subscript": [
        *INDICES,
        *SLICES,
        joined(index, index),
        joined(index, SLICES[0]),
        joined(SLICES[1], INDICES[-1]),
        joined(SLICES[2], none),
        joined(Sample("..."), index),
    ],
    "selection": [
        joined(INDEX_VECTORS[0], INDEX_VECTORS[0]),
        joined(MASKS[0], INDEX_VECTORS[3]),
        joined(INDEX_VECTORS[0], index),
        joined(MASKS[0], SLICES[1]),
        joined(index, MASKS[0]),
        joined(SLICES[2], INDEX_VECTORS[0]),
    ],
    "numbers": [LISTS[2], *LISTS, *TUPLES[:4], short_range, *ROWS],
    "arrays": [*ROWS, *MATRIX_PAIRS],
    "vectors": ROWS,
    "matrices": MATRIX_PAIRS,
    "shape": SHAPES,
    "axis": [Sample("{}", one_of([0, 0, 1, 1, -1, -2, 2]))],
    "dtype": [Sample(text) for text in ("float", "int", "bool", "np.int8", "np.uint8", "np.float32", "'uint64'")],
    "side": [Sample("'right'"), Sample("'left'")],
    "stable": [Sample("'stable'")],
    "records": [Sample("{}", records)],
    "record": [Sample("{}[0]", records)],
    "field": [Sample("'weight'"), Sample("'count'")],
}

# These exist only inside a vertex program.
IN_A_PROGRAM = {
    "id": ["vertex.id", "vertex.edges[0].neighbor"],
    "view": ["vertex.out_edges", "messages", "vertex"],
    "number": ["vertex.degree"],
}
