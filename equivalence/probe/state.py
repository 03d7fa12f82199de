"""Gathers the state that a shadow starts from: variables, feeds, batches and random draws."""

from __future__ import annotations

import contextlib
from collections import defaultdict
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np
import tensorflow as tf

from .graphs import VARIABLES, GraphIndex, is_random, node_of
from .pairing import pair_names
from .recording import Step
from .shadow import Plan

if TYPE_CHECKING:
    from .values import Array

FED = "fed"
_MADE_UP_SIZE = 2
# Made here, in both runs alike, because making a generator draws from the seeded entropy.
_random = np.random.RandomState(0)


def rosters(index: GraphIndex, fed: frozenset[str]) -> dict[str, list[str]]:
    """Every stateful op of the graph by kind, in order of creation.

    Pairing within the whole graph, and not among the ops that one gradient reads, is what
    exposes a port that reads the wrong input.
    """
    found: dict[str, list[str]] = defaultdict(list)
    order: dict[str, int] = {}
    for name, node in index.nodes.items():
        order[name] = len(order)
        if node.op in VARIABLES:
            found["variable"].append(name)
        elif is_random(node) or index.is_data_source(name):
            found[node.op].append(name)
    found[FED] = sorted(fed, key=lambda name: (order[node_of(name)], name))
    return dict(found)


def names_in_step(plan: Plan, fed: frozenset[str], step: Step) -> dict[str, str]:
    """For each piece of the plan's state, its name in the original's step, if it has one."""
    paired: dict[str, str] = {}
    for kind, names in rosters(plan.index, fed).items():
        paired.update(pair_names(step.rosters.get(kind, []), names))
    found = {}
    for name in (*plan.variables, *plan.inputs, *plan.draws):
        node, colon, output = name.partition(":")
        old = paired.get(name, paired.get(node, "") + colon + output)
        if old in step.state:
            found[name] = old
    return found


def read_variables(
    index: GraphIndex, session: Any, names: list[str], feeds: dict[str, Array]
) -> dict[str, Array]:
    """Current values, or initial values where the session has none."""
    reads = {name: _reader(index, name) for name in names}
    values: dict[str, Array] = {}
    if session is not None and reads:
        try:
            values = session.run(reads)
        except tf.errors.OpError:
            for name, read in reads.items():
                with contextlib.suppress(tf.errors.OpError):
                    values[name] = session.run(read)
    missing = {name: read for name, read in reads.items() if name not in values}
    if missing:
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        with contextlib.closing(tf.compat.v1.Session(graph=index.graph, config=config)) as fresh:
            fresh.run([f"{name}/Assign" for name in missing], feeds)
            values.update(fresh.run(missing))
    return {name: np.asarray(value) for name, value in values.items()}


def _reader(index: GraphIndex, variable: str) -> str:
    if index.nodes[variable].op != "VarHandleOp":
        return f"{variable}:0"
    for name in index.consumers[variable]:
        if index.nodes[name].op == "ReadVariableOp" and len(index.inputs[name]) == 1:
            return f"{name}:0"
    raise LookupError(f"the graph has no plain read of the variable {variable}")


def make_up(tensor: Any, known: Iterable[Array]) -> Array:
    """A value for an input that the program has not supplied."""
    batch = next((len(value) for value in known if value.ndim), _MADE_UP_SIZE)
    sizes = [] if tensor.shape.ndims is None else tensor.shape.as_list()
    shape = [
        size if size is not None else _MADE_UP_SIZE if axis else batch
        for axis, size in enumerate(sizes)
    ]
    dtype = tensor.dtype.base_dtype
    if dtype.is_floating or dtype.is_complex:
        return np.asarray(_random.uniform(0.1, 0.9, shape), dtype.as_numpy_dtype)
    if dtype.is_integer or dtype.is_bool:
        return np.zeros(shape, dtype.as_numpy_dtype)
    raise LookupError(f"the program never supplies {tensor.name}")


def jiggle(value: Array) -> Array:
    """Move each number by about one unit in the last place. Whole numbers may be labels."""
    if value.dtype.kind != "f":
        return value
    signs = _random.randint(0, 2, value.shape, dtype=np.int8) * 2 - 1
    with np.errstate(all="ignore"):
        moved = value + signs * np.spacing(value)
    return np.where(value == np.round(value), value, moved).astype(value.dtype)
