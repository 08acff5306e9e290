"""The listed operations on dicts, counters and sets."""

from collections import Counter, defaultdict

from numba.core import types

from vertexflow.compiler.failures import Uncompilable
from vertexflow.compiler.numba import hash_tables
from vertexflow.compiler.numba.compilation import Compilation
from vertexflow.compiler.numba.digests import digest_rule
from vertexflow.compiler.numba.either import alternatives_of, is_always_number
from vertexflow.compiler.numba.listed import displays, iteration
from vertexflow.compiler.numba.listed import table_library as own
from vertexflow.compiler.numba.listed.storing import after_owner, items_of_last, storing, without_result
from vertexflow.compiler.numba.listed.table import Call, Maker, again, by, each, fresh, listed, written
from vertexflow.compiler.numba.native_types import OPAQUE, TEXT, describe
from vertexflow.compiler.numba.operations import out_of_place
from vertexflow.compiler.numba.rules import Rule, Type, cast_rule, constant_rule, identity, taking
from vertexflow.compiler.numba.value_types import WIDE, EnumType, TablePart, TableType, Unknown, parts_of

_TABLES = "dict set"


def primitive_for(compilation: Compilation, function: object, given: tuple[Type, ...]) -> Rule | None:
    """Supplies what `table_library` leaves to the compiler."""
    if function is own.as_key:
        return taking([1], _as_key(compilation, *given))
    if function is own.as_held or function is own.as_value:
        digest_rule(given[0].keys)  # which raises for what can't be a key
        return taking([1], cast_rule(given[1], given[0].keys if function is own.as_held else given[0].values))
    if function is own.default_of:
        return displays.default_rule(compilation, given[0])
    if function is own.empty_like:
        table = given[0]
        return displays.empty_rule(table.changed(cls=set if table.is_set else table.cls, is_constant=False))
    return None


def _as_key(compilation: Compilation, table: TableType, key: Type) -> Rule:
    """Returns the rule that turns a key into a form that can be looked for in the table."""
    if compilation.can_convert(key, table.keys):
        return cast_rule(key, table.keys)
    if isinstance(key, EnumType) and issubclass(key.cls, int | str) and not isinstance(table.keys, EnumType):
        return compilation.call(compilation.written("x", "x.value"), (key,))
    if _are_hashed_alike(types.unliteral(key), table.keys):
        return cast_rule(key, compilation.items.held(key))
    compilation.items.note(key, table.keys)
    advice = "declare its keys as vf.Id" if (key, table.keys) == (OPAQUE, TEXT) else "keep them to one type"
    raise Uncompilable(f"{describe(key)} is looked for in a {describe(table)}: {advice}")


def _are_hashed_alike(key: Type, held: Type) -> bool:
    """Tells whether keys of two types can be compared, and have one hash where they are equal."""
    pairs = [(a, b) for a in alternatives_of(key) for b in alternatives_of(held) if types.none not in (a, b)]

    def are_alike(a: Type, b: Type) -> bool:
        if all(is_always_number(typ) or typ == WIDE for typ in (a, b)) or types.unliteral(a) == b:
            return True
        is_same_class = type(a) is type(b) or all(isinstance(typ, types.BaseTuple) for typ in (a, b))
        return (
            is_same_class
            and 0 < len(parts_of(a)) == len(parts_of(b))
            and all(map(_are_hashed_alike, parts_of(a), parts_of(b)))
        )

    return all(are_alike(*pair) for pair in pairs)


def _own(expression: str) -> Maker:
    return written(expression, own)


def _unless_empty(make: Maker, outcome: Maker) -> Maker:
    """Returns a maker that types an operation as `outcome` does, until a store has told what the table holds."""
    return lambda call: (outcome if any(isinstance(part, Unknown) for part in parts_of(call.given[0])) else make)(call)


def _as_class(cls: type | None, make: Maker) -> Maker:
    """Returns a maker whose new table has the class `cls`, or for None that of the first operand."""

    def retagged(call: Call) -> Rule:
        rule, first = make(call), call.given[0]
        like = {"cls": cls, "factory": None} if cls else {"cls": first.cls, "factory": first.factory}
        return rule._replace(result=rule.result.changed(**like), is_fresh=True)

    return retagged


def _with_a_set(call: Call) -> Rule:
    """Compiles a method of a set for any iterable, by making a set of that."""
    return call.prepared([None, call.compilation.required(set, call.given[1:])], again)


def _part(call: Call) -> Rule:
    """Compiles `keys()`, `values()` or `items()`, whose view is the dict itself under another type."""
    return identity(TablePart(call.given[0], call.function.name))


