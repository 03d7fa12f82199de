"""Works out which parts of a run bear on some calls, and which depend on them."""

from __future__ import annotations

from collections import defaultdict
from typing import Any, Iterable

from .graphs import READS, GraphCall, GraphIndex, node_of
from .shadow import Plan, Shadow
from .tensors import is_numeric

# These leave most values as they are, so the checked steps may not show that they are gone.
_CLIPS = ("Minimum", "Maximum", "ClipByValue", "Select", "SelectV2")


class Job:
    """Calls to evaluate together, and the fetches and updates of a run that depend on them."""

    def __init__(
        self,
        index: GraphIndex,
        calls: list[GraphCall],
        fed: frozenset[str],
        run_roots: Iterable[str] = (),
        followed: Iterable[GraphCall] = (),
        trained: Iterable[GraphCall] = (),
    ) -> None:
        """Of the `trained` calls, which are optimizers', only the updates are followed."""
        self.index, self.calls, self.fed = index, calls, fed
        self.roots = [root for call in calls for root in index.roots(call)]
        run_roots = list(run_roots)
        within = self.within = index.trace(run_roots, fed)[0]
        self.followed, self.trained = list(followed), list(trained)
        users, trainers = self._users_of(self.followed), self._users_of(self.trained)
        self.clipped = {
            call
            for name, calls in users.items()
            if any(node.op in _CLIPS for node in index.with_bodies(index.nodes[name]))
            for call in calls
            if name not in index.value_nodes(call)
        }
        writers = index.writers(within)
        self.written = sorted(index.written(within).union(*writers.values()))
        self.updates = [f"^{name}" for name in writers if users[name] or trainers[name]]
        self.updated: dict[str, list[GraphCall]] = defaultdict(list)
        for name in map(node_of, self.updates):
            for variable in sorted(writers[name]):
                self.updated[variable] += users[name] or trainers[name]
        # What a fetch sees of an update in the same run may be a race.
        racing = index.downstream(filter(index.is_update, within), within)
        numeric = {r: users[node_of(r)] for r in run_roots if self._is_numeric(r)}
        self.fetches = {r: used for r, used in numeric.items() if used and node_of(r) not in racing}
        self.racy = {r: used for r, used in numeric.items() if used and node_of(r) in racing}
        for root in (*self.fetches, *self.updates):
            for call in users[node_of(root)]:
                call.consequences[root] = None
        self.others = self._find_others([r for r in numeric if node_of(r) not in racing])
        self.forward = sorted({*self._find_forward(run_roots), *self.others})
        wanted = [*self.roots, *self.forward, *self.fetches, *self.racy, *self.updates]
        self.plan = Plan(index, wanted, fed)
        self._shadow: Shadow | None = None

    def _users_of(self, calls: list[GraphCall]) -> dict[str, list[GraphCall]]:
        """For each op of the run, the calls from whose results it is computed."""
        users: dict[str, list[GraphCall]] = defaultdict(list)
        for call in calls:
            for name in self.index.downstream(self.index.value_nodes(call), self.within):
                users[name].append(call)
        return users

    def _find_others(self, fetches: list[str]) -> list[str]:
        """Those that depend on no gradient, and on no batch or draw that the calls do not."""
        index, others = self.index, []
        shared = index.needed(self.roots, self.fed) | self.fed
        for name in fetches if self.followed else ():
            dtype, node = index.graph.get_tensor_by_name(name).dtype, node_of(name)
            if not dtype.is_floating or dtype != dtype.base_dtype or name in self.fed:
                continue
            extra = set(map(node_of, index.needed([name], self.fed) - shared))
            is_pure = not any(
                index.is_data_source(n) or (index.is_stateful(n) and index.nodes[n].op not in READS)
                for n in extra
            )
            is_computed = index.nodes[node].op not in READS and not index.is_data_source(node)
            if is_pure and is_computed and not index.trace([name], self.fed)[1]:
                others.append(name)
        return others

    def _find_forward(self, run_roots: list[str]) -> list[str]:
        """The targets that the run needs and that no call feeds. They are computed only once."""
        index = self.index
        needed = index.needed(run_roots, self.fed) - self.fed
        starts = [name for call in self.calls for name in index.value_nodes(call)]
        derived = index.downstream(starts, self.within)
        return sorted(
            {
                target.name
                for call in self.calls
                for target in call.arguments
                if target.name in needed
                and target.op.name not in derived
                and target.dtype == target.dtype.base_dtype
                and self._is_numeric(target.name)
                and index.is_top_level(target.op.name)
            }
        )

    def _is_numeric(self, root: str) -> bool:
        return not root.startswith("^") and is_numeric(self.index.graph.get_tensor_by_name(root))

    def shadow(self, config: Any) -> Shadow:
        if self._shadow is None:
            self._shadow = Shadow(self.plan, config)
        return self._shadow
