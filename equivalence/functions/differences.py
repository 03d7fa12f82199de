"""Judges each gradient call inside a function by finite differences in float64.

This shares no backward code with tf.gradients or the tape. It cannot judge a path that is
meant to differ from the true derivative, nor one that computes in lower precision.
"""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from equivalence.functions.modes import Function, build
from equivalence.probe.graphs import VARIABLES, GraphIndex, node_of, override_of
from equivalence.probe.interception import Interceptor, Patches, Request
from equivalence.probe.messages import describe
from equivalence.probe.shadow import Plan, Shadow
from equivalence.probe.state import read_variables
from equivalence.probe.steps import fetched
from equivalence.probe.tensors import all_parts
from equivalence.probe.values import Sparse

if TYPE_CHECKING:
    from equivalence.probe.values import Array

_STEP = 1e-6
_TOLERANCE = 1e-5
# Inputs are moved by up to this much, off the kinks that round numbers often sit on.
_OFFSET = 1e-3
# The last has a gradient that holds only for labels that sum to one.
_DELIBERATE = ("StopGradient", "PreventGradient", "SoftmaxCrossEntropyWithLogits")


class _CannotJudge(Exception):
    pass


@dataclass
class Ruling:
    agreed: int = 0
    disagreements: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)


def judge(function: Function, inputs: Sequence[Any], insist: bool) -> Ruling:
    """`insist` holds even a path with a stop_gradient or a custom gradient to the derivative."""
    ruling, generator = Ruling(), np.random.default_rng(0)
    calls: list[tuple[Request, list[Any]]] = []

    def listen(request: Request, result: Any, _: Any) -> Any:
        calls.append((request, tf.nest.flatten(result)))
        return result

    try:
        with tf.Graph().as_default() as graph, contextlib.closing(Patches()) as patches:
            Interceptor(listen, patches)
            _, feeds = build(function, [_widen(value, generator) for value in inputs])
    except (TypeError, ValueError, RuntimeError) as error:
        return Ruling(skipped=[f"it cannot be built on float64 inputs ({describe(error)})"])
    index = GraphIndex(graph, [])
    given = {placeholder.name: value for placeholder, value in feeds.items()}
    for number, (request, results) in enumerate(calls, start=1):
        for source, result in zip(tf.nest.flatten(request.sources), results, strict=True):
            try:
                path = _Path(index, request, source, insist)
                problem = path.check(result, given, generator)
            except _CannotJudge as reason:
                ruling.skipped.append(str(reason))
            except tf.errors.OpError as error:
                ruling.skipped.append(describe(error))
            else:
                ruling.agreed += not problem
                ruling.disagreements += [f"gradient call {number}: {problem}"] * bool(problem)
    return ruling if calls else Ruling(skipped=["it makes no gradient call"])


def _widen(value: Any, generator: np.random.Generator) -> Any:
    if not isinstance(value, np.ndarray) or value.dtype.kind != "f":
        return value
    return np.asarray(value + generator.uniform(0, _OFFSET, value.shape), np.float64)


