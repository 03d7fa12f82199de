"""Routes each gradient call of the program to the way of checking it that its context allows."""

from __future__ import annotations

import contextlib
import os
import sys
import threading
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable, Iterator

import tensorflow as tf
from tensorflow.python.framework import ops

from .census import Census
from .coverage import Coverage
from .crossing import Crossing
from .exchanges import Exchanges
from .graphs import GraphCall
from .indexing import IndexWatcher
from .interception import Interceptor, Patches, Request
from .journal import Journal
from .live import LiveCalls
from .phases import Phases
from .recording import Call
from .sessions import SessionCalls
from .settings import Settings
from .taps import tap
from .tensors import parts, tensors_in, with_values

if TYPE_CHECKING:
    from .values import Value


class Observer:
    def __init__(self, settings: Settings, patches: Patches) -> None:
        self._settings = settings
        self._thread = threading.local()
        self._interceptor = Interceptor(self._on_call, patches)
        self.indexing = IndexWatcher()
        self.census = Census()
        self.reset()

    def reset(self) -> None:
        """Start a recording. A forked child gets one of its own."""
        self._has_ended = False
        self.journal = Journal(self._settings)
        self.exchanges = Exchanges(self.journal)
        self.crossing = Crossing(self.journal, self.census)
        self._coverage = Coverage(self.journal, lambda: self._thread.own_request)
        self._phases = Phases(self.journal)
        self.sessions = SessionCalls(self.journal, self.census, self._coverage)
        self.live = LiveCalls(self.journal, self.exchanges, self.crossing, self.indexing, self.tick)

    @property
    def is_busy(self) -> bool:
        return bool(getattr(self._thread, "busy", False))

    @contextlib.contextmanager
    def busy(self, busy: bool = True) -> Iterator[None]:
        """While busy, gradient calls and runs in this thread are the probe's own."""
        before, self._thread.busy = self.is_busy, busy
        try:
            yield
        finally:
            self._thread.busy = before

    def tick(self) -> None:
        with self.journal.lock:
            if self.journal.tick():
                self.finish()
                for stream in (sys.stdout, sys.stderr):
                    stream.flush()
                self._has_ended = True
                self.journal.mark_stopped()
                # An exception could be caught, or start a long `finally` that saves a model.
                os._exit(0)

    def finish(self) -> None:
        with self.journal.lock, self.busy():
            for call in self.journal.calls:
                self.journal.partner(call)
            self.sessions.finish()
            with self.journal.shielding(self.journal.calls):
                self.live.sequels.close()

    def at_exit(self) -> None:
        if not self._has_ended:
            self._has_ended = True
            self.finish()
            self.exchanges.end()
            self.journal.mark_complete()

    def exit_at_once(self, original: Callable[[int], None], status: int) -> None:
        """Stands in for os._exit, with which a worker of multiprocessing skips atexit."""
        try:
            if status == 0:
                self.at_exit()
        finally:
            original(status)

    def _on_call(self, request: Request, result: Any, caller: FrameType) -> Any:
        if self.is_busy:
            self._thread.own_request = request
            return result
        origin = self.journal.project.origin(caller)
        if request.internal and not origin.place.direct:
            return result
        results = tf.nest.flatten(result)
        facts = {
            "legacy": request.legacy,
            "internal": request.internal,
            "jacobian": request.jacobian,
            "sources": [_name(source) for source in tf.nest.flatten(request.sources)],
            "connected": [item is not None for item in results],
            "bare": not tf.nest.is_nested(result),
            "weighted": any(item is not None for item in tf.nest.flatten(request.weights)),
            "stops": any(item is not None for item in tf.nest.flatten(request.stops)),
        }
        targets = tensors_in(request.targets)
        live = ops.executing_eagerly_outside_functions() and not _in_plain_graph(results + targets)
        with self.journal.lock:
            if live:
                call, is_first = self.live.call_at(origin, request.part, facts)
            else:
                call = self._phases.call_for(origin, facts, caller)
            with self.journal.shielding([call]):
                if live:
                    watched = self.live.watch(call, origin, facts, request, results)
                    if is_first and request.graph is not None:
                        with self.busy():
                            self._coverage.check(call, request)
                    results = watched
                else:
                    results = self._watch_in_graph(call, request, results)
        if len(results) == 1 and isinstance(results[0], tf.Tensor):
            self.indexing.watch(results[0], self.journal.index_noter(call))
        return tf.nest.pack_sequence_as(result, results)

    def _watch_in_graph(self, call: Call, request: Request, results: list[Any]) -> list[Any]:
        if not any(call.connected):
            return results
        graph = tensors_in(results)[0].graph
        if graph.building_function or graph._get_control_flow_context() is not None:
            evaluator = self.sessions.checker.evaluator

            def listen(values: list[Value], _: Any, in_shadow: bool) -> list[Value] | None:
                return evaluator.hear(call.id, values) if in_shadow else None

            results = tap(call.id, results, [], listen)
            while graph.building_function:
                graph = graph.outer_graph
            watched = GraphCall(call, graph, [], request)
        else:
            results = [_made_by_call(item, request.first_op) for item in results]
            watched = GraphCall(call, graph, results, request)
        self.sessions.add(watched)
        if self._interceptor.enclosing is not None:
            self._interceptor.enclosing.nested.append(watched)
        return results


def _name(source: Any) -> str:
    return str(getattr(source, "name", "")).partition(":")[0]


def _in_plain_graph(items: list[Any]) -> bool:
    """tf.gradients may be given tensors of a graph that is not the default one."""
    graphs = [getattr(tensor, "graph", None) for tensor in tensors_in(items)]
    return any(graph is not None and not graph.building_function for graph in graphs)


def _made_by_call(result: Any, first_op: int) -> Any:
    """A tape can return an output gradient unchanged. Its other users must not count as ours."""
    if result is None or parts(result)[0].op._id > first_op:
        return result
    return with_values(result, tf.identity(parts(result)[0], name="retape"))
