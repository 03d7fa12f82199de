"""Checks calls as they execute, in eager code and in the functions that it runs."""

from __future__ import annotations

import sys
import threading
from collections import Counter
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Callable
from weakref import WeakSet

import numpy as np
import tensorflow as tf
from tensorflow.python.ops import control_flow_util

from .crossing import Crossing
from .devices import FunctionPlacements, short_name
from .exchanges import Exchanges
from .flags import EagerFlags
from .graphs import reach
from .indexing import IndexWatcher
from .interception import Request
from .journal import Journal
from .origins import Origin
from .outputs import Execution, FunctionOutputs
from .recording import Call
from .sequel import Sequels
from .taps import MAX_ITERATIONS, tap, tap_name
from .tensors import all_parts, is_numeric, tensors_in
from .values import compare, own_tolerance

if TYPE_CHECKING:
    from .values import Value

# One evaluation cannot measure its own rounding. This bounds it, as a share of the tolerance of
# the call's largest result: about eight units in the last place in float32.
_ROUNDING_SHARE = 0.05


@dataclass(frozen=True, eq=False)
class _Tapped:
    """One trace of a call, or one eager execution."""

    call: Call
    origin: Origin
    facts: dict[str, Any]
    graph: Any
    inputs: list[Any] | None
    """The sources of an eager call. None in a function."""


