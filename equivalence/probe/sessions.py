"""Watches the runs of a Session, and records or replays the steps that use a gradient."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Callable
from weakref import WeakKeyDictionary

import numpy as np

from .graphs import GraphCall, GraphIndex, node_of
from .journal import Journal, describe
from .recording import Effects, Step
from .rosters import FED, Roster
from .shortcut import own_state, skippable_draws
from .state import make_up, read_variables
from .steps import Evaluator, Job
from .structure import Structures
from .twin import Twins
from .values import is_same

if TYPE_CHECKING:
    from .steps import Results
    from .values import Array

# Besides its first steps, a call is checked in this many other kinds of run that use it.
_MAX_KINDS_OF_RUN = 8
# A call in a branch is checked in up to this many runs, until one of them takes that branch.
_MAX_RUNS_UNTIL_TAKEN = 32


@dataclass
class _Watched:
    """What is known about one graph."""

    graph: Any
    calls: list[GraphCall] = field(default_factory=list)
    latest: dict[str, Array] = field(default_factory=dict)
    session: Any = None
    config: Any = None
    used: dict[Any, list[GraphCall]] = field(default_factory=dict)
    jobs: dict[Any, Job] = field(default_factory=dict)
    rosters: dict[frozenset[str], Roster] = field(default_factory=dict)
    _index: GraphIndex | None = None

    def index(self) -> GraphIndex:
        if self._index is None or self._index.state != (self.graph.version, len(self.calls)):
            self._index = GraphIndex(self.graph, self.calls)
            self.used, self.jobs, self.rosters = {}, {}, {}
        return self._index


@dataclass
class Check:
    """One step, between gathering its state and evaluating it."""

    watched: _Watched
    job: Job
    numbers: dict[GraphCall, int]
    step: Step | None
    in_a_run: bool
    state: dict[str, Array] = field(default_factory=dict)
    old_names: dict[str, str] = field(default_factory=dict)
    batches: list[str] = field(default_factory=list)
    """Outputs of the input pipeline, which the program's own run must fetch for us."""
    results: Results | None = None


