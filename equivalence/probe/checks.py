"""Records or replays one step of a graph: gathers its state, and evaluates it in a shadow."""

from __future__ import annotations

import itertools
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np

from . import beginnings
from .census import Census
from .graphs import GraphCall, GraphIndex, node_of
from .jobs import Job
from .journal import Journal
from .messages import describe
from .recording import Effects, Step
from .rosters import FED, FED_IN_ORDER, Roster, is_learning_phase
from .seeding import seed_history
from .state import make_up, read_variables
from .steps import Evaluator
from .twin import Twins
from .upkeep import Upkeep
from .values import is_same

if TYPE_CHECKING:
    from .steps import Results
    from .values import Array


@dataclass(frozen=True)
class KindOfRun:
    """What follows from a set of fetches and feeds."""

    used: list[GraphCall]
    handed: list[GraphCall]
    trains: bool
    updated: dict[str, bool] = field(default_factory=dict)
    flags: list[str] = field(default_factory=list)
    """Reads of the variables that may switch a part of the gradients on or off."""


@dataclass
class Watched:
    """What is known about one graph."""

    graph: Any
    calls: list[GraphCall] = field(default_factory=list)
    latest: dict[str, Array] = field(default_factory=dict)
    session: Any = None
    config: Any = None
    kinds: dict[Any, KindOfRun] = field(default_factory=dict)
    jobs: dict[Any, Job] = field(default_factory=dict)
    rosters: dict[frozenset[str], Roster] = field(default_factory=dict)
    upkeep: Upkeep = field(default_factory=Upkeep)
    _index: GraphIndex | None = None

    def index(self) -> GraphIndex:
        if self._index is None or self._index.state != (self.graph.version, len(self.calls)):
            self._index = GraphIndex(self.graph, self.calls)
            self.kinds, self.jobs, self.rosters = {}, {}, {}
        return self._index


@dataclass
class Check:
    """One step, between gathering its state and evaluating it."""

    watched: Watched
    job: Job
    numbers: dict[GraphCall, int]
    step: Step | None
    in_a_run: bool
    fed: list[str] = field(default_factory=list)
    """In the order in which the program gave them."""
    is_untrained: bool = False
    state: dict[str, Array] = field(default_factory=dict)
    old_names: dict[str, str] = field(default_factory=dict)
    batches: list[str] = field(default_factory=list)
    """Outputs of the input pipeline, which the program's own run must fetch for us."""
    results: Results | None = None
    stray: list[Any] = field(default_factory=list)


class Checker:
    def __init__(self, journal: Journal, census: Census) -> None:
        self._journal, self._census = journal, census
        self.evaluator = Evaluator(journal)
        self.twins = Twins(journal)
        self.makers: WeakKeyDictionary[Any, dict[str, str]] = WeakKeyDictionary()
        """For each graph, the assignment that made each of its ops."""
        self.replayed: set[int] = set()
        self._step_ids = itertools.count()

    def gather(self, check: Check) -> Check:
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
        alignment = self.roster(check.watched, job.fed).align(job.plan, step, job.within, check.fed)
        check.old_names = alignment.old_names
        state = {n: journal.reference.load(step.state[old]) for n, old in check.old_names.items()}
        other = [name for name in own if name in state and not is_same(state[name], own[name])]
        if other and all(any(is_same(state[b], own[a]) for b in other) for a in other):
            # The same values go to other inputs, which replay must not put right.
            state.update((name, own[name]) for name in other)
        elif other and check.in_a_run and min(check.numbers.values()) == 1:
            for call in job.calls:
                journal.note(call.call, "other feed", other[0])
        if check.is_untrained and step.seeds is not None:
            variables = [name for name in job.plan.variables if name in state]
            session, latest = check.watched.session, check.watched.latest
            held = read_variables(job.index, session, variables, latest)
            labels = self.roster(check.watched, job.fed).labels
            arguments = check.old_names, held, state
            check.stray = beginnings.stray_variable(job.index, labels, step, *arguments)
        # Under a learning phase, dropout draws inside a branch, where nothing can be recorded.
        has_phase = any(map(is_learning_phase, step.rosters[FED]))
        is_undrawn = has_phase and step.is_random and not set(job.plan.draws) <= set(state)
        for call in job.calls if is_undrawn else ():
            journal.note(call.call, "unreplayed", "its random draws")
        for call in job.calls if alignment.reordered else ():
            journal.note(call.call, "reordered", alignment.reordered)
        check.state.update(state)

    def add_own_state(self, check: Check, own: dict[str, Array]) -> None:
        """Fill in what was not replayed. `own` holds at least the program's own batches."""
        if check.step is not None and not check.stray:
            batches = {name: np.asarray(own[name]) for name in check.batches}
            check.stray = beginnings.stray_batch(check.job.index, check.step, batches, check.state)
        check.state = {**own, **check.state}

    def roster(self, watched: Watched, fed: frozenset[str]) -> Roster:
        index = watched.index()
        if fed not in watched.rosters:
            watched.rosters[fed] = Roster(index, fed, self.makers.get(watched.graph, {}))
        return watched.rosters[fed]

    def perform(self, check: Check) -> None:
        """If a joint evaluation fails, take the calls one by one to find the one at fault."""
        job = check.job
        if check.step is not None:
            self.replayed.add(check.step.id)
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
                    self._evaluate(
                        Check(check.watched, alone, numbers, check.step, False, state=state)
                    )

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
            effects = []
            if check.in_a_run:
                effects = self.evaluator.effects(
                    job, shadow, state, results, step_id, check.old_names
                )
        finally:
            if not check.in_a_run or min(check.numbers.values()) >= journal.settings.steps:
                shadow.close()
        if check.step is None:
            journal.writer.write(self._step(check, step_id, state, shadow.hidden_draws > 0))
        else:
            self.twins.consider(job, state, results, check.numbers)
        for found in effects:
            journal.writer.write(found)
        check.results = results

    def _step(self, check: Check, number: int, state: dict[str, Array], hides_draws: bool) -> Step:
        job, plan, is_fresh = check.job, check.job.plan, check.is_untrained
        roster, keys = self.roster(check.watched, job.fed), self._census.in_graphs
        identities = keys.get(check.watched.graph, {})
        # Keras keeps dropout in a branch that the learning phase chooses.
        flags = (state[name] for name in plan.inputs if state[name].dtype == bool)
        reads_batches = any(
            job.index.nodes[node_of(n)].op != "Placeholder" for n in set(plan.inputs) - job.fed
        )
        return Step(
            number,
            [[call.call.id, use] for call, use in check.numbers.items()],
            {**roster.kinds, FED_IN_ORDER: check.fed},
            roster.labels,
            {name: self._journal.writer.store(value) for name, value in state.items()},
            {name: identities[name] for name in plan.variables if name in identities},
            bool(plan.draws or reads_batches or (hides_draws and any(f.all() for f in flags))),
            beginnings.seeds(job.index, roster.labels) if is_fresh else None,
            beginnings.recipes(job.index, plan.variables if is_fresh else ()),
            seed_history(check.watched.graph),
        )
