"""Tells apart runs in which another part of a gradient may be at work, as in training."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, Iterable
from weakref import WeakValueDictionary

import numpy as np
import tensorflow as tf

from .graphs import VARIABLES, GraphCall, GraphIndex
from .state import reader
from .values import is_text

if TYPE_CHECKING:
    from .values import Array


def flag_reads(
    index: GraphIndex, calls: list[GraphCall], fed: frozenset[str], updated: dict[str, bool]
) -> list[str]:
    """Of the scalar variables behind the calls, other than weights and the run's own counters."""
    weights = {variable.op.name for variable in index.graph.get_collection("trainable_variables")}
    behind, _ = index.trace((root for call in calls for root in index.roots(call)), fed)
    reads = []
    for name in sorted(behind - weights):
        node = index.nodes[name]
        if node.op in VARIABLES and not node.attr["shape"].shape.dim:
            is_counter = name in updated and tf.as_dtype(node.attr["dtype"].type).is_integer
            with contextlib.suppress(LookupError):
                reads += [] if is_counter else [reader(index, name)]
    return reads


def mode_of_run(session: Any, feeds: dict[str, Array], flags: list[str]) -> Any:
    """Flags, numbers that switch a term off or on, and sizes of one, which all can hide a fault."""
    values = dict(feeds)
    with contextlib.suppress(tf.errors.OpError):  # the program's own run reports that
        values.update(session.run({name: name for name in flags}) if flags else {})
    arrays = {name: np.asarray(value) for name, value in values.items()}
    return frozenset(
        (name, tuple(size == 1 for size in value.shape) or (value == 0, value == 1))
        for name, value in arrays.items()
        if not is_text(value)
    )


class EagerFlags:
    """Booleans that choose a branch of a tf.function without making it trace again."""

    def __init__(self) -> None:
        self._variables: WeakValueDictionary[int, Any] = WeakValueDictionary()

    def on_new_variable(self, variable: Any) -> None:
        if _is_flag(variable):
            self._variables[id(variable)] = variable

    def mode(self, arguments: Iterable[Any]) -> Any:
        given = [bool(item) for item in arguments if _is_flag(item)]
        return (*given, frozenset(key for key, flag in list(self._variables.items()) if flag))


def _is_flag(item: Any) -> bool:
    if isinstance(item, (tf.Tensor, tf.Variable)):
        return bool(item.dtype == tf.bool and item.shape.rank == 0)
    return isinstance(item, np.bool_)
