"""Declares what a rule may ask of the compilation that it is part of.

Rules are made of other rules, and of calls to Python functions, so each needs the compiler that is asking for it.
That compiler, `unit.Unit`, imports every module of rules. They know it only as a `Compilation`.
"""

import functools
from abc import ABC, abstractmethod
from collections.abc import Callable
from types import FunctionType, ModuleType
from typing import Protocol

from numba.core import types

from vertexflow.compiler import library
from vertexflow.compiler.dialects import Dialect, program_code
from vertexflow.compiler.failures import Site, Uncompilable
from vertexflow.compiler.numba.either import dispatch, is_undecided
from vertexflow.compiler.numba.rules import Context, Rule, Type, then


class ContainerItems(Protocol):
    """Chooses the types of the items in a program's lists, sets and dicts."""

    def held(self, typ: Type) -> Type:
        """Returns the type that a new container holds such an item as."""

    def note(self, first: Type, second: Type) -> None:
        """Records that items of these two types go into one container."""

    def resolve(self, unknown: Type, typ: Type) -> None:
        """Records what the empty container with these `Unknown` items will hold."""

    def known(self, typ: Type) -> Type:
        """Returns a type with what has been resolved in the place of each `Unknown`."""

    def is_outdated(self, typ: Type) -> bool:
        """Tells whether a type holds an `Unknown` that has been resolved."""

    def require_known(self, *given: Type) -> None:
        """Puts off an operation whose operands are outdated, until inference has typed them again."""

    def is_boxed(self, cls: type) -> bool:
        """Tells whether the instances of a dataclass are held by reference."""

    def box(self, cls: type) -> None:
        """Has the next attempt hold the instances of a dataclass by reference."""

    def hold_ids_as_text(self) -> None:
        """Has the next attempt put a vertex's own id into a container as its text."""

    def give_up(self) -> None:
        """Rules out another attempt."""

    @property
    def widens(self) -> bool:
        """Tells whether containers hold several types of number from the start."""

    @property
    def resolutions(self) -> int:
        """Returns how many unknown types have been resolved so far."""


class Compilation(ABC):
    """A compilation turns one kernel, and every function that it calls, into machine code.

    `given` always holds the types of the positional operands, and `keywords` those of the others. The code of a rule
    takes the values of `given`, and then those of `keywords`.
    """

    context: Context
    dialect: Dialect  # of the function that is being compiled
    items: ContainerItems
    id_type: Type  # of the graph's ids

    @abstractmethod
    def rule_for(self, function: object, given: tuple[Type, ...], keywords: dict[str, Type]) -> Rule | None:
        """Returns our rule for a call or an operator. Outside a program, None leaves it to Numba."""

    def required(self, function: object, given: tuple[Type, ...], keywords: dict[str, Type] | None = None) -> Rule:
        """Returns the rule for an operation in a program, where nothing is left to Numba."""
        rule = self.rule_for(function, given, keywords or {})
        assert rule is not None
        return rule

    @abstractmethod
    def attribute(self, owner: Type, name: str) -> Rule | None:
        """Returns our rule for reading an attribute. Outside a program, None leaves it to Numba."""

    @abstractmethod
    def call(
        self, function: object, given: tuple[Type, ...], keywords: dict[str, Type] | None = None, first: object = None
    ) -> Rule:
        """Compiles a Python function for these operands, and returns the rule that calls it.

        Unless `first` is None, the function gets that constant before the operands.
        """

    @abstractmethod
    def numbas(
        self, function: object, given: tuple[Type, ...], constants: dict[str, Type] | None = None, lent: bool = False
    ) -> Rule:
        """Returns Numba's own code for a call. It may be `lent` its operands if it keeps none of them."""

    @abstractmethod
    def constant(self, value: object) -> Rule:
        """Returns a rule that ignores its operands and gives this value."""

    @abstractmethod
    def type_of(self, value: object) -> Type:
        """Returns the type of a constant or a global."""

    @abstractmethod
    def unify(self, *given: Type) -> Type | None:
        """Returns the type that can hold values of all these, if there is one."""

    @abstractmethod
    def can_convert(self, source: Type, target: Type) -> bool:
        """Tells whether the second type holds every value of the first, and leaves what can be changed as it is."""

    @abstractmethod
    def obstacles_in(self, function: object) -> list[Uncompilable]:
        """Returns what can be seen without types to be beyond the compiler, in a user's function not yet compiled."""

    @abstractmethod
    def status_for(self, site: Site) -> int:
        """Returns the status code with which compiled code reports a failure at this line."""

    def stored(self, typ: Type) -> Type:
        """Returns the type that a tuple holds such a value as."""
        return types.unliteral(typ)

    def uniform(self, typ: Type) -> Type | None:
        """Returns a tuple type like this one whose members have one type, so that a loop can go over them."""
        item = self.unify(*typ) if len(typ) else None
        return None if item is None else types.UniTuple(self.stored(item), len(typ))

    def by_type(self, given: tuple[Type, ...], make: Callable[[tuple[Type, ...]], Rule]) -> Rule:
        """Calls `make` for each combination of types that the operands can turn out to have, and joins the rules."""
        for position, typ in enumerate(given):
            if is_undecided(typ):
                return dispatch(given, position, lambda decided: self.by_type(decided, make), self.unify)
        return make(given)

    def then(self, rule: Rule, function: object) -> Rule:
        """Returns a rule that passes what another gives to a listed function."""
        return then(rule, self.required(function, (rule.result,)))

    @staticmethod
    @functools.cache
    def written(
        parameters: str, expression: str, namespace: ModuleType = library, is_program: bool = False
    ) -> FunctionType:
        """Returns `lambda parameters: expression`, which sees the globals of `namespace`.

        It serves where no fixed function can, such as for a tuple of any length.
        """
        function: FunctionType = eval(f"lambda {parameters}: {expression}", vars(namespace))
        return program_code(function) if is_program else function


def compilation_of(context: Context) -> Compilation:
    """Returns the compilation whose code Numba is emitting, for a lowering that only Numba's registry calls."""
    compilation: Compilation | None = getattr(context.active_code_library, "compilation", None)
    if compilation is None:
        raise Uncompilable("a library function cannot take edges or messages: pass it a list of them")
    return compilation
