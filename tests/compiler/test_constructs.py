"""Each construct of everyday Python, in many of its forms, does what the interpreter does and leaks nothing."""

import bisect
import functools
import gc
import heapq
import itertools
import math
import operator
import statistics
from collections import Counter, defaultdict
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, timedelta, timezone
from enum import Enum, Flag, IntEnum, IntFlag, StrEnum, auto
from typing import NamedTuple

import pytest

from tests.compiler.trials import as_a_program, outcome, same, unfreed
from vertexflow.compiler.failures import Uncompilable


class Color(Enum):
    RED = "r"
    GREEN = "g"
    BLUE = "b"

    @property
    def is_warm(self):
        return self is Color.RED

    def following(self):
        return Color.GREEN if self == Color.RED else Color.BLUE

    @classmethod
    def of(cls, number):
        return cls.RED if number % 2 else cls.BLUE


class Level(IntEnum):
    LOW = 1
    MIDDLE = 5
    HIGH = 9


class Role(StrEnum):
    USER = auto()
    ADMIN = auto()


class Right(Flag):
    READ = auto()
    WRITE = auto()
    RUN = auto()
    EDIT = READ | WRITE


@dataclass
class Maybe:
    value: int | None


class Mode(IntFlag):
    A = 1
    B = 4


class Limits:
    MOST = 3
    NAME = "limit"
    STEPS = (1, 2, 5)

    @staticmethod
    def double(x):
        return 2 * x


@dataclass(frozen=True, order=True)
class Point:
    x: float
    y: float = 0.0
    label: str = field(default="", compare=False)

    @property
    def size(self):
        return abs(self.x) + abs(self.y)

    def __add__(self, other):
        return Point(self.x + other.x, self.y + other.y)

    def __rmul__(self, factor):
        return replace(self, x=factor * self.x)

    @classmethod
    def origin(cls):
        return cls(0.0)


@dataclass
class Basket:
    owner: str
    items: list[int] = field(default_factory=list)
    total: float = 0
    doubled: int = field(init=False)

    def __post_init__(self):
        self.doubled = 2 * len(self.items)

    def add(self, item):
        self.items.append(item)
        self.total += item / 2

    def __len__(self):
        return len(self.items)


@functools.total_ordering
@dataclass(frozen=True, slots=True)
class Job:
    cost: int

    def __lt__(self, other):
        return self.cost > other.cost


@dataclass
class Ask:
    who: int


@dataclass(kw_only=True)
class Tell:
    what: str
    who: int | None = None


class Pair(NamedTuple):
    left: int
    right: float


class Whole(NamedTuple):
    amount: int = 1


class Real(NamedTuple):
    amount: float = 1.0


MASK, PRIME = (1 << 64) - 1, 2**61 - 1
SALTS = (0x9E3779B97F4A7C15, 3)
WEIGHTS = {"a": 1, "b": 0.5, "é": 2}
SQUARES = {n: n * n for n in range(100)}
GROUPS = {Color.RED: [1, 2], Color.BLUE: []}
NAMES, PRIMES = ["x", "y", "z"], {2, 3, 5, 7}
START, HOME = datetime(2024, 2, 28, 23), Point(1.0, 2.0, "home")
BY_SECOND = operator.itemgetter(1)


def fill(out, n):
    for i in range(n):
        out.append(i / 2)


def nothing():
    return []


def area(width, height):
    return width * height


def mix(x):
    x = (x + 0x9E3779B97F4A7C15) & MASK
    x = ((x ^ (x >> 30)) * 0xBF58476D1CE4E5B9) & MASK
    return x ^ (x >> 31)


