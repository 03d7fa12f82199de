"""Slim's arg_scope, which passes arguments that no call spells out.

A scope can be kept and entered again anywhere, so its arguments are taken to stay on offer for the
rest of the run.
"""

import ast
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis import calls, syntax
from migrate.analysis.heap import Value
from migrate.analysis.machine import Machine
from migrate.analysis.values import (
    Arguments,
    Bound,
    External,
    Function,
    Node,
    Wrapped,
    leaves,
)

_LAYERS = None
"""The key for all of slim's own layers, which go by several names and call each other."""
_NOT_ON_THE_PATH = ("initializer", "regularizer")


def note(m: Machine, arguments: Arguments) -> None:
    listed = arguments.get(0, "list_ops_or_scope")
    for taker in _takers([listed] if listed else []):
        offered = m.run.scoped_arguments.setdefault(taker, {})
        for keyword, value in arguments.keywords.items():
            if taker is not _LAYERS or _computes(keyword, value):
                offered.setdefault(keyword, {})[value] = None


def _takers(listed: list[Value]) -> Iterator[ast.AST | None]:
    for leaf in leaves(listed):
        match leaf:
            case Function(node=node):
                yield node
            case Bound(function=inner) | Wrapped(inner=inner):
                yield from _takers([inner])
            case Node(callbacks=held):  # what add_arg_scope gives where it is no decorator
                yield from _takers(list(held))
            case External():
                yield _LAYERS


def _computes(keyword: str, value: Value) -> bool:
    held = (isinstance(leaf, Node) or calls.is_own_callable(leaf) for leaf in leaves([value]))
    return not keyword.endswith(_NOT_ON_THE_PATH) and any(held)


def for_layer(m: Machine, arguments: Arguments) -> list[Value]:
    """The tensors and functions that one of slim's layers may be given besides."""
    offered = m.run.scoped_arguments.get(_LAYERS, {})
    unset = (values for keyword, values in offered.items() if keyword not in arguments.keywords)
    return [value for values in unset for value in values]


def for_function(m: Machine, function: Function, arguments: Arguments) -> Arguments:
    """The arguments of a call to the project's own function, with what a scope may add."""
    offered = m.run.scoped_arguments.get(function.node)
    if not offered:
        return arguments
    by_position = syntax.parameter_names(function.node)[0][: len(arguments.positional)]
    keywords = dict(arguments.keywords)
    for keyword, values in offered.items():
        if keyword not in keywords and keyword not in by_position:
            others = (function.defaults.get(keyword), arguments.more, arguments.more_keywords)
            keywords[keyword] = m.join([*values, *filter(None, others)])
    return replace(arguments, keywords=keywords)
