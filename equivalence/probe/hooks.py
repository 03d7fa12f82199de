"""Installs the probe once TensorFlow is imported, and hooks every way of running a graph."""

from __future__ import annotations

import atexit
import functools
import os
import sys
from typing import Any, Callable

import numpy as np
import tensorflow as tf
from tensorflow.python.client.session import BaseSession
from tensorflow.python.eager import def_function, function
from tensorflow.python.framework import ops
from tensorflow.python.ops import resource_variable_ops

from . import devices
from .exchanges import RunReport
from .graphs import VARIABLES, canonical
from .interception import Patches
from .observer import Observer
from .seeding import seed_tensorflow
from .settings import RUNTIME, Settings
from .tensors import is_fetchable

# Fetches that tell the program nothing about its numbers, and differ between right versions.
_INCIDENTAL = ("IsVariableInitialized", "VarIsInitializedOp", "Summary")


def install(settings: Settings) -> None:
    if settings.device == "gpu" and not devices.has_gpu():
        settings.refuse(f"--device gpu: {devices.why_no_gpu()}")
    settings.mark(RUNTIME, f"TensorFlow {tf.__version__}")
    devices.make_reproducible(settings.deterministic)
    seed_tensorflow(settings.seed)
    patches = Patches()
    observer = Observer(settings, patches)
    hooks = _RunHooks(observer)
    patches.wrap(BaseSession, "_do_run", hooks.do_run)
    patches.wrap(BaseSession, "make_callable", hooks.make_callable)
    patches.wrap(BaseSession, "_make_callable_from_options", hooks.callable_from_options)
    patches.wrap(BaseSession, "close", hooks.close)
    patches.wrap(tf.Graph, "_create_op_internal", hooks.create_op)
    patches.wrap(def_function.Function, "__call__", hooks.call_function)
    patches.wrap(function.ConcreteFunction, "__call__", hooks.call_concrete_function)
    patches.wrap(tf.GradientTape, "__enter__", hooks.enter_tape)
    for kind in resource_variable_ops.ResourceVariable, resource_variable_ops.UninitializedVariable:
        patches.wrap(kind, "__init__", hooks.create_variable)
    if hasattr(sys.stdout, "__dict__"):
        patches.wrap(sys.stdout, "write", lambda *given: observer.exchanges.write(*given))
    for name in "save", "savez", "savez_compressed", "savetxt":
        patches.wrap(np, name, lambda *args, **kwargs: observer.exchanges.save(*args, **kwargs))
    patches.wrap(os, "_exit", observer.exit_at_once)
    atexit.register(observer.at_exit)
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(after_in_child=observer.reset)


def _feed_key(tensor: Any) -> Any:
    return tensor if tf.__version__.startswith("1.") else tensor.ref()


def _is_telling(tensor: Any) -> bool:
    return is_fetchable(tensor) and not tensor.op.type.replace("V2", "").endswith(_INCIDENTAL)


