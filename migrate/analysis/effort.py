"""How much work each run gets. It is counted in statements, to be the same on every machine."""

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass

from migrate.analysis import syntax
from migrate.analysis.project import Project
from migrate.analysis.reach import Reach
from migrate.analysis.trace import GradientCall, Run, Trace
from migrate.source.document import last_line

# The most and the least that a run gets, and what it gets on top for each of its lines.
_FOR_PROGRAM = 250_000, 25_000, 8
_FOR_LIBRARY_CALL = 12_000, 1_500, 8
_FOR_LONG_SHOT = 1_000, 500, 1
_FOR_SURVEY = 1_000, 100, 3
_FOR_SKIMMING = 4_000
_RESERVE_FOR_SKIMMING = 30_000
"""All runs share it, for a run that ends unfinished keeps every caller from getting a tape."""


@dataclass(frozen=True)
class Trial:
    """An analysis that is of use only as long as one of the calls in `Reach.thorough` is left."""

    is_lost: Callable[[GradientCall], bool]
    """If so, the call is from then on only surveyed."""
    is_long_shot: bool


class Effort:
    """Keeps track of the calls that further runs can still do something for."""

    def __init__(self, project: Project, reach: Reach, trace: Trace, trial: Trial | None) -> None:
        self.project, self.reach, self.trace, self.trial = project, reach, trace, trial
        self.homes = {call: source for source, call in reach.suspects}
        self.leads_to: dict[object, set[ast.expr | ast.stmt]] = defaultdict(set)
        for call in self.homes:
            for entry in reach.above(call):
                self.leads_to[entry].add(call)
        self.reserve = _RESERVE_FOR_SKIMMING
        self.unprovable: set[ast.AST] = set()
        """Calls that a skimmed run may lead to: no further run can settle them."""
        self.unreachable: set[ast.AST] = set()
        """Calls that an unfinished run may lead to: not even their callers can be listed."""

    @property
    def only_surveys(self) -> bool:
        return self._are_surveyed(self.homes)

    def budget(self, run: Run) -> int | None:
        """None if the run is of no use."""
        if self.trial and not self.reach.thorough:
            return None
        wanted, is_library = self._wanted(run), self.project.is_library(run.entry)
        if is_library and wanted and wanted <= self.unreachable and not self._holds_a_call(run):
            return None
        most, least, for_line = _FOR_LIBRARY_CALL if is_library else _FOR_PROGRAM
        if self.trial and self.trial.is_long_shot and self._is_for_library(run):
            most, least, for_line = _FOR_LONG_SHOT
        if self._is_survey(run):
            is_near = (run.outside_function or run.entry) in self.reach.surveyed
            if not (is_near or self._holds_a_call(run)):
                return None
            most, least, for_line = _FOR_SURVEY
        # Code that was too much for one run usually is for the next.
        return max(most >> 2 * len(self.trace.skimmed), least) + for_line * _length(run)

    def budget_for_skimming(self, run: Run) -> int:
        """What the run gets once its own budget is spent."""
        ends_trial = self.trial and (self.reach.thorough or set()) <= self._wanted(run)
        if ends_trial:
            return 0
        return _FOR_SKIMMING + (0 if self._is_survey(run) else self.reserve)

    def can_prove_nothing(self, run: Run) -> bool:
        wanted = self._wanted(run)
        return bool(wanted) and wanted <= self.unprovable

    def learn_from(self, run: Run, unspent: int) -> None:
        if run.skimmed and not self._is_survey(run):
            self.reserve = max(min(self.reserve, unspent), 0)
        if run.skimmed:
            self.unprovable |= self._wanted(run)
        if not run.is_finished:
            self.unreachable |= self._wanted(run)
        if self.reach.thorough and self.trial:
            self.reach.thorough -= self.unprovable
            for call in run.calls:
                if call.place.node in self.reach.thorough and self.trial.is_lost(call):
                    self.reach.thorough.remove(call.place.node)

    def _wanted(self, run: Run) -> set[ast.expr | ast.stmt]:
        return self.leads_to[run.outside_function or run.entry]

    def _holds_a_call(self, run: Run) -> bool:
        """Whether a call that has not been seen to run is in the function itself."""
        missing = (call for call in self._wanted(run) if call not in self.trace.callees)
        return any(run.outside_function in set(run.entry.index.ancestors(call)) for call in missing)

    def _concerned(self, run: Run) -> Iterable[ast.expr | ast.stmt]:
        """A script may lead to any call, in ways that names do not show."""
        return (run.outside_function and self._wanted(run)) or self.homes

    def _is_for_library(self, run: Run) -> bool:
        return all(self.project.is_library(self.homes[call]) for call in self._concerned(run))

    def _is_survey(self, run: Run) -> bool:
        return self._are_surveyed(self._concerned(run))

    def _are_surveyed(self, calls: Iterable[ast.expr | ast.stmt]) -> bool:
        return self.reach.thorough is not None and all(
            self.reach.is_surveyed(self.project, self.homes[call], call) for call in calls
        )


def _length(run: Run) -> int:
    function = run.outside_function
    if isinstance(function, syntax.Definition):
        return last_line(function) - function.lineno
    return len(run.entry.document.lines)
