"""The abstract values: tensors as graph nodes, and just enough of Python's own objects."""

import ast
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from enum import Enum, Flag, IntFlag, auto
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING

from migrate.analysis import syntax
from migrate.analysis.heap import UNSET, Scope, Slot, Value

if TYPE_CHECKING:
    from migrate.analysis.project import Source
    from migrate.analysis.trace import Environment, GradientCall, Step

DATA = Value()
"""Anything that holds no tensor: numbers, arrays, files, settings."""

ANY_TEXT = "\0"
"""Stands for an unknown stretch of a string constant."""


@dataclass(frozen=True, slots=True)
class Const(Value):
    value: str | int | bool | None


NONE = Const(None)


@dataclass(frozen=True, slots=True)
class External(Value):
    """Something imported from outside the project, by its dotted name."""

    name: str


@dataclass(eq=False, slots=True)
class Choice(Value):
    options: tuple[Value, ...]


class Kind(Enum):
    TENSOR = auto()
    VARIABLE = auto()
    LIST = auto()
    """Several outputs of one op."""
    OBJECT = auto()
    """A layer, a cell, an optimiser: it holds tensors but is not one."""
    UNKNOWN = auto()

    __hash__ = object.__hash__  # an enum's own is slow


class Trait(IntFlag):
    BRANCH = auto()
    LOOP = auto()
    QUIET_LOOP = auto()
    """A loop that a tape loses without an error under v1 control flow."""
    NO_BACKPROP = auto()
    FUNCTION = auto()
    OVERRIDE = auto()
    UNRECORDED = auto()
    LAZY = auto()
    UNSEEN = auto()
    REGULARIZER = auto()
    BY_NAME = auto()
    SYMBOLIC = auto()
    INNER = auto()
    """Taken out of an object whose code is not in sight."""
    LEGACY = auto()
    """A symbolic gradient that an optimiser takes."""
    TAPED = auto()
    """A gradient from a tape that the program already has."""
    FLAG = auto()
    """A boolean tensor: a layer that is given one branches on it."""
    UPDATE = auto()
    READ = auto()
    """Shares a ref variable's buffer."""
    CACHED = auto()
    CACHED_BY_LOOP = auto()
    RESOURCE = auto()
    WEIGHTS = auto()
    """A layer, or something that may be one: calling it may make variables."""
    REF = auto()
    """A variable that asks not to be a resource, whatever the default."""
    SHARED = auto()
    """A variable that a reusing scope may hand out again."""
    ASSIGNED = auto()
    """The result of an assignment to a variable."""
    SIDE_BY_SIDE = auto()
    """Outputs of one op, such as a queue's, none of which is computed from another."""

    if not TYPE_CHECKING:  # an enum's own operators take ten times as long as a look-up
        __or__, __and__ = cache(Flag.__or__), cache(Flag.__and__)


NO_TRAITS = Trait(0)
CONTROL_FLOW = Trait.BRANCH | Trait.LOOP | Trait.QUIET_LOOP


@dataclass(eq=False, slots=True)
class Node(Value):
    """A tensor, a variable, or the result of code that is not in sight."""

    kind: Kind
    time: int
    step: Step | None
    source: Source
    at: ast.expr | ast.stmt | None
    graph: Value
    inputs: tuple[Node, ...] = ()
    """What a gradient may flow back to."""
    may_be: tuple[Node, ...] = ()
    """The inputs that this may be the very same object as, or hold, or be held by."""
    is_op: bool = True
    """False for a node that only stands for one of `may_be`."""
    traits: Trait = NO_TRAITS
    label: str = ""
    foreign_since: int | None = None
    """Set on what outside code supplies: it may derive from anything older than this."""
    origin: object = None
    """The token of the container that this was drawn from."""
    is_item: bool = False
    """Taken from its first input by indexing, unpacking or iterating."""
    index: int | None = None
    trainable: bool | None = None
    gradient: GradientCall | None = None
    may_be_none: bool = False
    owned: tuple[Node, ...] = ()
    """The variables of a layer."""
    callbacks: tuple[Value, ...] = ()
    state: Scope | None = None
    memory: Memory | None = None
    stands_for: list[Node] | None = None


@dataclass(eq=False, slots=True)
class Memory:
    """What an object out of sight was ever given. It only grows, whichever branch is run."""

    tensors: Node | None = None
    """Stands for every node."""
    parts: dict[Node, None] = field(default_factory=dict)
    """The layers and variables among them."""
    traits: Trait = NO_TRAITS
    others: dict[Value, None] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class Items(Value):
    """A container's contents. Unless exact, they are samples, in no order and of no number."""

    values: tuple[Value, ...]
    exact: bool = True
    keys: tuple[Value, ...] = ()
    token: object = field(default_factory=object)
    """Shared by containers that are known to hold the same values."""


@dataclass(frozen=True, slots=True)
class Lazy:
    """An iterator's work, which the analysis does at once and the program only on demand."""

    step: Step | None
    calls: tuple[GradientCall, ...]


@dataclass(eq=False, slots=True)
class Box(Value):
    kind: type
    slot: Slot
    lazy: Lazy | None = None
    fields: tuple[str, ...] = ()
    default: Value | None = None
    view_of: tuple[Slot, ...] | None = None
    """Set on iterators and dict views: the places that they read only when they are used."""

    @property
    def items(self) -> Items:
        assert isinstance(self.slot.value, Items)
        return self.slot.value


@dataclass(eq=False, slots=True)
class Module(Value):
    path: Path
    source: Source | None
    scope: Scope
    stars: list[str] = field(default_factory=list)
    """The outside modules that it takes every name from."""
    made: dict[ast.AST, Value] = field(default_factory=dict)
    """What each def and class statement last gave."""
    deferred: dict[str, tuple[ast.ImportFrom, ast.alias, Environment]] = field(default_factory=dict)
    """The names that a package only passes on, and that have not been asked for."""