# Each is the body of a function of an int `n` and a text `s`, with `;` for a new line and `>` for each indentation.
COMPILED = {
    "enum": "c = Color.of(n); return c.name, c.value, c.is_warm, c.following() is Color.GREEN, str(c), f'{c}', bool(c)",
    "enum by name and value": "return Color[s.upper()].value if n % 2 else Color(s[:1]).name",
    "enum as a collection": "return [c.name for c in Color], len(Color), list(Level)[n % 3].name, Color.of(n) in (Color.RED, Color.GREEN)",
    "optional enum": "c = Color.RED if n > 2 else None; return c is Color.RED, c == Color.BLUE, c is None, c.name if c else ''",
    "int enum": "v = Level(5) if n > 2 else Level.LOW; return v + n, v < Level.HIGH, v == 5, max(v, Level.MIDDLE).name, int(v), [0] * v, str(v), {1: 'a'}.get(v)",
    "str enum": "r = Role.ADMIN if n % 2 else Role.USER; return r == 'admin', r.upper(), 'is ' + r, f'{r:>8}', s == r",
    "flag": "r = Right(n % 8); r |= Right.RUN; r &= ~Right.READ; return r.value, Right.WRITE in r, bool(r ^ r), len(r), [f.value for f in r], r == Right.RUN",
    "int flag": "m = Mode.A | Mode.B if n % 2 else Mode.A; return int(m), (m & Mode.B).value, m & 4 > 0",
    "class of constants": "return Limits.double(Limits.MOST) + Limits.STEPS[n % 3], Limits.NAME + s",
    "frozen dataclass": "p = Point(n, y=1.5); q = 2 * (p + Point.origin()); return q.x, q.size, p < q, p == Point(n, 1.5, s), replace(p, y=n).y, HOME.label",
    "dataclasses in containers": "ps = sorted({Point(i % 3, 1.0) for i in range(n)}); return [p.x for p in ps], Point(1, 1.0) in set(ps), max(ps, default=HOME).y",
    "changed dataclass": "b = Basket(s); c = b;for i in range(n):;>c.add(i);return b.items, b.total, b.doubled, len(b), bool(b), b is c, b == Basket(s)",
    "changed in a list": "bs = [Basket(s, [i]) for i in range(3)]; bs[n % 3].total += 1.5; bs[0].owner = 'me'; return [(b.owner, b.total, b.doubled) for b in bs]",
    "total ordering": "a, b = Job(n), Job(3); jobs = [a, b, Job(1)]; heapq.heapify(jobs); return a < b, a <= b, a > b, a >= b, jobs[0].cost",
    "union": "m = Ask(n) if n % 2 else Tell(what=s); return m.who, isinstance(m, Ask), m.what if isinstance(m, Tell) else ''",
    "match classes": "m = Ask(n) if n % 2 else Tell(what=s, who=n);match m:;>case Ask(3):;>>return 'three';>case Ask(who) if who > 4:;>>return str(who);>case Tell(what=text):;>>return text;return 'other'",
    "narrowed": "asks, tells = [Ask(0)], [];for m in [Ask(n), Tell(what=s)]:;>if isinstance(m, Ask):;>>asks.append(m);>match m:;>>case Ask():;>>>pass;>>case Tell() as told:;>>>tells += [told, m];return sum(a.who for a in asks), [t.what for t in tells]",
    "optional into a declared list": "b = Basket(s); k = n or None;if k is not None:;>b.items.append(k);return b.items",
    "match values": "match Color.of(n), n:;>case Color.RED, 1 | 3:;>>return 1;>case _, 0:;>>return 2;>case Color.BLUE, k:;>>return k;return None",
    "match sequences": "match s.split():;>case []:;>>return 'none';>case ['red']:;>>return 'one';>case [first, *rest]:;>>return first + str(len(rest))",
    "match mappings": "match {s: n, 'k': 1}:;>case {'red': k}:;>>return k;>case _:;>>return -1",
    "match numbers": "match n / 2 if n % 2 else n or None:;>case None:;>>return 'none';>case int(k):;>>return str(k);>case float():;>>return 'float'",
    "named tuple": "p = Pair(n, 0.5)._replace(right=2.0); return p.right, p.index(2.0), area(*p)",
    "datetime": "t = START + timedelta(hours=n, minutes=0.5); return t, t.date(), t.day, t.weekday(), (t - START).total_seconds(), t > datetime(2024, 2, 29), f'{t:%d %b}', min(t, datetime.max)",
    "times in containers": "days = Counter((START + i * timedelta(hours=7)).date() for i in range(n)); return sorted(days.items()), sum((timedelta(i) for i in range(n)), timedelta()), date(2024, 1, 1) in days",
    "aware and naive": "return datetime(2024, 1, 1, tzinfo=UTC) < START if n == 3 else datetime(2024, 2, 28, 23, tzinfo=timezone.utc) == START",
    "nested lists": "rows = [[] for _ in range(3)];for i in range(n):;>rows[i % 3].append(i);return rows",
    "shared rows": "rows = [[0] * 2] * 2; rows[0][1] = n; return rows",
    "list of None": "xs = [None] * 3; xs[n % 3] = s; return [x or '-' for x in xs]",
    "filled by a helper": "xs = []; fill(xs, n); ys = nothing(); ys += xs; return xs, ys",
    "ints and floats": "d = {'a': 0}; e = d; e['b'] = n / 2; return list(d.items())",
    "defaultdict": "d = defaultdict(list); c = defaultdict(lambda: defaultdict(int));for i in range(n):;>d[i % 3].append(s);>c[i % 2][s] += 1;return list(d.items()), [(k, list(v.items())) for k, v in c.items()]",
    "setdefault": "d = {};for i in range(n):;>d.setdefault(i % 2, set()).add(i);return [(k, sorted(v)) for k, v in d.items()]",
    "counter": "c = Counter(s); c.update(w for w in s.split()); c['z'] += 0.5; return c.most_common(2), c['?'], len(c), c.total()",
    "many changes": "d = {};for i in range(40 * n):;>d[i * 7 % 53] = i;>if i % 3 == 0:;>>d.pop(i * 5 % 53, None);>if i % 50 == 49:;>>d.popitem();return list(d.items())",
    "changed while looped over": "d = {1: 1};for k in d:;>if n == 3:;>>d[2] = 2;return len(d)",
    "sets": "a = {i for i in range(n)}; b = frozenset(PRIMES); b |= {n}; return sorted(a & b), sorted(a.union(i + 9 for i in a)), sorted(set().union(*[a, a - b])), n in {1, 2}, {b: 1}[b | b]",
    "keys of a dict": "a, b = dict.fromkeys(range(n), 0), {**SQUARES, 200: 1}; return sorted(a.keys() & {1, 2}), len(b.keys() - a.keys()), n in a.keys(), 4 in b.values()",
    "optional key": "k = n if n > 2 else None; d, t = {3: 1}, {3}; t.discard(k); e = {k: 2}; return d.pop(k, 7), len(t), e[k]",
    "long tuples": "t = ();for i in range(n):;>t += (i,);u = (*t, 9); return t, u[1:], len(u), t < u, u == (9,), {t: 1}.get(()), min([(1.0, t), (1.0, (0,))])",
    "unpacking": "a, *b, c = [n, 1, *range(n), 2]; x, y = zip(*[(i, -i) for i in range(n + 1)]); return a, b, c, x, y, area(*b[:2]), max(*[a, c]), [*s, '!']",
    "generators": "return tuple(i for i in range(n)), dict((i, s) for i in range(n)).get(1), '-'.join(w for w in s.split()), heapq.nlargest(2, (i % 4 for i in range(n))), math.fsum(0.1 for _ in range(n))",
    "extending with what is new": "xs = [1]; xs.extend(i % 3 for i in range(n) if i % 3 not in xs); return xs",
    "tested items": "x = n or None; p = Maybe(x); a = [1]; b = {s: 0.5};if x is not None:;>a = [x];if p.value:;>b = {s: p.value / 2} if n > 3 else b;return a, b[s], [2] if p.value is None else [p.value], list({x: s} if x else {0: s})",
    "globals": "return WEIGHTS.get(s[:1], 0), SQUARES[n], NAMES[n % 3], NAMES[1:] + [s], n in PRIMES, len(GROUPS.get(Color.of(n), [])), sorted(WEIGHTS, key=WEIGHTS.get), sum(PRIMES)",
    "f-strings": "return f'{s}:{n}', f'{n / 3:.2f}|{s!r:>12}|{n:0{n}d}', '%s=%d' % (s, n), '{}{x}'.format(n, x=s), str(n / 7), str(n > 2), str(None)",
    "text": "return sorted(s.split(), key=str.lower), list(map(len, s.split())), s[::-1], [ord(c) for c in s], s.title(), int('1' + str(n)), min(s, 'b', key=len)",
    "raised in two functions": "def check(k):;>if k == 5:;>>raise KeyError(k);if n == 3:;>raise KeyError(n);check(n);return n",
    "raised text": "if n == 3:;>raise ValueError(f'{Color.RED} at {START} in {s}');return n",
    "splitmix": "h = mix(n); return h, h & 255, h % 1000, (h >> 8).bit_length(), h / 2**64, h / MASK, h < 0.5 * MASK, min(h, mix(h)), bin(h).count('1'), len({h, mix(n + 1)})",
    "fnv": "h = 0xCBF29CE484222325;for c in s:;>h ^= ord(c);>h *= 0x100000001B3;>h &= MASK;return h",
    "products of plain ints": "x = (n + 1) << 40; return (x * 0x2545F4914F6CDD1D) & MASK, (x * x + 7) % PRIME, ((x << 33) | (x >> 31)) & MASK, (x * 2654435761) % 2**32, [(x * salt) & MASK for salt in SALTS], pow(x, 5, PRIME)",
    "itertools": "xs = list(range(n)); return list(itertools.combinations(xs, 2)), [a * b for a, b in itertools.pairwise(xs)], list(itertools.chain(xs, [1], (2, 3))), list(itertools.islice(itertools.count(n), 2)), list(itertools.chain(*[xs, xs])), list(reversed(xs)), list(zip(itertools.count(), s))",
    "equal defaults": "return Whole().amount, Real().amount",
    "permutations": "xs = list(range(n % 7)); return list(itertools.permutations(xs, 5)), list(itertools.permutations(xs, 3))",
    "operator": "ps = [(i, -i) for i in range(n)]; return sorted(ps, key=BY_SECOND), max([HOME, Point(n)], key=operator.attrgetter('x')).y, functools.reduce(operator.or_, range(n), 0)",
    "bisect and statistics": "xs = [];for i in range(n + 1):;>bisect.insort(xs, i * 7 % 5);return xs, bisect.bisect(xs, 2), statistics.median(xs), statistics.mean(x / 3 for x in xs)",
}
INTERPRETED = {
    "NAMES.append(s)": "is changed: change a copy",
    "GROUPS[Color.RED].append(n)": "is changed: change a copy",
    "xs = []; xs.append(xs)": "holds itself",
    "return [n, s]": "different types",
    "return tuple(range(n)) == list(range(n))": "`==` does not compile",
    "return Right(n).name": "the name of a Right",
    "for i in (j for j in range(n)):;>pass": "put it in",
    "return Limits()": "make it a dataclass",
    "return datetime.now()": "`now` does not compile",
}
ARGUMENTS = [(n, s) for n in (0, 1, 2, 3, 5, 12) for s in ("", "red", "b é  Blue", "admin")]