class _Path:
    """From one source of a call to its targets."""

    def __init__(self, index: GraphIndex, request: Request, source: Any, insist: bool) -> None:
        targets = tf.nest.flatten(request.targets)
        weights = tf.nest.flatten(request.weights) if request.weights is not None else []
        source = source.handle if hasattr(source, "handle") else source
        if request.jacobian or request.stops is not None:
            raise _CannotJudge("it is a Jacobian, or has stop_gradients")
        for tensor in (source, *targets):
            in_graph = isinstance(tensor, tf.Tensor) and tensor.graph is index.graph
            if not in_graph or not index.is_top_level(tensor.op.name):
                raise _CannotJudge("it is inside a loop, a branch or a function")
        self._index, self._weights = index, weights or [None] * len(targets)
        self._excused = False
        self._targets = [target.name for target in targets]
        self._source = source.op.name if source.op.type in VARIABLES else source.name
        dtypes = {
            name: {
                tensor.dtype.base_dtype
                for tensor in index.graph.get_operation_by_name(name).outputs
            }
            for name in map(node_of, index.needed(self._targets, frozenset()))
        }
        # No gradient flows through shapes, indices or masks.
        carriers = {n for n in dtypes if not all(d.is_integer or d.is_bool for d in dtypes[n])}
        for name in index.downstream([source.op.name], carriers):
            if any(d.is_floating or d.is_complex for d in dtypes.get(name, set()) - {tf.float64}):
                raise _CannotJudge("it does not compute in float64 throughout")
            nodes = index.with_bodies(index.nodes[name])
            self._excused = self._excused or (not insist and any(map(_changes_gradient, nodes)))

    def check(self, result: Any, given: dict[str, Array], generator: np.random.Generator) -> str:
        """Compare the derivative along a random direction. Empty if it agrees."""
        index = self._index
        is_variable = self._source in index.nodes
        tensors = [weight for weight in self._weights if isinstance(weight, tf.Tensor)]
        roots = [*self._targets, *(tensor.name for tensor in all_parts([result, *tensors]))]
        roots.append(f"^{self._source}" if is_variable else self._source)
        plan = Plan(index, roots, frozenset())
        if len(self._weights) != len(self._targets) or not set(plan.inputs) <= set(given):
            raise _CannotJudge("it reads inputs or weights that cannot be held fixed")
        state = {name: given[name] for name in plan.inputs}
        state.update(read_variables(index, None, plan.variables, given))
        with contextlib.closing(Shadow(plan, None)) as shadow:
            values = shadow.run([*roots, *plan.draws], state)
            state.update((name, values[name]) for name in plan.draws)
            point = np.asarray(state[self._source] if is_variable else values[self._source])
            if point.dtype != np.float64:
                raise _CannotJudge("its source is not float64")
            direction = generator.standard_normal(point.shape)
            step = _STEP * max(1.0, float(np.abs(point).max(initial=0.0)))
            below, at, above = (
                self._terms(shadow.run(self._targets, {**state, self._source: moved}), values)
                for moved in (point - step * direction, point, point + step * direction)
            )
        products = _products(fetched([result], values)[0], direction)
        claimed, measured = products.sum(), (above - below).sum() / (2 * step)
        rounding = 100 * np.finfo(np.float64).eps * np.abs(at).sum() / step
        tolerance = _TOLERANCE * max(np.abs(products).sum(), abs(measured)) + rounding
        if abs(claimed - measured) <= tolerance:
            return ""
        if self._excused:
            raise _CannotJudge("its path has a stop_gradient or a custom gradient")
        bend = abs((above - 2 * at + below).sum()) / step
        if not np.isfinite([claimed, measured, bend]).all() or bend > abs(claimed - measured) / 2:
            raise _CannotJudge("it is not smooth or not finite at this input")
        return f"along a random direction it gives {claimed:.9g}, finite differences {measured:.9g}"

    def _terms(self, targets: dict[str, Array], fixed: dict[str, Array]) -> Array:
        """The targets' elements, times their weights at the unmoved point."""
        weights = (
            1.0 if w is None else fixed[w.name] if isinstance(w, tf.Tensor) else w
            for w in self._weights
        )
        pairs = zip(self._targets, weights, strict=True)
        return np.concatenate([np.ravel(targets[name] * np.asarray(w)) for name, w in pairs])


def _changes_gradient(node: Any) -> bool:
    named = override_of(node)
    return node.op in _DELIBERATE or (bool(named) and not named.startswith(b"PartitionedCall"))


def _products(gradient: Any, direction: Array) -> Array:
    if isinstance(gradient, Sparse):
        return np.asarray(gradient.values * direction[gradient.indices])
    return np.asarray(0.0 if gradient is None else gradient * direction)
