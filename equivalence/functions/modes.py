"""Runs a function in a Session, eagerly, under tf.function or under XLA, from the same draws."""

import contextlib
import itertools
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.framework import random_seed

from equivalence.probe.devices import describe_placement, short_name
from equivalence.probe.interception import Patches
from equivalence.probe.tensors import all_parts, parts, regroup

if TYPE_CHECKING:
    from equivalence.probe.values import Array, Value

Function = Callable[..., Any]
Snapshot = Sequence[tuple[Any, Any]]
_SEED = 1
v1 = tf.compat.v1


@dataclass(frozen=True)
class Weight:
    """A trainable variable, around one run. `before` is None where it is not known."""

    name: str
    before: Array | None
    after: Array


@dataclass(frozen=True)
class Result:
    structure: Any
    """The function's nest, with a placeholder for each leaf."""
    leaves: list[Value]
    device: str
    weights: list[Weight]
    closed_over: Snapshot = ()
    """Variables that the function did not create, with their values before it ran."""


def restore(snapshot: Snapshot) -> None:
    for variable, value in snapshot:
        variable.assign(value)


def weights_since(snapshot: Snapshot) -> list[Weight]:
    return [Weight(v.name, before, np.asarray(v.numpy())) for v, before in snapshot if v.trainable]


@contextlib.contextmanager
def same_draws() -> Iterator[None]:
    """Number the random ops and seed the global generators, so every mode draws alike."""
    numbers = itertools.count(1)
    python_state, numpy_state = random.getstate(), np.random.get_state()
    random.seed(_SEED)
    np.random.seed(_SEED)
    try:
        with contextlib.closing(Patches()) as patches:
            patches.wrap(random_seed, "get_seed", lambda _, own: (_SEED, own or next(numbers)))
            yield
    finally:
        random.setstate(python_state)
        np.random.set_state(numpy_state)


def build(function: Function, inputs: Sequence[Any]) -> tuple[Any, dict[Any, Array]]:
    """Call the function on placeholders in the default graph. Returns its result and the feeds."""
    arguments = [v1.placeholder(x.dtype, x.shape) if _is_array(x) else x for x in inputs]
    with same_draws():
        returned = function(*arguments)
    return returned, {a: x for a, x in zip(arguments, inputs, strict=True) if _is_array(x)}


def open_session(graph: Any) -> Any:
    config = context.context().config
    config.allow_soft_placement = True
    return v1.Session(graph=graph, config=config)


def in_graph(function: Function, inputs: Sequence[Any], device: str) -> Result:
    try:
        with tf.Graph().as_default() as graph, tf.device(device):
            returned, feeds = build(function, inputs)
            leaves = _leaves(returned)
            setup = [v1.global_variables_initializer(), v1.local_variables_initializer()]
            trainable = v1.trainable_variables()
    except RuntimeError as error:
        if "capture an EagerTensor" not in str(error):
            raise
        # It closes over eager variables, which only a function's graph can reach.
        return in_function(function, inputs, device)
    metadata = v1.RunMetadata()
    with contextlib.closing(open_session(graph)) as session:
        session.run(setup, feeds)
        before = list(map(np.array, session.run(trainable)))
        options = v1.RunOptions(output_partition_graphs=True)
        arrays = session.run(all_parts(leaves), feeds, options, metadata)
        after = map(np.array, session.run(trainable))
    nodes = [node for partition in metadata.partition_graphs for node in partition.node]
    weights = list(
        map(Weight, (variable.name for variable in trainable), before, after, strict=False)
    )
    where = describe_placement(node for node in nodes if node.op[0] != "_")
    return _result(returned, leaves, arrays, where, weights)


def eagerly(function: Function, inputs: Sequence[Any], device: str) -> Result:
    made: list[Any] = []

    def keep(create: Function, **options: Any) -> Any:
        made.append(variable := create(**options))
        return variable

    with context.eager_mode(), tf.device(device):
        # A cached random kernel would go on from its last draw.
        context.context().clear_kernel_cache()
        with same_draws(), tf.variable_creator_scope(keep):
            returned = function(*(tf.constant(x) if _is_array(x) else x for x in inputs))
        leaves = _leaves(returned)
        tensors = all_parts(leaves)
        where = " and ".join(sorted({short_name(tensor.device) for tensor in tensors}))
        weights = weights_since([(variable, None) for variable in made])
        return _result(returned, leaves, [tensor.numpy() for tensor in tensors], where, weights)


def in_function(
    function: Function, inputs: Sequence[Any], device: str, xla: bool = False
) -> Result:
    closed_over: list[tuple[Any, Array]] = []

    def run(*arguments: Any) -> Any:
        compiled, snapshot = _trace(function, arguments, xla)
        closed_over.extend(snapshot)
        return compiled(*arguments)

    result = eagerly(run, inputs, device)
    weights = [*result.weights, *weights_since(closed_over)]
    return replace(result, weights=weights, closed_over=closed_over)


def closed_over_by(function: Function, inputs: Sequence[Any]) -> Snapshot:
    """Empty for a function that runs only eagerly."""
    with contextlib.suppress(Exception), context.eager_mode():
        return _trace(function, [tf.constant(x) if _is_array(x) else x for x in inputs], False)[1]
    return ()


def _trace(function: Function, arguments: Sequence[Any], xla: bool) -> tuple[Function, Snapshot]:
    made: list[Any] = []

    def traced(*arguments: Any) -> Any:
        # tf.function traces a second time, and then forbids new variables.
        earlier = iter(list(made))

        def reuse(create: Function, **options: Any) -> Any:
            variable = next(earlier, None)
            if variable is None:
                made.append(variable := create(**options))
            return variable

        with same_draws(), tf.variable_creator_scope(reuse):
            return tf.autograph.to_graph(_call)(function, arguments)

    compiled = tf.function(traced, autograph=False, jit_compile=xla)
    used = compiled.get_concrete_function(*arguments).variables
    return compiled, [(v, v.numpy()) for v in used if all(v is not own for own in made)]


def in_xla(function: Function, inputs: Sequence[Any], device: str) -> Result:
    return in_function(function, inputs, device, xla=True)


MODES = {"graph": in_graph, "eager": eagerly, "function": in_function, "xla": in_xla}


def _call(function: Function, arguments: Sequence[Any]) -> Any:
    """Converted by AutoGraph, which then converts the function as tf.function would."""
    return function(*arguments)


def _is_array(value: Any) -> bool:
    return isinstance(value, np.ndarray)


def _leaves(returned: Any) -> list[Any]:
    return [
        leaf if leaf is None or isinstance(leaf, tf.IndexedSlices) else tf.convert_to_tensor(leaf)
        for leaf in tf.nest.flatten(returned)
    ]


def _result(
    returned: Any, leaves: list[Any], arrays: list[Any], device: str, weights: list[Weight]
) -> Result:
    structure = tf.nest.pack_sequence_as(returned, ["tensor"] * len(leaves))
    values = regroup([len(parts(leaf)) for leaf in leaves], arrays)
    return Result(structure, values, device, weights)
