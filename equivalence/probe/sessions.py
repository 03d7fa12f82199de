"""Watches the runs of a Session, and records or replays the steps that use a gradient."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Callable

from . import beginnings
from .census import Census
from .checks import Check, Checker, KindOfRun, Watched
from .coverage import Coverage
from .exchanges import RunReport, current_test
from .flags import flag_reads, mode_of_run
from .graphs import GraphCall, node_of, override_of
from .jobs import Job
from .journal import Journal
from .recording import Call, Step
from .rosters import FED
from .shortcut import find_shortcut
from .structure import Structures
from .upkeep import updated_by
from .values import is_same

if TYPE_CHECKING:
    from .values import Array

# Besides its first steps, a call is checked in this many other kinds of run that use it.
_MAX_KINDS_OF_RUN = 8
_MAX_MODES = 4
# A call in a branch is checked in up to this many runs, until one of them takes that branch.
_MAX_RUNS_UNTIL_TAKEN = 32


class SessionCalls:
    def __init__(self, journal: Journal, census: Census, coverage: Coverage) -> None:
        self._journal, self._coverage = journal, coverage
        self.checker = Checker(journal, census)
        self._graphs: dict[Any, Watched] = {}
        self._trained_in: str | None = None
        """The test in which any graph was last trained. A checkpoint may carry that to another."""

    def add(self, call: GraphCall) -> None:
        self._graphs.setdefault(call.graph, Watched(call.graph)).calls.append(call)

    def watches(self, graph: Any) -> bool:
        return graph in self._graphs

    def run(
        self,
        session: Any,
        roots: list[str],
        feeds: dict[str, Array],
        execute: Callable[[list[str], dict[str, Array]], dict[str, Array]],
    ) -> RunReport:
        """Check around one run.

        `execute` does the run. It takes more tensors to fetch, and values that it need not compute.
        """
        journal, watched = self._journal, self._graphs[session.graph]
        kind = KindOfRun([], [], False)
        checks: list[Check] = []
        shortcut = None
        with journal.lock:
            with journal.shielding(call.call for call in watched.calls):
                watched.session, watched.config = session, session._config
                watched.latest.update(feeds)
                kind = self._kind_of_run(watched, roots, frozenset(feeds))
            with journal.shielding(call.call for call in kind.used):
                checks = self._plan_run(watched, roots, feeds, kind)
                if len(checks) == 1:
                    shortcut = find_shortcut(checks[0].job, roots, session, feeds)
            # Counted before the run, so that runs in two threads get two numbers.
            ids = {call.call.id for call in kind.used}
            builds = [call for call in watched.calls if call.call.id in ids]
            for call in builds:
                call.uses += 1
            uses = [[journal.original_id(call.call), call.uses] for call in kind.used]
            if kind.trains:
                self._trained_in = current_test()
        pending, known = checks, {}
        try:
            if shortcut is not None:
                # Not under the lock: the threads that fill a queue need it.
                pending, known = [], shortcut.draw(session, feeds)
                with journal.lock, journal.shielding(call.call for call in kind.used):
                    known.update(self._perform_ahead(checks[0], shortcut.state, known, feeds))
            batches = execute([name for check in pending for name in check.batches], known)
        except Exception:
            for call in builds:
                call.uses -= 1
            raise
        with journal.lock:
            watched.latest.update(batches)
            for call in kind.used:
                journal.note(call.call, "used")
            watched.upkeep.add_run(kind.updated, bool(kind.used), is_checked=bool(checks))
            for check in pending:
                self.checker.add_own_state(check, {name: batches[name] for name in check.batches})
                self.checker.perform(check)
            return RunReport(
                [call.call for call in kind.used],
                uses,
                [journal.original_id(call.call) for call in kind.handed],
                checked=bool(checks),
                stray=next((check.stray for check in checks if check.stray), []),
            )

    def _kind_of_run(self, watched: Watched, roots: list[str], fed: frozenset[str]) -> KindOfRun:
        index, signature = watched.index(), (tuple(roots), fed)
        if signature not in watched.kinds:
            ops, used = index.trace(roots, fed)
            handed = index.trace([root for root in roots if root[0] != "^"], fed)[1]
            trains = beginnings.trains(index, ops, bool(used))
            updated = updated_by(index, roots, fed, used)
            flags = [] if self._journal.replaying else flag_reads(index, used, fed, updated)
            watched.kinds[signature] = KindOfRun(used, handed, trains, updated, flags)
        return watched.kinds[signature]

    def _plan_run(
        self, watched: Watched, roots: list[str], feeds: dict[str, Array], kind: KindOfRun
    ) -> list[Check]:
        journal, used = self._journal, kind.used
        signature = tuple(roots), frozenset(feeds)
        mode = mode_of_run(watched.session, feeds, kind.flags)
        due: list[tuple[dict[GraphCall, int], Step | None]] = []
        if journal.replaying and used:
            partners = self._by_partner([*used, *watched.calls])
            current = {(old, new.uses + 1) for old, new in partners.items() if new in used}
            for step in self._waiting_steps():
                if current.intersection(map(tuple, step.uses)):
                    due.append(({partners[i]: n for i, n in step.uses if i in partners}, step))
        elif any(self._is_due(call, signature, mode) for call in used):
            due.append(({call: call.uses + 1 for call in used}, None))
        checks = []
        for numbers, replayed in due:
            key = (signature, tuple(numbers))
            if key not in watched.jobs:
                followed = [c for c in numbers if (journal.partner(c.call) or c.call).direct]
                trained = [c for c in numbers if c not in followed and self._is_trained(c.call)]
                run = signature[1], signature[0]
                job = Job(watched.index(), list(numbers), *run, followed, trained)
                watched.jobs[key] = job
                for call in followed:
                    call.is_clipped = call.is_clipped or call in job.clipped
                    journal.note(call.call, "clipped", call.is_clipped)
            check = Check(watched, watched.jobs[key], numbers, replayed, True, list(feeds))
            check.is_untrained = self._trained_in != current_test()
            self.checker.gather(check)
            consumed = set(map(node_of, watched.index().needed(*signature)))
            check.batches = [
                name
                for name in check.job.plan.inputs
                if name not in signature[1]
                and node_of(name) in consumed
                and watched.index().nodes[node_of(name)].op != "Placeholder"
            ]
            checks.append(check)
            for call in numbers:
                call.modes.setdefault(signature, set()).add(mode)
        return checks

    def _is_trained(self, call: Call) -> bool:
        """Whether the updates that an optimizer makes from this call are compared."""
        journal = self._journal
        if journal.replaying:
            return "trained" in journal.reference.notes[journal.original_id(call)]
        if journal.settings.follows_all_updates:
            journal.note(call, "trained")
        return journal.settings.follows_all_updates

    def _perform_ahead(
        self,
        check: Check,
        state: dict[str, Array],
        drawn: dict[str, Array],
        feeds: dict[str, Array],
    ) -> dict[str, Array]:
        """Check before the run. Returns the values that the run need not compute again."""
        job = check.job
        check.watched.latest.update((n, v) for n, v in drawn.items() if n not in job.plan.draws)
        used = {*job.plan.draws, *job.plan.inputs}
        own = {**state, **{name: value for name, value in drawn.items() if name in used}}
        self.checker.add_own_state(check, own)
        self.checker.perform(check)
        if not check.results or not all(is_same(check.state[name], own[name]) for name in own):
            return {}
        results = self.checker.evaluator.as_feeds(job, check.results, only_if_alike=True)
        return {name: value for name, value in results.items() if name not in feeds}

    def _is_due(self, call: GraphCall, signature: Any, mode: Any) -> bool:
        modes = call.modes.get(signature)
        if modes is None:
            novel = len(call.modes) < _MAX_KINDS_OF_RUN
        else:
            novel = mode not in modes and len(modes) < _MAX_MODES
        untaken = not call.results and not call.evaluated and call.uses < _MAX_RUNS_UNTIL_TAKEN
        return novel or untaken or call.uses < self._journal.settings.steps

    def _by_partner(self, calls: list[GraphCall]) -> dict[int, GraphCall]:
        """Of two builds of one call, the one that is listed first."""
        partners = ((self._journal.partner(call.call), call) for call in reversed(calls))
        return {old.id: new for old, new in partners if old is not None}

    def _waiting_steps(self) -> list[Step]:
        return [
            step for step in self._journal.reference.steps if step.id not in self.checker.replayed
        ]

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
                if journal.settings.follows_all_updates:
                    upkeep = watched.upkeep.summary(watched.index(), watched.calls)
                    journal.note(watched.calls[0].call, "upkeep", upkeep)
                for call in watched.calls:
                    self._coverage.check(call.call, call.request)
        self._graphs.clear()
        self.checker.twins.evaluate()

    def _evaluate_unfetched(self, watched: Watched) -> None:
        calls = [call for call in watched.calls if not call.evaluated]
        with self._journal.shielding(call.call for call in calls):
            calls = [call for call in calls if watched.index().roots(call)]
            if calls:
                job = Job(watched.index(), calls, frozenset())
                check = Check(watched, job, dict.fromkeys(calls, 0), None, False)
                self.checker.perform(self.checker.gather(check))

    def _replay_remaining(self, watched: Watched) -> None:
        partners = self._by_partner(watched.calls)
        for step in self._waiting_steps():
            numbers = {partners[old]: number for old, number in step.uses if old in partners}
            if numbers:
                index = watched.index()
                fed = frozenset(n for n in step.rosters[FED] if node_of(n) in index.nodes)
                with self._journal.shielding(call.call for call in numbers):
                    job = Job(index, list(numbers), fed)
                    self.checker.perform(
                        self.checker.gather(Check(watched, job, numbers, step, False))
                    )
                # A port may have spread the step's calls over several graphs.
                self.checker.replayed.discard(step.id)

    def _note_structures(self, watched: Watched) -> None:
        labels = self.checker.roster(watched, frozenset()).labels
        structures = Structures(watched.index(), watched.calls, labels)
        for call in watched.calls:
            if call.results and (not self._journal.replaying or self.checker.twins.suspects(call)):
                self._journal.note(call.call, "structure", structures.of(call))

    def _note_dependencies(self, watched: Watched) -> None:
        index = watched.index()
        for call in watched.calls:
            if not index.roots(call):
                self._journal.note(call.call, "discarded")
            elif call.results:
                nodes, upstream = index.trace(index.behind(call), frozenset())
                self._journal.note(call.call, "upstream", [other.call.id for other in upstream])
                mapped = filter(None, (override_of(index.nodes[name]) for name in nodes))
                if any(not name.startswith(b"CustomGradient") for name in mapped):
                    self._journal.note(call.call, "override")
