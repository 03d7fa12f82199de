"""Gathers the state that a shadow starts from: variables, feeds, batches and random draws."""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING, Any, Iterable

import numpy as np
import tensorflow as tf

from .graphs import GraphIndex

if TYPE_CHECKING:
    from .values import Array

_MADE_UP_SIZE = 2
# Made here, in both runs alike, because making a generator draws from the seeded entropy.
_random = np.random.RandomState(0)


def read_variables(
    index: GraphIndex, session: Any, names: list[str], feeds: dict[str, Array]
) -> dict[str, Array]:
    """Current values, or initial values where the session has none."""
    reads = {name: reader(index, name) for name in names}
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


def reader(index: GraphIndex, variable: str) -> str:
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
