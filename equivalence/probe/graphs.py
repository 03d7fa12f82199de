"""Questions about the structure of a graph, answered on its GraphDef."""

from __future__ import annotations

import re
from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any, Callable, Iterable, Iterator, TypeVar

import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from .interception import Request
from .recording import Call
from .taps import tap_name
from .tensors import all_parts, parts, tensors_in

T = TypeVar("T")

VARIABLES = ("VarHandleOp", "VariableV2", "Variable")
READS = (*VARIABLES, "ReadVariableOp", "ResourceGather", "VariableShape")
_UPDATE = re.compile("(Resource)?(Sparse)?(Apply|Assign|Scatter|StridedSliceAssign)")
_DATA_SOURCE = re.compile(
    "IteratorGetNext(Sync)?$|QueueDequeue|QueueSize|ReaderRead|LookupTable(Find|Size)|.*Unstage"
)
_PYTHON_OPS = ("PyFunc", "EagerPyFunc")


@dataclass(eq=False)
class GraphCall:
    """A call in a graph that a Session runs."""

    call: Call
    graph: Any
    results: list[Any]
    """Empty if the call is tapped: a loop, branch or function holds it."""
    request: Request
    uses: int = 0
    evaluated: bool = False
    is_clipped: bool = False
    modes: dict[Any, set[Any]] = field(default_factory=dict)
    """For each set of fetches and feeds, the modes in which it has been checked."""
    consequences: dict[str, None] = field(default_factory=dict)
    """The fetches and updates that checked runs computed from the results, in order."""

    def __post_init__(self) -> None:
        self.targets = tf.nest.flatten(self.request.targets)
        self.sources = tf.nest.flatten(self.request.sources)
        self.weights = tf.nest.flatten(self.request.weights) if self.call.weighted else None
        self.arguments = tensors_in([self.targets, self.weights]) if self.results else []


def node_of(name: str) -> str:
    return name.lstrip("^").partition(":")[0]


def canonical(name: str) -> str:
    """`op:0` for a tensor and `^op` for a control dependency."""
    return name if ":" in name or name.startswith("^") else f"{name}:0"


def is_random(node: Any) -> bool:
    return "seed2" in node.attr


def override_of(node: Any) -> bytes:
    """The gradient function that a NodeDef names in place of its op's own, if any."""
    return bytes(node.attr["_gradient_op_type"].s) if "_gradient_op_type" in node.attr else b""


def reach(starts: Iterable[T], step: Callable[[T], Iterable[T]]) -> set[T]:
    seen = set(starts)
    pending = list(seen)
    while pending:
        fresh = set(step(pending.pop())) - seen
        seen |= fresh
        pending.extend(fresh)
    return seen


