"""Chooses the columns that are the ids and the weight, and names columns that came without names."""

from collections.abc import Sequence

import numpy as np

from vertexflow.errors import InputError
from vertexflow.io.roles.ends import check_one_id_space, find_ends
from vertexflow.io.roles.mapping import Roles
from vertexflow.io.roles.names import named_positions, placeholder, spelling
from vertexflow.io.roles.samples import Sample, SampledRows
from vertexflow.io.source import EdgeOptions, UnfitOption

_WEIGHT_POSITION = 2  # of the weight among columns without names, as in `source target weight`


def default_names(width: int, given: Sequence[str] | None, origin: str, usual: Sequence[str]) -> list[str]:
    """Returns the names `given` as `columns=`, or else the `usual` ones and after those placeholders."""
    if given is None:
        return [usual[i] if i < len(usual) else placeholder(i) for i in range(width)]
    if isinstance(given, str) or len(given) != width:
        raise InputError(f"{origin} has {width} columns, so columns= must list {width} names, not {given!r}")
    return [str(name) for name in given]


def edge_names(width: int, options: EdgeOptions, origin: str) -> list[str]:
    """Names columns that came without names. The third is the weight only if the first two are the ends."""
    names = default_names(width, options.columns, origin, ())
    if options.columns is not None:
        return names
    chosen = _chosen(options)
    taken = {role: _find(names, at, role, origin) for role, at in chosen.items() if isinstance(at, int)}
    free = (i for i in range(width) if i not in taken.values())
    for role in ("source", "target", "weight"):
        if role in taken:
            names[taken[role]] = role
        elif (position := next(free, None)) is not None and (role != "weight" or position == _WEIGHT_POSITION):
            names[position] = role
    return names


def _chosen(options: EdgeOptions) -> dict[str, str | int]:
    """Returns the columns that the user has chosen, by role."""
    chosen = {"source": options.source, "target": options.target, "weight": options.weight}
    return {role: column for role, column in chosen.items() if column is not None}


def edge_roles(names: Sequence[str], options: EdgeOptions, origin: str, sample: Sample | None = None) -> Roles:
    """Finds the ends and the weight. An input whose columns may be in any order needs a `sample`."""
    sample = sample or Sample(names, lambda: SampledRows([], span_the_input=True))
    given = {role: _find(names, at, role, origin) for role, at in _chosen(options).items()}
    if len(set(given.values())) < len(given):
        raise InputError(f"{origin}: source=, target= and weight= must name different columns")
    free = [i for i in named_positions(names) if i not in given.values()]
    weight = given.pop("weight", None)
    presumed_weight = None  # a column that is named so only for its position, and may yet prove to be an end
    if weight is None:
        weight = _column_named_weight(names, free)
        if weight is not None and sample.names[weight] == names[weight]:  # the input itself calls it so
            free.remove(weight)
        else:
            presumed_weight = weight
    ends = find_ends(sample, given, free, presumed_weight, origin, bool(options.bipartite))
    if options.bipartite is None:
        check_one_id_space(sample, ends, origin)
    positions = {"source": ends[0], "target": ends[1]}
    if weight is not None:
        positions["weight"] = weight
    return _roles(positions, names, 2, origin)


def _column_named_weight(names: Sequence[str], free: Sequence[int]) -> int | None:
    """Returns the position of a `free` column with a name like `Weights`. Plain `weight` beats other spellings."""
    weights = [i for i in free if spelling(names[i]) in ("weight", "weights")]
    return min(weights, key=lambda i: names[i] != "weight", default=None)


def vertex_roles(names: Sequence[str], origin: str) -> Roles:
    """Takes the column named `id` for the ids, or else the first that has a name."""
    if not names:
        raise InputError(f"{origin} has no columns")
    ids = [i for i, name in enumerate(names) if spelling(name) == "id"]
    first = min(ids, key=lambda i: names[i] != "id") if ids else (named_positions(names) or [0])[0]
    return _roles({"id": first}, names, 1, origin)


def _roles(positions: dict[str, int], names: Sequence[str], id_count: int, origin: str) -> Roles:
    """Adds all other named columns to `positions`. One that has the name of a role gets a trailing underscore."""
    renamed = {role: names[at] for role, at in positions.items()}
    others = [i for i in named_positions(names) if i not in positions.values()]
    for i in others:
        name = names[i]
        if sum(names[j] == name for j in others) > 1 or name in [names[j] for j in positions.values()]:
            raise InputError(f"{origin} has two columns named {name!r}")
        while name in positions:
            name += "_"
        positions[name] = i
    return Roles(positions, id_count, renamed if list(renamed) != list(renamed.values()) else {})


def _find(names: Sequence[str], wanted: str | int, option: str, origin: str) -> int:
    """Returns the position of the column that an option asks for, by name in any case or by position."""
    if isinstance(wanted, str):
        matches = [i for i, name in enumerate(names) if name == wanted]
        matches = matches or [i for i, name in enumerate(names) if name.lower() == wanted.lower()]
        if len(matches) == 1:
            return matches[0]
    elif isinstance(wanted, int | np.integer) and -len(names) <= wanted < len(names):
        return int(wanted) % len(names)
    raise UnfitOption(f"{origin}: {option}={wanted!r} is not one of the columns {list(names)}")
