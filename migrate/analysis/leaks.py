"""Tensors that travel in ways that are not modelled. Any later op is taken to depend on them.

That only makes a block longer, and only if such a tensor is computed from a source.
"""

import ast
from collections.abc import Iterable
from functools import lru_cache

from migrate.analysis import calls, opaque, syntax
from migrate.analysis.heap import Slot, Value
from migrate.analysis.machine import Machine
from migrate.analysis.trace import Entered, Environment
from migrate.analysis.values import (
    Arguments,
    Box,
    Function,
    Instance,
    Method,
    leaves,
    nodes_in,
    present,
)


def lose(m: Machine, values: Iterable[Value]) -> None:
    """Also the tensors in the objects among the values."""
    given = list(values)
    m.lose([*given, *held_by_objects(given)])


def held_by_objects(values: Iterable[Value]) -> list[Value]:
    """What TensorFlow may read from a subclass of list or tuple, or through a conversion."""
    objects = [leaf for leaf in leaves(values) if isinstance(leaf, Instance)]
    kept = [value for found in objects if found.base for value in opaque.kept(found.base)]
    return [*calls.reachable_nodes(objects), *kept] if objects else []


def call_back(m: Machine, given: list[Value], entered: Entered) -> list[Value]:
    """Run the functions among the arguments of plain code, on any part of the others."""
    changeable = [part for part in _parts(given) if _can_change(part)]
    functions = [option for value in given for option in present(value)]
    functions = [option for option in functions if not isinstance(option, Instance)]
    functions = list(filter(calls.is_own_callable, functions))
    if not (changeable and functions and nodes_in(given)):
        return calls.call_back(m, given, given, entered)
    anything = Arguments(more=m.join([*changeable, *nodes_in(given)]))
    return [calls.call(m, function, anything, entered) for function in functions]


def _parts(values: Iterable[Value]) -> list[Value]:
    found: dict[Value, None] = {}
    pending = list(values)
    while pending:
        for part in present(pending.pop()):
            if part not in found and isinstance(part, Box):
                pending += part.items.values
            found[part] = None
    return list(found)


def contents(values: Iterable[Value]) -> tuple[Slot, ...]:
    """The places in these containers, objects and closures that a later statement could change."""
    found: list[Slot] = []
    pending, seen = list(values), set()
    for option in (option for value in pending for option in present(value)):
        if isinstance(option, Box):
            found += option.view_of or [option.slot]
        elif isinstance(option, Instance):
            found += option.scope.slots.values()
        elif isinstance(option, Function) and option not in seen:
            seen.add(option)
            slots = _slots_named(option.closure, option.node)
            found += slots
            pending += (slot.value for slot in slots)
    return tuple(found)


def _slots_named(environment: Environment, code: ast.AST) -> list[Slot]:
    scopes = ((name, environment.scope_of(name)) for name in _names_in(code))
    return [scope.slots[name] for name, scope in scopes if name in scope.slots]


@lru_cache(maxsize=4096)
def _names_in(code: ast.AST) -> tuple[str, ...]:
    own = syntax.bindings(code).local if isinstance(code, syntax.Callable) else ()
    names = (node.id for node in ast.walk(code) if isinstance(node, ast.Name))
    return tuple(name for name in dict.fromkeys(names) if name not in own)


def named_in(m: Machine, code: ast.AST) -> tuple[Slot, ...]:
    """The names that the code would read if it ran later, and what they hold."""
    slots = _slots_named(m.environment, code)
    return (*slots, *contents(slot.value for slot in slots))


def note_stored(m: Machine, value: Value) -> None:
    """An iterator or a view that is kept shows what is later put in its containers."""
    if isinstance(value, Box) and value.view_of:
        m.leaky.update(value.view_of)


def note_unknown_call(m: Machine, given: list[Value]) -> None:
    """A function such as heappush may put one of its arguments into another."""
    for position, holder in enumerate(given):
        if any(map(_can_change, present(holder))):
            m.lose(leaves([*given[:position], *given[position + 1 :]]))


def _can_change(value: Value) -> bool:
    if isinstance(value, Method):
        return _can_change(value.receiver)
    return isinstance(value, Instance) or (isinstance(value, Box) and value.kind is not tuple)