def _of_its_dict(call: Call) -> Rule:
    """Compiles an operation on a view as the same one on its dict."""
    return call.with_first_prepared(identity(call.given[0].table), again)


def _key_only(call: Call) -> tuple[Type, ...]:
    return call.given[1:2]


def _pairs(call: Call) -> tuple[Type, ...]:
    """Returns the types of the keys and the values in an iterable of pairs."""
    (pair,) = items_of_last(call)
    if not (isinstance(pair, types.BaseTuple) and len(pair) == 2):
        raise Uncompilable(f"a dict is given {describe(pair)} for a key and its value: give it pairs")
    return tuple(pair)


def _defaulting(call: Call) -> Rule:
    """Compiles `defaultdict(factory, dict)`."""
    factory, source = displays.factory_of(call.given[0]), call.given[1]
    rule = taking([1], call.compilation.call(own.copy_of, (source,)))
    return rule._replace(result=rule.result.changed(cls=defaultdict, factory=factory), is_fresh=True)


def _never(call: Call) -> Rule:
    return constant_rule(False)


def _the_default(call: Call) -> Rule:
    return taking([2], cast_rule(call.given[2], types.unliteral(call.given[2])))


OPERATIONS = [
    *listed(by(hash_tables.key_count), each("len({})", _TABLES), takes_empty=True),
    *listed(written("len(a) > 0"), each("bool({})", f"{_TABLES} dict_view"), takes_empty=True),
    *listed(_unless_empty(_own("position_of(a, b) > 0"), _never), each("key in {}", _TABLES), takes_empty=True),
    *listed(iteration.over_table, each("iter({})", f"{_TABLES} dict_view")),
    *listed(by(hash_tables.clear), each("{}.clear()", _TABLES), takes_empty=True),
    *listed(written("not a == b"), each("{0} != {0}", _TABLES)),
    # Counters
    *listed(fresh(_as_class(Counter, by(own.copy_of))), "collections.Counter(dict)"),
    *listed(fresh(by(own.counter_of)), "collections.Counter(iterable)"),
    *listed(
        _unless_empty(_own("value_or(a, b, 0)"), lambda call: call.compilation.constant(0)),
        "tally[key]",
        takes_empty=True,
    ),
    *listed(by(own.discard), "del tally[key]"),
    *listed(
        storing(without_result(_own("add_counts(a, b, 1)")), items_of_last), "tally.update(dict)", takes_empty=True
    ),
    *listed(
        storing(without_result(_own("add_counts(a, b, -1)")), items_of_last), "tally.subtract(dict)", takes_empty=True
    ),
    *listed(storing(without_result(by(own.count)), items_of_last), "tally.update(iterable)", takes_empty=True),
    *listed(
        storing(without_result(_own("count(a, b, -1)")), items_of_last), "tally.subtract(iterable)", takes_empty=True
    ),
    *listed(storing(_own("keep_positive(add_counts(a, b, 1))"), items_of_last), "tally += tally", takes_empty=True),
    *listed(storing(_own("keep_positive(add_counts(a, b, -1))"), items_of_last), "tally -= tally", takes_empty=True),
    *listed(_own("keep_positive(add_counts(a.copy(), b, 1))"), "tally + tally"),
    *listed(_own("keep_positive(add_counts(a.copy(), b, -1))"), "tally - tally"),
    *listed(by(own.greater_counts), "tally | tally"),
    *listed(_own("keep_positive(Counter({key: min(b[key], n) for key, n in a.items()}))"), "tally & tally"),
    *listed(
        storing(_own("keep_positive(update(a, (a | b).items()))"), items_of_last), "tally |= tally", takes_empty=True
    ),
    *listed(written("all(a[key] == b[key] for key in a) and all(a[key] == b[key] for key in b)"), "tally == tally"),
    *listed(fresh(by(own.most_common)), "tally.most_common()"),
    *listed(fresh(_own("most_common(a)[: max(b, 0)]")), "tally.most_common(counter)"),
    *listed(written("sum(a.values())"), "tally.total()"),
    # Dicts
    *listed(_as_class(dict, by(own.copy_of)), "dict(dict)"),
    *listed(fresh(by(own.copy_of)), "dict.copy()"),
    *listed(fresh(written("{key: value for key, value in a}")), "dict(pairs)"),
    *listed(fresh(written("{key: b for key in a}")), "builtins.dict.fromkeys(iterable, item)"),
    *listed(fresh(written("{key: None for key in a}")), "builtins.dict.fromkeys(iterable)"),
    *listed(_defaulting, "collections.defaultdict(factory, dict)"),
    *listed(storing(by(own.put), after_owner), "dict[key] = item", takes_empty=True),
    *listed(storing(by(own.value_or_default), _key_only), "defaultdict[key]", takes_empty=True),
    *listed(_own("value_at(a, required(a, b))"), "dict[key]"),
    *listed(_own("erase(a, required(a, b))"), "del dict[key]"),
    *listed(_own("taken(a, required(a, b))[1]"), "dict.pop(key)"),
    *listed(_own("taken(a, _last(a))"), "dict.popitem()"),
    *listed(
        _unless_empty(by(own.value_or), lambda call: call.compilation.constant(None)), "dict.get(key)", takes_empty=True
    ),
    *listed(_unless_empty(by(own.value_or), _the_default), "dict.get(key, item)", takes_empty=True),
    *listed(_unless_empty(by(own.pop_or), _the_default), "dict.pop(key, item)", takes_empty=True),
    *listed(storing(by(own.set_default), after_owner), "dict.setdefault(key, item)", takes_empty=True),
    *listed(
        storing(without_result(_own("update(a, b.items())")), items_of_last), "dict.update(dict)", takes_empty=True
    ),
    *listed(storing(without_result(by(own.update)), _pairs), "dict.update(pairs)", takes_empty=True),
    *listed(storing(_own("update(a, b.items())"), items_of_last), "plain_dict |= dict", takes_empty=True),
    *listed(fresh(by(own.merged)), "plain_dict | plain_dict"),
    *listed(_part, each("dict.{}()", "keys values items")),
    *listed(_of_its_dict, "len(dict_view)", "key in dict_keys"),
    *listed(by(own.dicts_equal), "dict == dict"),
    # Sets
    *listed(fresh(by(own.copy_of_set)), "set(set)"),
    *listed(fresh(written("{item for item in a}")), "set(iterable)"),
    *listed(_as_class(frozenset, written("set(a)")), "frozenset(iterable)"),
    *listed(_as_class(None, by(own.copy_of_set)), "set.copy()"),
    *listed(
        lambda call: call.compilation.required(out_of_place(call.function), call.given),
        each("frozenset {}= set", "| & - ^"),
        takes_empty=True,
    ),
    *listed(storing(_own("put(a, b, ())"), after_owner), "set.add(key)", takes_empty=True),
    *listed(
        _unless_empty(by(own.discard), lambda call: call.compilation.constant(None)),
        "set.discard(key)",
        takes_empty=True,
    ),
    *listed(_own("erase(a, required(a, b))"), "set.remove(key)"),
    *listed(_own("taken(a, _last(a))[0]"), "set.pop()"),
    *listed(storing(without_result(by(own.add_all)), items_of_last), "set.update(iterable)", takes_empty=True),
    *listed(storing(by(own.add_all), items_of_last), "set |= set", takes_empty=True),
    *listed(by(own.discard_all), "set -= set"),
    *listed(without_result(by(own.discard_all)), "set.difference_update(iterable)"),
    *listed(_own("become(a, a & b)"), "set &= set"),
    *listed(without_result(_own("become(a, a.intersection(b))")), "set.intersection_update(iterable)"),
    *listed(storing(_own("become(a, a ^ b)"), items_of_last), "set ^= set", takes_empty=True),
    *listed(_as_class(None, by(own.union)), "set | set", "set.union(iterable)"),
    *listed(_as_class(None, _own("members_where(a, b, False)")), "set - set", "set.difference(set)"),
    *listed(_as_class(None, by(own.intersection)), "set & set", "set.intersection(set)"),
    *listed(written("(a - b) | (b - a)"), "set ^ set", "set.symmetric_difference(set)"),
    *listed(written("not a & b"), "set.isdisjoint(set)"),
    *listed(written("not any(item in a for item in b)"), "set.isdisjoint(iterable)"),
    *listed(written("all(item in b for item in a)"), "set <= set", "set.issubset(set)"),
    *listed(written("all(item in a for item in b)"), "set >= set", "set.issuperset(iterable)"),
    *listed(written("len(a) < len(b) and a <= b"), "set < set"),
    *listed(written("b < a"), "set > set"),
    *listed(written("len(a) == len(b) and a <= b"), "set == set"),
    *listed(_as_class(None, written("{item for item in b if item in a}")), "set.intersection(iterable)"),
    *listed(_with_a_set, each("set.{}(iterable)", "difference symmetric_difference issubset")),
]