class SessionCalls:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self.evaluator = Evaluator(journal)
        self.makers: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
        """For each graph, the assignment that made each of its ops."""
        self._twins = Twins(journal)
        self._graphs: dict[Any, _Watched] = {}
        self._step_ids = itertools.count()
        self._replayed: set[int] = set()

    def add(self, call: GraphCall) -> None:
        self._graphs.setdefault(call.graph, _Watched(call.graph)).calls.append(call)

    def watches(self, graph: Any) -> bool:
        return graph in self._graphs

    def run(
        self,
        session: Any,
        roots: list[str],
        feeds: dict[str, Array],
        execute: Callable[[list[str], dict[str, Array]], dict[str, Array]],
    ) -> None:
        """Check around one run.

        `execute` does the run. It takes more tensors to fetch, and values that it need not compute.
        """
        journal, watched = self._journal, self._graphs[session.graph]
        used: list[GraphCall] = []
        checks: list[Check] = []
        known: dict[str, Array] = {}
        with journal.lock, journal.shielding(call.call for call in watched.calls):
            watched.session, watched.config = session, session._config
            watched.latest.update(feeds)
            index, signature = watched.index(), (tuple(roots), frozenset(feeds))
            if signature not in watched.used:
                watched.used[signature] = index.trace(*signature)[1]
            used = watched.used[signature]
            with journal.shielding(call.call for call in used):
                checks = self._plan_run(watched, signature, used)
                if len(checks) == 1 and self._perform_ahead(checks[0], feeds, known):
                    checks = []
        batches = execute([name for check in checks for name in check.batches], known)
        with journal.lock:
            watched.latest.update(batches)
            for call in used:
                call.uses += 1
                journal.note(call.call, "used")
            for check in checks:
                check.state.update((name, batches[name]) for name in check.batches)
                self._perform(check)

    def _plan_run(self, watched: _Watched, signature: Any, used: list[GraphCall]) -> list[Check]:
        journal = self._journal
        due: list[tuple[dict[GraphCall, int], Step | None]] = []
        if journal.replaying and used:
            partners = self._by_partner(watched)
            current = {(old, new.uses + 1) for old, new in partners.items() if new in used}
            for step in self._waiting_steps():
                if current.intersection(map(tuple, step.uses)):
                    due.append(({partners[i]: n for i, n in step.uses if i in partners}, step))
        elif any(self._is_due(call, signature) for call in used):
            due.append(({call: call.uses + 1 for call in used}, None))
        checks = []
        for numbers, replayed in due:
            key = (signature, tuple(numbers))
            if key not in watched.jobs:
                followed = [c for c in numbers if (journal.partner(c.call) or c.call).direct]
                job = Job(watched.index(), list(numbers), signature[1], signature[0], followed)
                watched.jobs[key] = job
            check = self._gather(Check(watched, watched.jobs[key], numbers, replayed, True))
            consumed = set(map(node_of, watched.index().needed(*signature)))
            check.batches = [
                name
                for name in check.job.plan.inputs
                if name not in check.state
                and node_of(name) in consumed
                and watched.index().nodes[node_of(name)].op != "Placeholder"
            ]
            checks.append(check)
            for call in numbers:
                call.signatures.add(signature)
        return checks

    def _perform_ahead(
        self, check: Check, feeds: dict[str, Array], known: dict[str, Array]
    ) -> bool:
        """Where it is safe, check before the run, and add what the run can reuse to `known`."""
        job = check.job
        draws = skippable_draws(job)
        own = None if draws is None else own_state(job, check.watched.session, draws, feeds)
        if draws is None or own is None:
            return False
        known.update((name, own[name]) for name in draws)
        check.state = {**own, **check.state}
        self._perform(check)
        if check.results and all(is_same(check.state[name], own[name]) for name in own):
            results = self.evaluator.as_feeds(job, check.results, only_if_alike=True)
            known.update((name, value) for name, value in results.items() if name not in feeds)
        return True

    def _is_due(self, call: GraphCall, signature: Any) -> bool:
        novel = signature not in call.signatures and len(call.signatures) < _MAX_KINDS_OF_RUN
        untaken = not call.results and not call.evaluated and call.uses < _MAX_RUNS_UNTIL_TAKEN
        return novel or untaken or call.uses < self._journal.settings.steps

    def _by_partner(self, watched: _Watched) -> dict[int, GraphCall]:
        partners = ((self._journal.partner(call.call), call) for call in watched.calls)
        return {old.id: new for old, new in partners if old is not None}

    def _waiting_steps(self) -> list[Step]:
        return [step for step in self._journal.reference.steps if step.id not in self._replayed]

    def _gather(self, check: Check) -> Check:
        """Take the original's state where it has one, and this program's for the rest."""
        watched, job = check.watched, check.job
        fed = [name for name in job.plan.inputs if name in job.fed and name in watched.latest]
        check.state.update((name, np.array(watched.latest[name])) for name in fed)
        if check.step is not None:
            self._replay(check, check.step)
        missing = [name for name in job.plan.variables if name not in check.state]
        check.state.update(read_variables(job.index, watched.session, missing, watched.latest))
        return check

    def _replay(self, check: Check, step: Step) -> None:
        journal, job, own = self._journal, check.job, dict(check.state)
        alignment = self._roster(check.watched, job.fed).align(job.plan, step, job.within)
        check.old_names = alignment.old_names
        state = {n: journal.reference.load(step.state[old]) for n, old in check.old_names.items()}
        other = [name for name in own if name in state and not is_same(state[name], own[name])]
        if other and all(any(is_same(state[b], own[a]) for b in other) for a in other):
            # The same values go to other inputs, which replay must not put right.
            state.update((name, own[name]) for name in other)
        elif other and check.in_a_run and min(check.numbers.values()) == 1:
            for call in job.calls:
                journal.note(call.call, "other feed", other[0])
        for call in job.calls if alignment.reordered else ():
            journal.note(call.call, "reordered", alignment.reordered)
        check.state.update(state)

    def _roster(self, watched: _Watched, fed: frozenset[str]) -> Roster:
        index = watched.index()
        if fed not in watched.rosters:
            watched.rosters[fed] = Roster(index, fed, self.makers.get(watched.graph, {}))
        return watched.rosters[fed]

    def _perform(self, check: Check) -> None:
        """If a joint evaluation fails, take the calls one by one to find the one at fault."""
        job = check.job
        if check.step is not None:
            self._replayed.add(check.step.id)
        try:
            self._evaluate(check)
        except Exception as error:
            if check.step is not None and check.in_a_run:
                self._journal.writer.write(Effects(str(check.step.id), [], []))
            for call in job.calls:
                self._journal.note(call.call, "effects problem", describe(error))
                with self._journal.shielding([call.call]):
                    alone = Job(job.index, [call], job.fed)
                    names = {*alone.plan.variables, *alone.plan.inputs, *alone.plan.draws}
                    state = {name: check.state[name] for name in names & set(check.state)}
                    numbers = {call: check.numbers[call]}
                    self._evaluate(Check(check.watched, alone, numbers, check.step, False, state))

    def _evaluate(self, check: Check) -> None:
        journal, job, watched = self._journal, check.job, check.watched
        state = dict(check.state)
        for name in job.plan.inputs:
            if name in watched.latest:
                state.setdefault(name, watched.latest[name])
            elif name not in state:
                known = [state[other] for other in job.plan.inputs if other in state]
                state[name] = make_up(watched.graph.get_tensor_by_name(name), known)
                for call in job.calls:
                    journal.note(call.call, "made up")
        shadow = job.shadow(watched.config)
        try:
            results = self.evaluator.evaluate(job, shadow, state, check.numbers)
            step_id = next(self._step_ids) if check.step is None else check.step.id
            effects = None
            if check.in_a_run:
                effects = self.evaluator.effects(
                    job, shadow, state, results, step_id, check.old_names
                )
        finally:
            if not check.in_a_run or min(check.numbers.values()) >= journal.settings.steps:
                shadow.close()
        if check.step is None:
            uses = [[call.call.id, number] for call, number in check.numbers.items()]
            stored = {name: journal.writer.store(value) for name, value in state.items()}
            roster = self._roster(watched, job.fed)
            journal.writer.write(Step(step_id, uses, roster.kinds, roster.labels, stored))
        else:
            self._twins.consider(job, state, results, check.numbers)
        if effects is not None:
            journal.writer.write(effects)
        check.results = results

    def close(self, session: Any) -> None:
        """The last chance to evaluate, on this session's weights, what was never fetched."""
        watched = self._graphs[session.graph]
        with self._journal.lock:
            if watched.session in (session, None):
                watched.session = session
                if not self._journal.replaying:
                    self._evaluate_unfetched(watched)
                watched.session = None

    def finish(self) -> None:
        journal = self._journal
        for watched in self._graphs.values():
            with journal.shielding(call.call for call in watched.calls):
                if journal.replaying:
                    self._replay_remaining(watched)
                else:
                    self._evaluate_unfetched(watched)
                    self._note_dependencies(watched)
                self._note_structures(watched)
        self._graphs.clear()
        self._twins.evaluate()

    def _evaluate_unfetched(self, watched: _Watched) -> None:
        calls = [call for call in watched.calls if not call.evaluated]
        with self._journal.shielding(call.call for call in calls):
            calls = [call for call in calls if watched.index().roots(call)]
            if calls:
                job = Job(watched.index(), calls, frozenset())
                check = Check(watched, job, dict.fromkeys(calls, 0), None, False)
                self._perform(self._gather(check))

    def _replay_remaining(self, watched: _Watched) -> None:
        partners = self._by_partner(watched)
        for step in self._waiting_steps():
            numbers = {partners[old]: number for old, number in step.uses if old in partners}
            if numbers:
                index = watched.index()
                fed = frozenset(n for n in step.rosters[FED] if node_of(n) in index.nodes)
                with self._journal.shielding(call.call for call in numbers):
                    job = Job(index, list(numbers), fed)
                    self._perform(self._gather(Check(watched, job, numbers, step, False)))
                # A port may have spread the step's calls over several graphs.
                self._replayed.discard(step.id)

    def _note_structures(self, watched: _Watched) -> None:
        labels = self._roster(watched, frozenset()).labels
        structures = Structures(watched.index(), watched.calls, labels)
        for call in watched.calls:
            if call.results and (not self._journal.replaying or self._twins.suspects(call)):
                self._journal.note(call.call, "structure", structures.of(call))

    def _note_dependencies(self, watched: _Watched) -> None:
        index = watched.index()
        for call in watched.calls:
            if not index.roots(call):
                self._journal.note(call.call, "discarded")
            elif call.results:
                nodes, upstream = index.trace(index.behind(call), frozenset())
                self._journal.note(call.call, "upstream", [other.call.id for other in upstream])
                attributes = (index.nodes[name].attr for name in nodes)
                mapped = (a["_gradient_op_type"].s for a in attributes if "_gradient_op_type" in a)
                if any(not name.startswith(b"CustomGradient") for name in mapped):
                    self._journal.note(call.call, "override")
