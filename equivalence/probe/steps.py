"""Evaluates some calls from one state, and then what the program computes from their results."""

from __future__ import annotations

from collections import defaultdict
from typing import TYPE_CHECKING, Any, Iterable, cast

import numpy as np

from .devices import describe_placement
from .graphs import GraphCall, GraphIndex, node_of
from .journal import Journal
from .recording import Effects
from .shadow import Plan, Shadow
from .state import jiggle
from .tensors import all_parts, is_numeric, parts, regroup
from .values import Sparse, agree, magnitude, measured_noise, slack_for

if TYPE_CHECKING:
    from .values import Array, Value

    Results = dict[GraphCall, list[list[Value]]]

MAX_ITERATIONS = 256


class Job:
    """Calls to evaluate together, and the fetches and updates of a run that depend on them."""

    def __init__(
        self,
        index: GraphIndex,
        calls: list[GraphCall],
        fed: frozenset[str],
        run_roots: Iterable[str] = (),
        followed: Iterable[GraphCall] = (),
    ) -> None:
        self.index, self.calls, self.fed = index, calls, fed
        self.roots = [root for call in calls for root in index.roots(call)]
        run_roots = list(run_roots)
        within = self.within = index.trace(run_roots, fed)[0]
        users: dict[str, list[GraphCall]] = defaultdict(list)
        for call in followed:
            for name in index.downstream(index.value_nodes(call), within):
                users[name].append(call)
        writers = index.writers(within)
        self.updates = [f"^{name}" for name in writers if users[name]]
        self.updated: dict[str, list[GraphCall]] = defaultdict(list)
        for name in map(node_of, self.updates):
            for variable in sorted(writers[name]):
                self.updated[variable] += users[name]
        # What a fetch sees of an update in the same run is a race, so only the update is checked.
        racing = index.downstream(filter(index.is_update, within), within)
        numeric = {r: users[node_of(r)] for r in run_roots if self._is_numeric(r)}
        self.fetches = {r: used for r, used in numeric.items() if used and node_of(r) not in racing}
        self.unfollowed = {
            call for root, used in numeric.items() if root not in self.fetches for call in used
        }
        for root in (*self.fetches, *self.updates):
            for call in users[node_of(root)]:
                call.consequences[root] = None
        self.forward = self._find_forward(run_roots)
        self.plan = Plan(index, [*self.roots, *self.forward, *self.fetches, *self.updates], fed)
        self._shadow: Shadow | None = None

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