@dataclass(eq=False, slots=True)
class Function(Value):
    node: syntax.Callable
    closure: Environment
    defaults: dict[str, Value]
    scope: Scope
    owner: Class | None = None


@dataclass(eq=False, slots=True)
class Class(Value):
    node: ast.ClassDef
    source: Source
    scope: Scope
    lineage: tuple[Class, ...] = ()
    outside_bases: tuple[Value, ...] = ()
    subclasses: list[Class] = field(default_factory=list)


@dataclass(eq=False, slots=True)
class Instance(Value):
    cls: Class | None
    scope: Scope
    base: Node | None = None
    """The part of it that an outside base class implements."""
    is_open: bool = False
    """Outside code holds it."""


@dataclass(frozen=True, slots=True)
class Bound(Value):
    function: Value
    receiver: Value


@dataclass(frozen=True, slots=True)
class Method(Value):
    """A method that is not the project's own."""

    receiver: Value
    name: str


@dataclass(frozen=True, slots=True)
class Super(Value):
    after: Class
    receiver: Value


@dataclass(eq=False, slots=True)
class Arguments:
    positional: list[Value] = field(default_factory=list)
    keywords: dict[str, Value] = field(default_factory=dict)
    more: Value | None = None
    """Any of an unknown number of further positional arguments."""
    more_keywords: Value | None = None

    def get(self, position: int | None, *names: str) -> Value | None:
        if position is not None and position < len(self.positional):
            return self.positional[position]
        named = next((self.keywords[name] for name in names if name in self.keywords), None)
        return named or (None if position is None else self.more) or self.more_keywords

    def all(self) -> list[Value]:
        rest = [value for value in (self.more, self.more_keywords) if value]
        return [*self.positional, *self.keywords.values(), *rest]

    def after(self, *leading: Value) -> Arguments:
        return Arguments([*leading, *self.positional], self.keywords, self.more, self.more_keywords)


@dataclass(eq=False, slots=True)
class Wrapped(Value):
    """A callable under a decorator, or a factory, whose behaviour is known by name."""

    how: str
    inner: Value
    arguments: Arguments = field(default_factory=Arguments)
    state: Slot | None = None


@dataclass(eq=False, slots=True)
class Graph(Value):
    pass


@dataclass(eq=False, slots=True)
class Session(Value):
    graph: Value


@dataclass(eq=False, slots=True)
class Context(Value):
    """What a `with` statement changes for the ops in its body."""

    traits: Trait = NO_TRAITS
    graph: Value | None = None
    after_update: bool = False


_HOLDERS = frozenset((Choice, Box, Items))


def options(value: Value) -> tuple[Value, ...]:
    return value.options if type(value) is Choice else (value,)


def present(value: Value) -> list[Value]:
    """The options that code which runs without an error can be using."""
    if type(value) is not Choice:
        return [] if value is UNSET or value is NONE else [value]
    return [option for option in value.options if option is not UNSET and option is not NONE]


def is_data(value: Value) -> bool:
    if type(value) is Choice:
        return all(map(is_data, value.options))
    return value is DATA or value is UNSET or type(value) is Const


def text_of(value: Value | None) -> str:
    """The string that a value is, with ANY_TEXT for what is unknown."""
    return value.value if isinstance(value, Const) and isinstance(value.value, str) else ANY_TEXT


def leaves(values: Iterable[Value], time: int | None = None, keys: bool = True) -> Iterator[Value]:
    """Everything inside choices and containers, each once and in order."""
    given = list(values)
    if _HOLDERS.isdisjoint(map(type, given)):
        return iter(dict.fromkeys(given))
    found: list[Value] = []
    seen: set[Value] = set()
    pending = given[::-1]
    while pending:
        value = pending.pop()
        if value in seen:
            continue
        seen.add(value)
        if type(value) is Choice:
            pending += value.options[::-1]
        elif type(value) is Box:
            pending.append(value.slot.value if time is None else value.slot.at(time))
        elif type(value) is Items:
            pending += (value.values + value.keys if keys else value.values)[::-1]
        else:
            found.append(value)
    return iter(found)


def nodes_in(values: Iterable[Value], time: int | None = None) -> tuple[Node, ...]:
    given = values if type(values) is list else list(values)
    is_flat = _HOLDERS.isdisjoint(map(type, given))
    return tuple(
        {leaf: None for leaf in (given if is_flat else leaves(given, time)) if type(leaf) is Node}
    )


def aliases(roots: Iterable[Node]) -> list[Node]:
    """The nodes, and every node that one of them may be."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        for other in pending.pop().may_be:
            if other not in found:
                found[other] = None
                pending.append(other)
    return list(found)


def candidates(node: Node) -> list[Node]:
    """The nodes that a mere stand-in stands for, or else the node itself."""
    if node.is_op or not node.may_be:
        return [node]
    if node.stands_for is None:
        found: dict[Node, None] = {}
        seen, pending = {node}, [node]
        while pending:
            current = pending.pop()
            if current.is_op or not current.may_be:
                found[current] = None
            elif current.stands_for:
                found |= dict.fromkeys(current.stands_for)
            else:
                pending += [other for other in current.may_be if other not in seen]
                seen.update(current.may_be)
        node.stands_for = list(found)
    return node.stands_for


def ancestors(roots: Iterable[Node], stop: Node | None = None) -> dict[Node, None]:
    """The nodes and all that they are computed from, without looking behind `stop`."""
    found = dict.fromkeys(roots)
    pending = list(found)
    while pending:
        node = pending.pop()
        for other in () if node is stop else node.inputs:
            if other not in found:
                found[other] = None
                pending.append(other)
    return found
