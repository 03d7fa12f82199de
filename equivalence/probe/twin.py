"""Explains a mismatch: builds tf.gradients on the very tensors that the tape was given.

If that twin agrees with the original, the tape missed ops. If it agrees with the tape, the
arguments or the forward pass changed. Twins are built after the program has ended, because
differentiating a loop a second time modifies it.
"""

from __future__ import annotations

import contextlib
from typing import TYPE_CHECKING

from .graphs import GraphCall, GraphIndex
from .journal import Journal
from .shadow import Plan, Shadow
from .steps import Job, fetched
from .tensors import all_parts
from .values import agree

if TYPE_CHECKING:
    from .steps import Results
    from .values import Array, Value

_MAX_TWINS = 16


class Twins:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._suspects: dict[
            GraphCall, tuple[frozenset[str], dict[str, Array], list[Value], list[Value]]
        ] = {}

    def consider(
        self, job: Job, state: dict[str, Array], results: Results, numbers: dict[GraphCall, int]
    ) -> None:
        for call in job.calls:
            if call.build_twin is None or len(self._suspects) >= _MAX_TWINS:
                continue
            original = self._journal.recorded(call.call, numbers[call])
            if original is not None and not agree(original, results[call][0]):
                self._suspects.setdefault(call, (job.fed, state, original, results[call][0]))

    def evaluate(self) -> None:
        for call, (fed, state, original, tape) in self._suspects.items():
            # Without a twin the mismatch stands, with a vaguer cause.
            with contextlib.suppress(Exception):
                twin = _evaluate_twin(call, fed, state)
                if agree(original, twin):
                    self._journal.note(call.call, "twin", "original")
                elif agree(tape, twin):
                    self._journal.note(call.call, "twin", "tape")


def _evaluate_twin(call: GraphCall, fed: frozenset[str], state: dict[str, Array]) -> list[Value]:
    assert call.build_twin is not None
    call.graph._unsafe_unfinalize()
    with call.graph.as_default():
        gradients = call.build_twin()
    roots = [tensor.name for tensor in all_parts(gradients)]
    plan = Plan(GraphIndex(call.graph, []), roots, fed)
    names = {*plan.variables, *plan.inputs, *plan.draws} & set(state)
    with contextlib.closing(Shadow(plan, None)) as shadow:
        return fetched(gradients, shadow.run(roots, {name: state[name] for name in names}))