class GraphIndex:
    def __init__(self, graph: Any, calls: list[GraphCall]) -> None:
        self.graph = graph
        self.state = (graph.version, len(calls))
        self.definition = graph.as_graph_def()
        self.nodes = {node.name: node for node in self.definition.node}
        self.inputs = {name: list(map(canonical, node.input)) for name, node in self.nodes.items()}
        self.consumers: dict[str, list[str]] = defaultdict(list)
        for name, inputs in self.inputs.items():
            for tensor in inputs:
                self.consumers[node_of(tensor)].append(name)
        self._functions = {f.signature.name: f for f in self.definition.library.function}
        self._roots = {call: self._find_roots(call) for call in calls}
        self._owners: dict[str, list[GraphCall]] = defaultdict(list)
        for call in calls:
            for name in self.value_nodes(call):
                self._owners[name].append(call)

    def roots(self, call: GraphCall) -> list[str]:
        """What to run in order to evaluate a call."""
        return self._roots[call]

    def value_nodes(self, call: GraphCall) -> list[str]:
        if not call.results:
            return list(map(node_of, self._roots[call]))
        return [parts(result)[0].op.name for result in call.results if result is not None]

    def is_top_level(self, name: str) -> bool:
        return control_flow_util.GetOutputContext(self.graph.get_operation_by_name(name)) is None

    def is_data_source(self, name: str) -> bool:
        """Whether the op brings in values from outside, and running it again would get others."""
        kind = self.nodes[name].op
        if kind in _PYTHON_OPS:
            inputs = self.graph.get_operation_by_name(name).inputs
            return self.is_top_level(name) and not any(t.dtype.is_floating for t in inputs)
        return kind == "Placeholder" or bool(_DATA_SOURCE.match(kind) and self.is_top_level(name))

    def is_stateful(self, name: str) -> bool:
        op = self.graph.get_operation_by_name(name)
        # An op that assigns to a reference variable is not marked as stateful.
        return bool(op.op_def.is_stateful or any(arg.is_ref for arg in op.op_def.input_arg))

    def is_update(self, name: str) -> bool:
        return bool(_UPDATE.match(self.nodes[name].op)) and self.updated(name) is not None

    def writers(self, within: set[str]) -> dict[str, set[str]]:
        """The ops outside all loops and branches that make updates, and the variables at stake."""
        found: dict[str, set[str]] = defaultdict(set)
        for name in sorted(within):
            variables = {str(self.updated(name))} if self.is_update(name) else set()
            _, *body = self.with_bodies(self.nodes[name])
            if any(_UPDATE.match(inner.op) for inner in body):
                inputs = map(node_of, self.inputs[name])
                variables = {node for node in inputs if self.nodes[node].op in VARIABLES}
            for root in within.intersection(self._outermost([name]) if variables else ()):
                found[root] |= variables
        return found

    def _outermost(self, names: list[str]) -> list[str]:
        """The first ops outside all loops and branches that wait for these."""
        reached = reach(names, lambda n: [] if self.is_top_level(n) else self.consumers[n])
        return sorted(filter(self.is_top_level, reached))

    def updated(self, name: str) -> str | None:
        """The variable that an op takes first."""
        return self._variable(self.inputs[name][0]) if self.inputs[name] else None

    def written(self, within: set[str]) -> set[str]:
        """Every variable that an update takes, so an optimizer's slots too."""
        taken = (tensor for name in filter(self.is_update, within) for tensor in self.inputs[name])
        return set(filter(None, map(self._variable, taken)))

    def _variable(self, tensor: str) -> str | None:
        """Followed into loops and branches."""
        name = node_of(tensor)
        while self.nodes[name].op.endswith(("Enter", "Switch")):
            name = node_of(self.inputs[name][0])
        return name if self.nodes[name].op in VARIABLES else None

    def needed(self, roots: Iterable[str], fed: frozenset[str]) -> set[str]:
        """The tensors and control dependencies that the roots need, as far as feeds and data."""

        def step(name: str) -> list[str]:
            node = node_of(name)
            return [] if name in fed or self.is_data_source(node) else self.inputs[node]

        return reach(roots, step)

    def trace(self, roots: Iterable[str], fed: frozenset[str]) -> tuple[set[str], list[GraphCall]]:
        """The ops and calls behind the roots.

        The walk jumps from a call's result to its arguments. That skips the backward ops, which
        differ between tf.gradients and a tape, so both versions give the same answer.
        """
        calls: set[GraphCall] = set()

        def step(name: str) -> Iterator[str]:
            if name in fed:
                return
            owners = self._owners.get(node_of(name), [])
            for call in owners:
                if call not in calls:
                    calls.add(call)
                    yield from self.behind(call)
            if not any(call.results for call in owners):
                yield from self.inputs[node_of(name)]

        nodes = set(map(node_of, reach(roots, step) - fed))
        return nodes, sorted(calls, key=lambda call: call.call.id)

    def behind(self, call: GraphCall) -> list[str]:
        nested = call.request.nested if call.results else []
        inner = [root for other in nested for root in self._roots.get(other, [])]
        return [tensor.name for tensor in call.arguments] + inner

    def downstream(self, starts: Iterable[str], within: set[str]) -> set[str]:
        """The ops that depend on the starts, as far as the next call's results."""

        def passable(name: str) -> bool:
            return name in within and not any(c.results for c in self._owners.get(name, []))

        return reach(starts, lambda name: filter(passable, self.consumers[name]))

    def backward_ops(self, call: GraphCall, fed: frozenset[str]) -> set[str]:
        if not call.results:
            return set()
        forward = self.needed([tensor.name for tensor in call.arguments], fed)
        return set(map(node_of, self.needed(self._roots[call], fed))) - set(map(node_of, forward))

    def called_functions(self, node: Any) -> list[str]:
        """In the order in which their bodies were built."""
        names = [node.op] if node.op in self._functions else []
        for key in sorted(node.attr, reverse=True):  # then_branch before else_branch
            value = node.attr[key]
            names += [f.name for f in (value.func, *value.list.func) if f.name in self._functions]
        return names

    def with_bodies(self, node: Any) -> Iterator[Any]:
        """The node, and every node of the functions that it calls."""
        yield node
        for name in self.called_functions(node):
            for inner in self._functions[name].node_def:
                yield from self.with_bodies(inner)

    def _find_roots(self, call: GraphCall) -> list[str]:
        if call.results:
            return [tensor.name for tensor in all_parts(call.results)]
        marker = tap_name(call.call.id)

        def holds_tap(node: Any) -> bool:
            return any(marker in inner.name for inner in self.with_bodies(node))

        holders = [name for name, node in self.nodes.items() if holds_tap(node)]
        return [f"^{name}" for name in self._outermost(holders)]
