"""assert_equivalent: a legacy function against its port, in a graph, eagerly and compiled."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import tensorflow as tf

from equivalence import DEVICE_VARIABLE
from equivalence.functions import differences
from equivalence.functions.modes import (
    MODES,
    Function,
    Result,
    Weight,
    closed_over_by,
    in_graph,
    restore,
    weights_since,
)
from equivalence.functions.vacuity import has_only_empty_gradients
from equivalence.options import DEVICES, HarnessError
from equivalence.probe.devices import has_gpu, why_no_gpu
from equivalence.probe.messages import describe
from equivalence.probe.state import jiggle
from equivalence.probe.values import Comparison, compare, measured_noise, rounding_of, slack_for

if TYPE_CHECKING:
    from equivalence.probe.values import Array, Value

# Below the smallest normal float32, one mode may flush to zero and another not.
_UNDERFLOW = 100 * float(np.finfo(np.float32).tiny)


@dataclass
class Evidence:
    """What a passing assert_equivalent checked, and what it could not."""

    examples: int = 0
    """Inputs on which the results were equal, and the gradients not just None or zeros."""
    devices: dict[str, str] = field(default_factory=dict)
    """For each mode, where the port ran."""
    finite_differences: int = 0
    """Gradients that finite differences confirmed."""
    skipped: set[str] = field(default_factory=set)
    """Why finite differences could not judge the others."""


class _Noisy(AssertionError):
    """Rounding moves the legacy result so much that this input can show nothing."""


def assert_equivalent(
    legacy_fn: Function,
    tape_fn: Function,
    *inputs: Any,
    device: str | None = None,
    modes: Sequence[str] = ("graph", "eager", "function"),
    xla: bool = False,
    finite_differences: bool | None = None,
    max_examples: int = 20,
) -> Evidence:
    """Fail unless `tape_fn` returns, in each mode, what `legacy_fn` returns in a graph.

    Inputs are arrays or Hypothesis strategies. docs/python-api.md describes the options.
    """
    __tracebackhide__ = True
    modes = list(dict.fromkeys([*modes, *["xla"] * xla]))
    if not modes or not set(modes) <= set(MODES):
        raise ValueError(f"modes must be some of {', '.join(MODES)}, not {modes}")
    device = _resolve(device or os.environ.get(DEVICE_VARIABLE, "auto"))
    case = _Case(legacy_fn, tape_fn, device, modes, finite_differences)
    with _full_precision():
        if any(map(_is_strategy, tf.nest.flatten(inputs))):
            _search(case, inputs, max_examples)
        else:
            case.check(inputs)
    if not case.evidence.examples:
        raise AssertionError(
            "vacuous: the results, or the gradients behind them, are only None, zeros or NaN"
        )
    if finite_differences and not case.evidence.finite_differences:
        reasons = "; ".join(sorted(case.evidence.skipped))
        raise AssertionError(f"finite differences could judge nothing: {reasons}")
    return case.evidence


@dataclass
class _Case:
    legacy_fn: Function
    tape_fn: Function
    device: str
    modes: list[str]
    finite_differences: bool | None
    evidence: Evidence = field(default_factory=Evidence)
    _nest: list[Any] = field(default_factory=list)

    def check(self, given: Sequence[Any]) -> None:
        __tracebackhide__ = True
        self._nest = [_as_array(value) for value in given]
        inputs = [np.asarray(x) if _is_tensor(x) else x for x in tf.nest.flatten(self._nest)]
        expected = self._run_legacy(inputs)
        port, shared = self._flat(self.tape_fn), expected.closed_over
        shared = [*shared, *closed_over_by(port, inputs)] if shared else []
        for mode in self.modes:
            try:
                actual = MODES[mode](port, inputs, self.device)
                actual.weights.extend(weights_since(shared))
            except Exception as error:
                raise AssertionError(f"in {mode} mode, tape_fn fails: {describe(error)}") from error
            finally:
                restore(shared)
            self._compare(mode, expected, actual, inputs)
            self.evidence.devices[mode] = actual.device
        steps = (_step(weight, weight) for weight in _updated(expected))
        if any(compare(value, value).informative for value in (*expected.leaves, *steps)):
            legacy = self._flat(self.legacy_fn)
            self.evidence.examples += not has_only_empty_gradients(legacy, inputs, self.device)
        if self.finite_differences is not False:
            ruling = differences.judge(
                self._flat(self.legacy_fn), inputs, bool(self.finite_differences)
            )
            if ruling.disagreements:
                raise AssertionError(
                    f"the two functions agree, but not with the true derivative: "
                    f"{ruling.disagreements[0]}. If that is meant, pass finite_differences=False."
                )
            self.evidence.finite_differences += ruling.agreed
            self.evidence.skipped.update(ruling.skipped)

    def _flat(self, function: Function) -> Function:
        """The function, taking the leaves of its arguments."""
        nest = self._nest

        def call(*leaves: Any) -> Any:
            return function(*tf.nest.pack_sequence_as(nest, leaves))

        return call

    def _run_legacy(self, inputs: list[Any]) -> Result:
        result = in_graph(self._flat(self.legacy_fn), inputs, self.device)
        restore(result.closed_over)
        return result

    def _compare(self, mode: str, expected: Result, actual: Result, inputs: list[Any]) -> None:
        __tracebackhide__ = True
        if actual.structure != expected.structure:
            raise AssertionError(
                f"in {mode} mode, tape_fn returns {actual.structure} "
                f"where legacy_fn returns {expected.structure}"
            )
        updated = _updated(expected)
        names = [f"result {number}" for number in range(len(expected.leaves))]
        names += [f"the update of the variable {weight.name}" for weight in updated]
        floors = [0.0] * len(expected.leaves) + [rounding_of(weight.after) for weight in updated]

        def values(result: Result) -> list[Value]:
            return [*result.leaves, *(_closest_step(w, result.weights) for w in updated)]

        wanted = values(expected)
        pairs = list(zip(wanted, values(actual), strict=True))
        if not any(
            compare(*pair, floor).problem for pair, floor in zip(pairs, floors, strict=True)
        ):
            return
        moved = [jiggle(value) if isinstance(value, np.ndarray) else value for value in inputs]
        noise = measured_noise(wanted, values(self._run_legacy(moved)))
        slack = list(map(max, slack_for(wanted, noise), floors, strict=False))
        failures: list[tuple[bool, int, Comparison]] = []
        for number, pair in enumerate(pairs):
            found = compare(*pair, slack[number])
            if found.problem:
                floor = max(noise[number], _UNDERFLOW)
                failures.append((found.error is not None and found.error <= floor, number, found))
        if failures:
            noisy, number, found = min(failures, key=lambda failure: failure[:2])
            message = f"in {mode} mode, {names[number]}: {found.problem}"
            if found.tolerance is not None:
                message += f" (tolerance {found.tolerance:.2g})"
            if noisy:
                raise _Noisy(f"noisy: {message}, but rounding alone moves it that much")
            raise AssertionError(message + self._third_opinion(inputs))

    def _third_opinion(self, inputs: list[Any]) -> str:
        opinions = []
        if self.finite_differences is not False:
            for name, function in (("legacy_fn", self.legacy_fn), ("tape_fn", self.tape_fn)):
                ruling = differences.judge(self._flat(function), inputs, insist=False)
                if ruling.disagreements or ruling.agreed:
                    verb = "contradict" if ruling.disagreements else "confirm"
                    opinions.append(f"\nFinite differences {verb} the gradient calls of {name}.")
        return "".join(opinions)


def _updated(result: Result) -> list[Weight]:
    return [w for w in result.weights if w.before is not None and _step(w, w).any()]


def _step(weight: Weight, other: Weight) -> Array:
    return np.asarray(other.after - weight.before)


def _closest_step(weight: Weight, others: list[Weight]) -> Array:
    """A port may give its variables other names, and create them in another order."""
    own = _step(weight, weight)
    steps = (_step(weight, other) for other in others if other.after.shape == own.shape)
    return min(steps, key=lambda step: compare(own, step).severity, default=np.zeros_like(own))


def _search(case: _Case, inputs: Sequence[Any], max_examples: int) -> None:
    __tracebackhide__ = True
    import hypothesis
    from hypothesis import strategies

    each = (x if _is_strategy(x) else strategies.just(x) for x in tf.nest.flatten(inputs))
    drawn = strategies.tuples(*each)

    @hypothesis.settings(
        max_examples=max_examples,
        derandomize=True,
        deadline=None,
        report_multiple_bugs=False,
        suppress_health_check=list(hypothesis.HealthCheck),
        phases=[hypothesis.Phase.generate, hypothesis.Phase.shrink],
    )
    @hypothesis.given(drawn.map(lambda leaves: tf.nest.pack_sequence_as(inputs, leaves)))
    def equivalent_on(inputs: tuple[Any, ...]) -> None:
        __tracebackhide__ = True
        try:
            case.check(inputs)
        except _Noisy:
            hypothesis.reject()
        except AssertionError as error:
            raise AssertionError(
                f"{error}\nSmallest failing inputs: {inputs!r}"
            ) from error.__cause__

    equivalent_on()


def _is_strategy(value: Any) -> bool:
    """Hypothesis is optional. Whoever has a strategy has imported it."""
    strategies = sys.modules.get("hypothesis.strategies")
    return strategies is not None and isinstance(value, strategies.SearchStrategy)


def _is_tensor(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic | tf.Tensor)


def _as_array(value: Any) -> Any:
    """Python's floats and lists of numbers. A list that holds anything else stays a list."""
    leaves = tf.nest.flatten(value) if isinstance(value, float | list) else []
    if leaves and all(isinstance(x, int | float) and not _is_tensor(x) for x in leaves):
        array = np.asarray(value)
        return array.astype(np.float32) if array.dtype.kind == "f" else array
    return value


def _resolve(device: str) -> str:
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    if device == "gpu" and not has_gpu():
        raise HarnessError(f"device='gpu': {why_no_gpu()}")
    if device in DEVICES:
        return "/GPU:0" if device != "cpu" and has_gpu() else "/CPU:0"
    # Soft placement would quietly accept a device that does not exist.
    known = [logical.name.removeprefix("/device:") for logical in tf.config.list_logical_devices()]
    name = device.upper().removeprefix("/").removeprefix("DEVICE:")
    if name not in known:
        raise HarnessError(f"device={device!r}: choose auto, gpu, cpu or one of {', '.join(known)}")
    return f"/{name}"


@contextlib.contextmanager
def _full_precision() -> Iterator[None]:
    before = tf.config.experimental.tensor_float_32_execution_enabled()
    tf.config.experimental.enable_tensor_float_32_execution(False)
    try:
        yield
    finally:
        tf.config.experimental.enable_tensor_float_32_execution(before)