def function_of(body):
    lines = [line.strip() for line in body.split(";")]
    lines = ["    " * (len(line) - len(line.lstrip(">"))) + line.lstrip(">") for line in lines]
    scope = dict(globals())
    exec("def body(n, s):\n    " + "\n    ".join(lines) + "\ndef case(n, s): return (body(n, s),)", scope)
    return scope["case"]


@pytest.mark.parametrize("name", COMPILED)
def test_a_construct_does_what_the_interpreter_does(name):
    interpreted = function_of(COMPILED[name])
    compiled = as_a_program(interpreted, "n, s", ARGUMENTS[0])
    outcome(compiled, (12, "red"))  # which unpacks the globals, for good
    results = 0
    for arguments in ARGUMENTS:
        expected, before = outcome(interpreted, arguments)[0], unfreed()
        got = outcome(compiled, arguments)[0]
        if isinstance(expected, Exception):
            got = got.rebuild() if hasattr(got, "rebuild") else got
            assert isinstance(got, Exception), (arguments, got, expected)
            assert name != "raised text" or repr(got) == repr(expected)
        else:
            assert same(got, expected, tolerance=0), (arguments, got, expected)
            results += 1
        del got
        assert unfreed() <= before or (gc.collect() and unfreed() <= before), arguments
    assert results


@pytest.mark.parametrize("body", INTERPRETED)
def test_what_compiled_code_would_do_otherwise_is_refused(body):
    with pytest.raises(Uncompilable, match=INTERPRETED[body]):
        as_a_program(function_of(body), "n, s", ARGUMENTS[0])
