"""The twin's check on every call: does the tape differentiate the ops that tf.gradients does?

A lost path adds nothing while, say, its weights or its coefficient are still zero, so values cannot
show it. Counting is nearly free, and a twin is built only where the tape's count falls short.
"""

from __future__ import annotations

import contextlib
from collections import Counter
from typing import Any, Callable

import tensorflow as tf
from tensorflow.python.framework import ops

from .graphs import override_of
from .interception import Request
from .journal import Journal
from .recording import Call
from .taps import stop_recording
from .tensors import tensors_in

# A tape passes through these by other means, or they differ between kinds of variable.
_UNCOUNTED = ("Identity", "ReadVariableOp", "PartitionedCall", "StatefulPartitionedCall")
# Custom gradients and function calls are overrides that a tape does follow.
_MAPPED_BY_TENSORFLOW = ("IdentityN", "PartitionedCall", "StatefulPartitionedCall")
_TOPIC = "differentiated"
# Counted like kinds of op, so that a tape which lacks one gets its twin.
_MARKS = _STOP, _OVERRIDE, _WEIGHTS = "StopGradient", "an override", "weights"
_WITH_BODIES = ("If", "StatelessIf", "While", "StatelessWhile", "Case", "StatelessCase")
_FIXED = ("Const", "Fill", "OnesLike")


class Coverage:
    def __init__(self, journal: Journal, last_request: Callable[[], Request]) -> None:
        self._journal, self._last_request = journal, last_request

    def check(self, call: Call, request: Request) -> None:
        """In the original, count. In the new version, note the kinds of op that a tape lost."""
        journal = self._journal
        if request.jacobian:
            return
        if not journal.replaying:
            journal.note(call, _TOPIC, _count(request))
            return
        partner = journal.partner(call)
        if partner is None or request.legacy:
            return
        original: Counter[str] = Counter(journal.reference.notes[partner.id].get(_TOPIC, {}))
        tape = _count(request)
        fewer = [kind for kind in original if original[kind] > tape[kind]]
        if request.graph.building_function:  # a twin would become part of the running program
            fewer = [kind for kind in fewer if kind not in _MARKS]
        # That may be a port on other ops. It is a lost path if they are there for a twin to find.
        with contextlib.suppress(Exception):
            if fewer:
                build_twin(request)
                twin = _count(self._last_request())
                lost = [k for k in fewer if twin[k] > tape[k] and k not in _MARKS]
                found = {"lost ops": sorted(lost), "latent": _latent_fault(original, twin, tape)}
                for topic in filter(found.get, found):  # another build of the call may have one
                    journal.note(call, topic, found[topic])


def _latent_fault(original: Counter[str], twin: Counter[str], tape: Counter[str]) -> str:
    """A change that may have no effect on the checked steps."""
    if twin[_OVERRIDE]:
        return "the path still has a gradient_override_map, which a tape ignores"
    kinds = set(twin).difference(_MARKS)
    has_more = any(twin[kind] > original[kind] for kind in kinds)
    if original[_WEIGHTS] and not tape[_WEIGHTS] and not has_more:  # or the target has them now
        return "grad_ys was dropped"
    if any(twin[kind] > original[kind] for kind in _WITH_BODIES):
        return ""  # control flow v2 has moved ops, stops among them, to where none is counted
    if twin[_STOP] < original[_STOP] and has_more and all(tape[k] >= twin[k] for k in kinds):
        return "a stop_gradient is gone, and the tape differentiates what lay behind it"
    return ""


def build_twin(request: Request) -> list[Any]:
    """tf.gradients on the very tensors that a tape was given."""
    request.graph._unsafe_unfinalize()
    targets, sources, weights = map(
        tf.nest.flatten, (request.targets, request.sources, request.weights)
    )
    weights = weights if any(weight is not None for weight in weights) else None
    with request.graph.as_default(), stop_recording():
        unconnected = request.unconnected
        return list(tf.gradients(targets, sources, weights, unconnected_gradients=unconnected))


def _count(request: Request) -> Counter[str]:
    kinds = _kinds_on_open_paths(request) if request.legacy else request.differentiated
    weights = [_WEIGHTS for tensor in tensors_in(request.weights) if _may_vary(tensor)]
    return Counter(kind for kind in (*kinds, *weights) if kind not in _UNCOUNTED)


def _may_vary(tensor: Any) -> bool:
    return not isinstance(tensor, ops.EagerTensor) and tensor.op.type not in _FIXED


def _kinds_on_open_paths(request: Request) -> list[str]:
    """tf.gradients also differentiates what follows a stop, though nothing comes of it."""
    sources = [_as_tensor(source) for source in tf.nest.flatten(request.sources)]
    is_open = {source.name for source in sources if hasattr(source, "graph")}
    captures = getattr(request.graph, "captures", ())
    is_open.update(inner.name for outer, inner in captures if any(outer is s for s in sources))
    stops = {_as_tensor(stop).name for stop in tf.nest.flatten(request.stops) if stop is not None}
    kinds = []
    for op in sorted(request.differentiated, key=lambda op: op._id):
        if op.type == _STOP:
            kinds.append(_STOP)
        elif any(tensor.name in is_open for tensor in op.inputs):
            is_open.update({tensor.name for tensor in op.outputs} - stops)
            if not override_of(op.node_def):
                kinds.append(op.type)
            elif op.type not in _MAPPED_BY_TENSORFLOW:
                kinds.append(_OVERRIDE)
    return kinds


def _as_tensor(source: Any) -> Any:
    return getattr(source, "handle", getattr(source, "_variable", source))
