"""How much work each run gets. It is counted in statements, to be the same on every machine."""

from __future__ import annotations

import ast
from collections import defaultdict
from collections.abc import Callable, Iterable

from migrate.analysis import syntax
from migrate.analysis.project import Project
from migrate.analysis.reach import Reach
from migrate.analysis.trace import GradientCall, Run, Trace
from migrate.source.document import last_line

# The most and the least that a run gets.
_FOR_PROGRAM = 250_000, 25_000
_FOR_LIBRARY_CALL = 12_000, 1_500
_FOR_SURVEY = 1_500, 200
_FOR_LINE = 8

IsLost = Callable[[GradientCall], bool]


class Effort:
    """Keeps track of the calls that further runs can still do something for."""

    def __init__(
        self, project: Project, reach: Reach, trace: Trace, is_lost: IsLost | None
    ) -> None:
        self.project, self.reach, self.trace, self.is_lost = project, reach, trace, is_lost
        self.homes = {call: source for source, call in reach.suspects}
        self.leads_to: dict[object, set[ast.expr | ast.stmt]] = defaultdict(set)
        for call in self.homes:
            for entry in reach.above(call):
                self.leads_to[entry].add(call)
        self.unprovable: set[ast.AST] = set()
        """Calls that a skimmed run may lead to: no further run can settle them."""
        self.unreachable: set[ast.AST] = set()
        """Calls that an unfinished run may lead to: not even their callers can be listed."""

    def budget(self, run: Run) -> int | None:
        """None if the run is of no use."""
        if self.is_lost and not self.reach.thorough:
            return None
        wanted, is_library = self._wanted(run), self.project.is_library(run.entry)
        if is_library and wanted and wanted <= self.unreachable and not self._holds_a_call(run):
            return None
        most, least = _FOR_LIBRARY_CALL if is_library else _FOR_PROGRAM
        # A script may lead to any call, in ways that names do not show.
        if self._are_surveyed((run.outside_function and wanted) or self.homes):
            is_near = (run.outside_function or run.entry) in self.reach.surveyed
            if not (is_near or self._holds_a_call(run)):
                return None
            most, least = _FOR_SURVEY
        # Code that was too much for one run usually is for the next.
        return max(most >> 2 * len(self.trace.skimmed), least) + _FOR_LINE * _length(run)

    def can_prove_nothing(self, run: Run) -> bool:
        wanted = self._wanted(run)
        return bool(wanted) and wanted <= self.unprovable

    def learn_from(self, run: Run) -> None:
        if run.skimmed:
            self.unprovable |= self._wanted(run)
        if not run.is_finished:
            self.unreachable |= self._wanted(run)
        if self.reach.thorough and self.is_lost:
            self.reach.thorough -= self.unprovable
            for call in run.calls:
                if call.place.node in self.reach.thorough and self.is_lost(call):
                    self.reach.thorough.remove(call.place.node)

    def _wanted(self, run: Run) -> set[ast.expr | ast.stmt]:
        return self.leads_to[run.outside_function or run.entry]

    def _holds_a_call(self, run: Run) -> bool:
        """Whether a call that has not been seen to run is in the function itself."""
        missing = (call for call in self._wanted(run) if call not in self.trace.callees)
        return any(run.outside_function in set(run.entry.index.ancestors(call)) for call in missing)

    def _are_surveyed(self, calls: Iterable[ast.expr | ast.stmt]) -> bool:
        return self.reach.thorough is not None and all(
            self.reach.is_surveyed(self.project, self.homes[call], call) for call in calls
        )


def _length(run: Run) -> int:
    function = run.outside_function
    if isinstance(function, syntax.Definition):
        return last_line(function) - function.lineno
    return len(run.entry.document.lines)
