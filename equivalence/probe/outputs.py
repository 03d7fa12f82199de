"""Records what a tf.function returned and left in its variables, after a checked evaluation."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from .journal import Journal
from .recording import Call, Effects
from .values import rounding_of

if TYPE_CHECKING:
    from .values import Array, Value


@dataclass(frozen=True)
class Execution:
    call: Call
    number: int
    results: list[Value]
    graph: Any
    drifted: bool
    """Unchecked steps have left the two runs in different states."""


class FunctionOutputs:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._previous: dict[int, Array] = {}

    def record(
        self, name: str, executions: list[Execution], outputs: list[Any], in_step: bool
    ) -> None:
        """`in_step` says that no evaluation has gone unchecked."""
        journal = self._journal
        originals = [journal.partner(done.call) or done.call for done in executions]
        calls = sorted({call.id for call in originals if call.direct})
        if not calls:
            return
        entries = [
            journal.effect(f"output {number} of {name}", np.asarray(output), calls)
            for number, output in enumerate(outputs)
        ]
        updates, only_read = [], _only_read(executions[0].graph)
        for variable in _variables(executions) if in_step or journal.replaying else ():
            value, before = np.asarray(variable.numpy()), self._previous.get(id(variable))
            self._previous[id(variable)] = value
            is_constant = id(variable.handle) in only_read  # a port may do without it
            updates.append(journal.effect(variable.name, value, calls, optional=is_constant))
            if before is not None and before.shape == value.shape:
                # A small step is lost in the tolerance of the value itself.
                slack = rounding_of(value) * len(executions)
                change = np.asarray(value - before)
                label = f"{variable.name} in one step"
                updates.append(journal.effect(label, change, calls, slack, optional=True))
        step = f"{name} {originals[0].id} {executions[0].number}"
        journal.writer.write(Effects(step, entries, updates))


def _variables(executions: list[Execution]) -> list[Any]:
    """Those that the function which just ran may have updated."""
    found: dict[int, Any] = {}
    for done in executions:
        graph = done.graph
        while graph.building_function:
            found.update((id(v), v) for v in graph.variables if v.dtype.is_floating)
            graph = graph.outer_graph
    return list(found.values())


def _only_read(graph: Any) -> set[int]:
    """The ids of the handles that the outermost function around the graph only reads."""
    while graph.building_function and graph.outer_graph.building_function:
        graph = graph.outer_graph
    return {
        id(outer)
        for outer, inner in getattr(graph, "captures", ())
        if all(op.type == "ReadVariableOp" for op in inner.consumers())
    }