class Evaluator:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._heard: dict[int, list[list[Value]]] = defaultdict(list)
        self._script: dict[int, list[list[Value]]] = {}
        self._described: set[GraphCall] = set()
        self._forward: dict[str, Array] = {}

    def hear(self, call_id: int, results: list[Value]) -> list[Value] | None:
        """Called by a tap in a shadow. Returns the values to go on with."""
        heard, script = self._heard[call_id], self._script.get(call_id, [])
        if len(heard) >= MAX_ITERATIONS:
            return None
        heard.append(results)
        return script[len(heard) - 1] if len(heard) <= len(script) else None

    def evaluate(
        self, job: Job, shadow: Shadow, state: dict[str, Array], numbers: dict[GraphCall, int]
    ) -> Results:
        """Record each call's results. Adds the random draws that were made to the state."""
        journal = self._journal
        self._script = {call.call.id: self._recorded(call, numbers[call]) for call in job.calls}
        placed: list[Any] | None = None if self._described.issuperset(job.calls) else []
        results, values = self._run(job, shadow, state, placed)
        state.update((name, np.asarray(values[name])) for name in job.plan.draws)
        self._forward = {name: np.asarray(values[name]) for name in job.forward}
        shaken = None
        for call in job.calls:
            script = self._script[call.call.id]
            for iteration, found in enumerate(results[call]):
                original = script[iteration] if iteration < len(script) else found
                noise = [0.0] * len(found)
                if len(original) != len(found):
                    original = found
                elif original is not found and not agree(original, found):
                    # Before that counts as a mismatch, see how far rounding alone moves it.
                    if shaken is None:
                        shaken, _ = self._run(job, shadow, {n: jiggle(v) for n, v in state.items()})
                    if iteration < len(shaken[call]):
                        noise = measured_noise(found, shaken[call][iteration])
                slack = slack_for(original, noise)
                journal.add_evaluation(call.call, (numbers[call], iteration), found, slack, noise)
            call.evaluated = call.evaluated or bool(results[call])
            if placed and call not in self._described:
                self._describe(job, call, placed)
        return results

    def _recorded(self, call: GraphCall, number: int) -> list[list[Value]]:
        script: list[list[Value]] = []
        while True:
            found = self._journal.recorded(call.call, number, len(script))
            if found is None:
                return script
            script.append(found)

    def _run(
        self, job: Job, shadow: Shadow, state: dict[str, Array], placed: list[Any] | None = None
    ) -> tuple[Results, dict[str, Array]]:
        self._heard.clear()
        values = shadow.run([*job.roots, *job.forward, *job.plan.draws], state, placed)
        results = {
            call: [fetched(call.results, values)] if call.results else self._heard[call.call.id]
            for call in job.calls
        }
        return results, values

    def _describe(self, job: Job, call: GraphCall, placed: list[Any]) -> None:
        self._described.add(call)
        backward = job.index.backward_ops(call, job.fed) or set(job.index.value_nodes(call))
        device = describe_placement(node for node in placed if node.name in backward)
        self._journal.note(call.call, "device", device)

    def as_feeds(self, job: Job, results: Results, only_if_alike: bool) -> dict[str, Array]:
        """The latest values by tensor. Results are the original's where those fit."""
        feeds = dict(self._forward)
        for call in (call for call in job.calls if call.results):
            script, [own] = self._script[call.call.id], results[call]
            fits = len(script) == 1 and len(script[0]) == len(own)
            wanted = script[0] if fits and (not only_if_alike or agree(script[0], own)) else own
            feeds.update(_feeds(call.results, own, wanted))
        return feeds

    def effects(
        self,
        job: Job,
        shadow: Shadow,
        state: dict[str, Array],
        results: Results,
        step: int,
        old_names: dict[str, str],
    ) -> Effects:
        """Both versions start from the original's results, so rounding in them plays no part."""
        state = {**state, **self.as_feeds(job, results, only_if_alike=False)}
        for call in job.unfollowed:
            self._journal.note(call.call, "effects problem", "a fetch races with an update")

        def entry(name: str, value: Any, users: list[GraphCall], slack: float = 0.0) -> Any:
            calls = [user.call.id for user in users]
            return self._journal.effect(name, np.asarray(value), calls, slack)

        fetches, updates = [], []
        if job.fetches:
            self._heard.clear()
            values = shadow.run(list(job.fetches), state)
            fetches = [entry(name, values[name], users) for name, users in job.fetches.items()]
        if job.updates:
            self._heard.clear()
            shadow.run(job.updates, state)
            users = job.updated
            for name, after in shadow.read(users).items():
                if after.dtype.kind in "fc" and after.shape == state[name].shape:
                    # The change is what matters, but it is rounded to the variable's precision.
                    slack = 4 * float(np.finfo(after.dtype).eps) * magnitude(np.asarray(after))
                    change = after - state[name]
                    updates.append(entry(old_names.get(name, name), change, users[name], slack))
        return Effects(str(step), fetches, updates)


def fetched(gradients: list[Any], values: dict[str, Array]) -> list[Value]:
    sizes = [len(parts(gradient)) for gradient in gradients]
    return regroup(sizes, [values[tensor.name] for tensor in all_parts(gradients)])


def _feeds(gradients: list[Any], own: list[Value], wanted: list[Value]) -> dict[str, Array]:
    feeds = {}
    for gradient, mine, theirs in zip(gradients, own, wanted):
        if isinstance(mine, Sparse):
            if isinstance(theirs, Sparse) and _fits(theirs.values, mine.values):
                mine = theirs
            feeds.update({gradient.values.name: mine.values, gradient.indices.name: mine.indices})
        elif mine is not None:
            fits = isinstance(theirs, np.ndarray) and _fits(theirs, mine)
            feeds[gradient.name] = cast("Array", theirs) if fits else mine
    return feeds


def _fits(value: Array, place: Array) -> bool:
    return bool(value.shape == place.shape and value.dtype == place.dtype)