class _RunHooks:
    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def _watches(self, session: Any) -> bool:
        return not self._observer.is_busy and self._observer.sessions.watches(session.graph)

    def do_run(
        self,
        original: Callable[..., Any],
        session: Any,
        handle: Any,
        targets: list[Any],
        fetches: list[Any],
        feeds: Any,
        *rest: Any,
    ) -> Any:
        observer = self._observer
        if handle is not None or observer.is_busy:
            return original(session, handle, targets, fetches, feeds, *rest)
        values: dict[str, Any] = {}

        def execute(extra: list[str], known: dict[str, Any]) -> dict[str, Any]:
            find = session.graph.get_tensor_by_name
            wanted = {tensor.name: tensor for tensor in fetches}
            wanted.update((name, find(name)) for name in extra)
            for name in set(wanted) & set(known):
                values[name] = np.array(known[name])[()]
                del wanted[name]
            given = {**feeds, **{_feed_key(find(name)): value for name, value in known.items()}}
            if wanted or targets or not known:
                with observer.busy(False):
                    found = original(session, None, targets, list(wanted.values()), given, *rest)
                values.update(zip(wanted, found))
            return {name: np.array(values[name]) for name in extra}

        roots = [tensor.name for tensor in fetches] + [f"^{op.name}" for op in targets]
        # TensorFlow 2 wraps the keys, since its tensors are not hashable.
        fed = {getattr(key, "deref", lambda k=key: k)().name: v for key, v in feeds.items()}
        report = RunReport()
        if self._watches(session):
            observer.tick()
            with observer.busy():
                report = observer.sessions.run(session, roots, fed, execute)
        else:
            execute([], {})
        got = {t.name: np.asarray(values[t.name]) for t in fetches if _is_telling(t)}
        with observer.journal.lock, observer.journal.shielding(report.calls):
            nudged = observer.exchanges.session_run(report, map(np.asarray, fed.values()), got)
            values.update((name, value[()]) for name, value in nudged.items())
        return [observer.indexing.follow(tensor, values[tensor.name]) for tensor in fetches]

    def make_callable(
        self,
        original: Callable[..., Any],
        session: Any,
        fetches: Any,
        feed_list: Any = None,
        accept_options: bool = False,
    ) -> Any:
        # With a feed list, even an empty one, the callable goes through Session.run.
        return original(session, fetches, [] if feed_list is None else feed_list, accept_options)

    def callable_from_options(self, original: Callable[..., Any], session: Any, spec: Any) -> Any:
        """K.function runs through these."""
        compiled = original(session, spec)

        def call(*arrays: Any, **keywords: Any) -> Any:
            if self._observer.is_busy:
                return compiled(*arrays, **keywords)
            feeds = dict(zip(map(canonical, spec.feed), arrays))
            links = {
                canonical(c.to_tensor): canonical(c.from_tensor) for c in spec.tensor_connection
            }
            if links:
                feeds.update(session.run(links, feeds))
            roots = [list(map(canonical, spec.fetch)), list(spec.target)]
            found = session.run(roots, feeds, spec.run_options, keywords.get("run_metadata"))[0]
            return [np.asanyarray(value) for value in found]

        return call

    def close(self, original: Callable[..., Any], session: Any) -> Any:
        if self._watches(session):
            with self._observer.busy():
                self._observer.sessions.close(session)
        return original(session)

    def create_op(self, original: Callable[..., Any], graph: Any, *args: Any, **kwargs: Any) -> Any:
        """op.traceback will not do: TensorFlow 2 crashes on one whose code has been freed."""
        op, observer = original(graph, *args, **kwargs), self._observer
        if not graph.building_function and not observer.is_busy:
            maker = observer.journal.project.assignment(sys._getframe())
            observer.sessions.checker.makers.setdefault(graph, {})[op.name] = maker
            if op.type in VARIABLES:
                observer.census.add_op(op)
        return op

    def call_function(self, original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        name = getattr(args[0].python_function, "__name__", "a function")
        run = functools.partial(original, *args, **kwargs)
        return self._observer.live.run_function(name, args[0], args[1:], kwargs, run)

    def call_concrete_function(
        self, original: Callable[..., Any], *args: Any, **kwargs: Any
    ) -> Any:
        graph, run = args[0].graph, functools.partial(original, *args, **kwargs)
        return self._observer.live.run_function(graph.name, graph, args[1:], kwargs, run)

    def enter_tape(self, original: Callable[..., Any], tape: Any) -> Any:
        if self._observer.journal.replaying:
            self._observer.journal.note_tape(sys._getframe())
        if not self._observer.is_busy and ops.executing_eagerly_outside_functions():
            self._observer.live.on_tape()
        return original(tape)

    def create_variable(
        self, original: Callable[..., Any], variable: Any, *args: Any, **kwargs: Any
    ) -> None:
        original(variable, *args, **kwargs)
        journal = self._observer.journal
        if isinstance(variable.handle, ops.EagerTensor):
            with journal.lock, journal.shielding(journal.calls):
                self._observer.crossing.on_new_variable(variable)
                self._observer.live.flags.on_new_variable(variable)