class LiveCalls:
    def __init__(
        self,
        journal: Journal,
        exchanges: Exchanges,
        crossing: Crossing,
        indexing: IndexWatcher,
        tick: Callable[[], None],
    ) -> None:
        self._journal, self._exchanges, self._crossing = journal, exchanges, crossing
        self._indexing, self._tick = indexing, tick
        self.sequels = Sequels(journal, crossing)
        self.flags = EagerFlags()
        self._mode: Any = None
        self._outputs = FunctionOutputs(journal)
        self._placements = FunctionPlacements()
        self._by_place: dict[Any, Call] = {}
        self._executed: Counter[int] = Counter()
        self._recorded: Counter[Any] = Counter()
        self._unrecorded = 0
        self._upstream: dict[int, set[int] | None] = {}
        self._in_function = threading.Lock()
        self._during_function: list[Execution] = []
        self._function: Any = None
        self._arguments: Any = None
        self._with_tapes: WeakSet[Any] = WeakSet()
        """The tf.functions, and the graphs of concrete functions, that open a tape."""

    def call_at(self, origin: Origin, part: int, facts: dict[str, Any]) -> tuple[Call, bool]:
        """All executions of one place count as one call. Also says whether this is the first."""
        journal = self._journal
        if journal.replaying and origin.place.direct:  # a port may share a helper among its sites
            homes = {(old.path, old.function) for old in journal.reference.calls.values()}
            origin = journal.project.seen_from(origin, homes)
        place = (origin.place.path, origin.place.line, origin.place.position, part)
        is_first = place not in self._by_place
        if is_first:
            self._by_place[place] = journal.add_call(origin, facts)
            self._crossing.claim(self._by_place[place])
        return self._by_place[place], is_first

    def watch(
        self,
        call: Call,
        origin: Origin,
        facts: dict[str, Any],
        request: Request,
        results: list[Any],
    ) -> list[Any]:
        targets = tensors_in(request.targets)
        graph, inputs = tf.compat.v1.get_default_graph(), None
        if tf.executing_eagerly():
            inputs = tensors_in(request.sources)
            if self._executed[call.id] == 0 and all_parts(results):
                self._journal.note(call, "device", short_name(all_parts(results)[0].device))
        elif control_flow_util.GraphOrParentsInXlaContext(graph):
            self._journal.note(call, "blind", "it is compiled by XLA, which hides its values")
            return results
        else:
            self._placements.expect(call, graph, request.first_op)
            self._note_upstream(call, graph, targets + tensors_in(request.weights))
        tapped = _Tapped(call, origin, facts, graph, inputs)

        def listen(values: list[Value], forward: list[Value], _: bool) -> list[Value] | None:
            with self._journal.lock, self._journal.shielding([call]):
                self._tick()
                return self._record(tapped, values, forward)
            return None

        return tap(call.id, results, targets, listen)

    def on_tape(self) -> None:
        """A tape opens, so a forward pass is about to run or to be traced."""
        graph = tf.compat.v1.get_default_graph()
        while graph.building_function:
            self._with_tapes.add(graph)
            graph = graph.outer_graph
        if self._function is not None:
            self._with_tapes.add(self._function)
        if self._function is not None or tf.executing_eagerly():
            self.sequels.before_forward_pass(has_tape=True)

    def _note_upstream(self, call: Call, graph: Any, arguments: list[Any]) -> None:
        """The earlier calls behind the arguments. Unknown where a path may leave this graph."""
        known = self._upstream.setdefault(call.id, set())
        behind = reach((t.op for t in arguments), lambda op: (tensor.op for tensor in op.inputs))
        has_bodies = any(a.HasField("func") for op in behind for a in op.node_def.attr.values())
        if known is None or has_bodies or graph.outer_graph.building_function:
            known = self._upstream[call.id] = None
        else:
            names = {op.name for op in behind if op.type == "PyFunc"}
            earlier = self._by_place.values()
            known.update(c.id for c in earlier if any(tap_name(c.id) in name for name in names))
        self._journal.note(call, "upstream", None if known is None else sorted(known))

    def _record(
        self, tapped: _Tapped, results: list[Value], targets: list[Value]
    ) -> list[Value] | None:
        journal, call = self._journal, tapped.call
        self._executed[call.id] += 1
        key, turn = (self._executed[call.id], 0), None
        if self._crossing.replays(call):
            inputs = self._arguments if tapped.inputs is None else tapped.inputs
            call, turn = self._crossing.take(call, tapped.origin, tapped.facts, inputs)
            key = (turn.number, turn.iteration) if turn else (-1, 0)
        wanted = journal.recorded(call, *key)
        is_recorded = wanted is not None if journal.replaying else self._is_due(tapped)
        self._exchanges.evaluation(journal.original_id(call), key[0], is_recorded)
        if not is_recorded:
            self._unrecorded += 1
            self.sequels.close()
            return None
        journal.note(call, "used")
        bound = _ROUNDING_SHARE * max(map(own_tolerance, results), default=0.0)
        slack, noise = [own_tolerance(result) for result in results], [bound] * len(results)
        journal.add_evaluation(call, key, results, slack, noise, targets, self._unrecorded > 0)
        if turn is not None:
            self.sequels.after_step(turn)
        elif journal.replaying and not self._in_function.locked():
            self.sequels.after_function(journal.original_id(call), key[0])
        if not self._in_function.locked():
            self.sequels.follow(sys._getframe())
        else:
            drifted = bool(self._unrecorded) and not journal.has_targets(call, key[0], targets)
            self._during_function.append(Execution(call, key[0], results, tapped.graph, drifted))
        return wanted

    def _is_due(self, tapped: _Tapped) -> bool:
        """A function's run is recorded to its end, so that its outputs can be compared."""
        # Each trace in each mode, and each chain of eager callers, may hold a fault of its own.
        is_traced = tapped.inputs is None
        budget = (tapped, self._mode) if is_traced else (tapped.call.id, tapped.origin.stack)
        self._recorded[budget] += 1
        is_begun = self._in_function.locked() and 0 < len(self._during_function) < MAX_ITERATIONS
        return is_begun or self._recorded[budget] <= self._journal.settings.steps

    def run_function(
        self, name: str, function: Any, arguments: Any, keywords: Any, run: Callable[[], Any]
    ) -> Any:
        """Run a function. Its outputs show what the program made of the gradients inside."""
        if not tf.executing_eagerly() or not self._in_function.acquire(blocking=False):
            return run()
        try:
            self.sequels.before_forward_pass(has_tape=function in self._with_tapes)
            self._during_function, unrecorded = [], self._unrecorded
            self._function, self._arguments = function, arguments
            with self._journal.shielding(self._journal.calls):
                self._mode = self.flags.mode([*arguments, *keywords.values()])
            returned = run()
            executions = self._during_function
        finally:
            self._function = self._arguments = None
            self._in_function.release()
        with self._journal.lock, self._journal.shielding(done.call for done in executions):
            for call, device in self._placements.read(done.graph for done in executions):
                self._journal.note(call, "device", device)
            if executions:
                self._after_function(name, executions, returned, self._unrecorded > unrecorded)
        return returned

    def _after_function(
        self, name: str, executions: list[Execution], returned: Any, has_gaps: bool
    ) -> None:
        outputs = [tensor for tensor in tensors_in(returned) if is_numeric(tensor)]
        for done in executions:
            if len(done.results) == 1 and isinstance(done.results[0], np.ndarray):
                for output in outputs:
                    if not compare(done.results[0], np.asarray(output)).problem:
                        self._indexing.watch(output, self._journal.index_noter(done.call))
        if self._crossing.replays(executions[0].call):
            self.sequels.follow(sys._getframe(), outputs)
        elif has_gaps and not self._journal.replaying:  # rounding has had time to build up
            for done in executions:
                self._journal.note(done.call, "effects problem", "too many evaluations")
        elif not any(done.drifted for done in executions):
            self._outputs.record(name, executions, outputs, in_step=not self._unrecorded)
