"""Finds out whether a function's gradients are all None, zeros or unused, whatever it returns."""

import contextlib
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import tensorflow as tf
from tensorflow.python.eager import def_function
from tensorflow.python.ops import control_flow_util

from equivalence.functions.modes import Function, in_graph, restore
from equivalence.probe.interception import Interceptor, Patches, Request
from equivalence.probe.taps import tap
from equivalence.probe.values import magnitude

if TYPE_CHECKING:
    from equivalence.probe.values import Value


def has_only_empty_gradients(function: Function, inputs: Sequence[Any], device: str) -> bool:
    """False also where it makes no gradient call, or XLA hides the values of one."""
    calls, sizes = [], [0.0]

    def hear(results: list[Value], *_: Any) -> None:
        sizes.extend(map(magnitude, results))

    def listen(request: Request, result: Any, _: Any) -> Any:
        calls.append(request)
        results = tf.nest.flatten(result)
        if control_flow_util.GraphOrParentsInXlaContext(tf.compat.v1.get_default_graph()):
            sizes.extend(float(item is not None) for item in results)
            return result
        tapped = tap(len(calls), results, [], hear, even_if_unused=False)
        return tf.nest.pack_sequence_as(result, tapped)

    with contextlib.closing(Patches()) as patches:
        Interceptor(listen, patches)
        patches.wrap(def_function.Function, "__call__", _call_a_copy)
        restore(in_graph(function, inputs, device).closed_over)
    return bool(calls) and not max(sizes)


def _call_a_copy(call: Function, function: Any, *args: Any, **kwargs: Any) -> Any:
    """A trace that the user's tf.function has cached has no taps, and must not get any."""
    return call(function._clone(function.python_function), *args, **kwargs)
