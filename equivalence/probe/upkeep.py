"""Lists the variables that the runs of a graph update, so that an update which is gone shows.

A moving average or a target network needs no gradient, and replay gives the new version the
original's value of it. So no result would differ.
"""

from __future__ import annotations

import threading
from collections import Counter
from typing import Any

from .graphs import VARIABLES, GraphCall, GraphIndex, node_of, reach


def updated_by(
    index: GraphIndex, roots: list[str], fed: frozenset[str], used: list[GraphCall]
) -> dict[str, bool]:
    """The variables that a run updates, each with whether that is apart from every gradient."""
    ops = set(map(node_of, index.needed(roots, fed) - fed))
    results = (name for call in used for name in index.value_nodes(call))
    derived = reach(results, lambda name: ops.intersection(index.consumers[name]))
    fed_ops = set(map(node_of, fed))
    return {
        variable: name not in derived
        for name, variables in index.writers(ops).items()
        for variable in variables
        # Its initialiser is no update, unless it is fed, as by `load`.
        if name != f"{variable}/Assign" or set(map(node_of, index.inputs[name])) & fed_ops
    }


class Upkeep:
    """The updates of one graph, over all its runs."""

    def __init__(self) -> None:
        self._steps = 0
        """The runs that have used a gradient."""
        self._before: Counter[str] = Counter()
        self._since: set[str] = set()
        self._first_apart: dict[str, int] = {}
        self._apart: set[str] = set()

    def add_run(self, updated: dict[str, bool], uses_gradient: bool, is_checked: bool) -> None:
        """Only the main thread's runs from the first checked one to the last are sure to recur."""
        self._steps += uses_gradient
        if not self._steps:
            self._before.update(list(updated))
            return
        self._since.update(updated)
        if threading.current_thread() is threading.main_thread():
            for name in (name for name, is_apart in updated.items() if is_apart):
                self._first_apart.setdefault(name, self._steps)
            if is_checked:
                self._apart.update(self._first_apart)

    def summary(self, index: GraphIndex, calls: list[GraphCall]) -> dict[str, Any]:
        variables = (node for node in index.nodes.values() if node.op in VARIABLES)
        return {
            "calls": [call.call.id for call in calls if call.uses],
            "shapes": {v.name: str([d.size for d in v.attr["shape"].shape.dim]) for v in variables},
            "updated": sorted({*self._before, *self._since}),
            "apart": sorted(self._apart),
            "steps": self._steps,
            "before": dict(self._before),
            "since": sorted(self._since),
            "later": {n: step for n, step in self._first_apart.items() if n not in self._apart},
        }
