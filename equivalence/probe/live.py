"""Checks calls as they execute, in eager code and in the tf.functions that it runs."""

from __future__ import annotations

from collections import Counter
from typing import TYPE_CHECKING, Any, Callable

import tensorflow as tf
from tensorflow.python.eager import context
from tensorflow.python.ops import control_flow_util

from .devices import describe_placement, short_name
from .journal import Journal
from .origins import Origin
from .recording import Call
from .taps import tap
from .tensors import all_parts
from .values import own_tolerance

if TYPE_CHECKING:
    from .values import Value

# One evaluation cannot measure its own rounding. This bounds it, as a share of the tolerance of
# the call's largest result: about eight units in the last place in float32.
_ROUNDING_SHARE = 0.05


class LiveCalls:
    def __init__(self, journal: Journal, tick: Callable[[], None]) -> None:
        self._journal = journal
        self._tick = tick
        self._by_place: dict[Any, Call] = {}
        self._executed: Counter[int] = Counter()
        self._recorded: Counter[Any] = Counter()
        self._unplaced: list[tuple[Call, set[str]]] = []

    def call_at(self, origin: Origin, part: int, facts: dict[str, Any]) -> Call:
        """All executions of one place count as one call, however often it was traced."""
        place = (origin.path, origin.line, origin.position, part)
        if place not in self._by_place:
            self._by_place[place] = self._journal.add_call(origin, **facts)
        return self._by_place[place]

    def watch(
        self, call: Call, origin: Origin, results: list[Any], targets: list[Any], first_op: int
    ) -> list[Any]:
        # Each trace, and each chain of eager callers, may hold a fault of its own.
        budget: Any = (call.id, origin.stack)
        if tf.executing_eagerly():
            if self._executed[call.id] == 0 and all_parts(results):
                self._journal.note(call, "device", short_name(all_parts(results)[0].device))
        else:
            graph = tf.compat.v1.get_default_graph()
            if control_flow_util.GraphOrParentsInXlaContext(graph):
                self._journal.note(call, "blind", "it is compiled by XLA, which hides its values")
                return results
            budget = object()
            self._unplaced.append((call, {op.name for op in graph.get_operations()[first_op:]}))
            context.enable_graph_collection()

        def listen(values: list[Value], forward: list[Value], _: bool) -> list[Value] | None:
            with self._journal.lock, self._journal.shielding([call]):
                self._tick()
                return self._record(call, budget, values, forward)
            return None

        return tap(call.id, results, targets, listen)

    def _record(
        self, call: Call, budget: Any, results: list[Value], targets: list[Value]
    ) -> list[Value] | None:
        journal = self._journal
        self._executed[call.id] += 1
        number = self._executed[call.id]
        wanted = journal.recorded(call, number)
        if journal.replaying:
            due = wanted is not None
        else:
            due = self._recorded[budget] < journal.settings.steps
        if due:
            self._recorded[budget] += 1
            bound = _ROUNDING_SHARE * max(map(own_tolerance, results), default=0.0)
            journal.add_evaluation(
                call, (number, 0), results, [bound] * len(results), False, targets
            )
        return wanted

    def read_placement(self) -> None:
        """After a tf.function has run, learn where the ops that it just traced were placed."""
        if not self._unplaced or not tf.executing_eagerly():
            return
        unplaced, self._unplaced = self._unplaced, []
        metadata = context.export_run_metadata()
        context.disable_graph_collection()
        nodes = [
            node
            for function in metadata.function_graphs
            for partition in function.partition_graphs
            for node in partition.node
        ]
        for call, names in unplaced:
            device = describe_placement(node for node in nodes if _is_among(node.name, names))
            if device:
                self._journal.note(call, "device", device)


def _is_among(name: str, names: set[str]) -> bool:
    """Inlining a function puts a prefix on the names of its ops."""
    pieces = name.split("/")
    return any("/".join(pieces[start:]) in names for start in range(len(pieces)))
