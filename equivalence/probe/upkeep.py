"""Lists the variables that the runs of a graph update, so that an update which is gone shows.

A moving average or a target network needs no gradient, and replay gives the new version the
original's value of it. So no result would differ.
"""

from __future__ import annotations

import threading
from typing import Any

from .graphs import VARIABLES, GraphCall, GraphIndex, node_of, reach


def updated_by(
    index: GraphIndex, roots: list[str], fed: frozenset[str], used: list[GraphCall]
) -> dict[str, bool]:
    """The variables that a run updates, each with whether that is apart from every gradient."""
    ops = set(map(node_of, index.needed(roots, fed) - fed))
    results = (name for call in used for name in index.value_nodes(call))
    derived = reach(results, lambda name: ops.intersection(index.consumers[name]))
    return {
        variable: name not in derived
        for name, variables in index.writers(ops).items()
        for variable in variables
        if name != f"{variable}/Assign"  # its initialiser
    }


class Upkeep:
    """The updates of one graph, over all its runs."""

    def __init__(self) -> None:
        self._updated: set[str] = set()
        self._has_begun = False
        self._pending: set[str] = set()
        self._apart: set[str] = set()

    def add_run(self, updated: dict[str, bool], is_checked: bool) -> None:
        """Only the main thread's runs from the first checked one to the last are sure to recur."""
        self._updated.update(updated)
        self._has_begun = self._has_begun or is_checked
        if self._has_begun and threading.current_thread() is threading.main_thread():
            self._pending.update(name for name, is_apart in updated.items() if is_apart)
            if is_checked:
                self._apart |= self._pending

    def summary(self, index: GraphIndex, calls: list[GraphCall]) -> dict[str, Any]:
        variables = (node for node in index.nodes.values() if node.op in VARIABLES)
        return {
            "calls": [call.call.id for call in calls if call.uses],
            "shapes": {v.name: str([d.size for d in v.attr["shape"].shape.dim]) for v in variables},
            "updated": sorted(self._updated),
            "apart": sorted(self._apart),
        }
