"""The edits of all units together, checked against each other and against the other sites'."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.entries import Analysis
from migrate.analysis.project import Source
from migrate.analysis.trace import Place
from migrate.plan.records import (
    AddParameter,
    Finding,
    Plan,
    Refusal,
    Replace,
    require_changeable,
)
from migrate.symbolic import conflicts, porting, recorder, suppliers
from migrate.symbolic.facts import Facts
from migrate.symbolic.liveness import Liveness
from migrate.symbolic.preamble import Preamble
from migrate.symbolic.rewriting import Rewrite, Rewriter
from migrate.symbolic.spelling import Spelling
from migrate.symbolic.units import Unit
from migrate.symbolic.writing import Writer

_SEVERAL_WAYS = "it is reached in several ways that would each need another rewrite"


class UnitRefusal(Exception):
    def __init__(self, unit: Unit, finding: Finding) -> None:
        super().__init__(finding.message)
        self.unit, self.finding = unit, finding


class Assembly:
    def __init__(self, analysis: Analysis, facts: Facts, units: list[Unit], others: Plan) -> None:
        self.analysis, self.facts, self.others = analysis, facts, others
        self.liveness = Liveness(analysis.project, facts, units)
        self.preambles: dict[Source, Preamble] = {}
        self.rewrites: dict[Unit, Rewrite] = {}
        self.total = Rewrite()
        for stage in (self._write, self._check):
            for unit in units:
                try:
                    stage(unit)
                except Refusal as refusal:
                    raise UnitRefusal(unit, refusal.finding) from None

    def _preamble(self, source: Source) -> Preamble:
        if source not in self.preambles:
            self.preambles[source] = Preamble(source, self.others)
        return self.preambles[source]

    def _spelling(self, source: Source) -> Spelling:
        return self._preamble(source).spelling

    def _rewrite(self, unit: Unit) -> Rewrite:
        if unit.recording:
            return recorder.write(self.facts, unit, self._spelling)
        self.liveness.refuse(unit)
        return Writer(Rewriter(self.facts, unit, self._spelling, self.liveness.staying)).run()

    def _write(self, unit: Unit) -> None:
        rewrite = self.rewrites[unit] = self._rewrite(unit)
        twin = next(other for other in self.rewrites if other.call is unit.call)
        if _at_call(twin, self.rewrites[twin]) != _at_call(unit, rewrite):
            raise Refusal("RT233", _SEVERAL_WAYS, unit.place)
        for source, edit in rewrite.edits:
            self.total.add(source, edit)
        for source, node in (unit.place, unit.slice.anchor.place):
            preamble = self._preamble(source)
            preamble.first_use = min(preamble.first_use, node.lineno)
        source = unit.place.source
        self._preamble(source).serve(self.facts, unit)
        for edit in porting.edits(self.facts, self.liveness, unit, self._spelling(source)):
            self.total.add(source, edit)

    def _check(self, unit: Unit) -> None:
        check_callers = partial(conflicts.require_only_callers, self.analysis, self.facts)
        if unit.returned and unit.sink:
            home = unit.sink.step.frame.source
            function = home.index.function(unit.sink.call)
            assert function is not None
            ours = {other.call for other in self.liveness.units if other.returned is unit.returned}
            check_callers(Place(home, function), ours)
        if unit.supplier:
            receiver = unit.slice.frame.function
            assert receiver and isinstance(receiver.node, ast.FunctionDef)
            suppliers.require_only_use(unit, receiver.node, self.liveness.staying)
            served = (u.supplier for u in self.liveness.units if u.call is unit.call)
            calls = {supplier.call for supplier in served if supplier}
            if unit.supplier.holder is None:
                check_callers(Place(unit.place.source, receiver.node), calls)
        for source, edit in self.rewrites[unit].edits:
            require_changeable(self.analysis.project, source)
            if isinstance(edit, AddParameter):
                check_callers(Place(source, edit.function), self._passing(edit.name))
            for home, other in self.total.edits:
                if home is source and other != edit and conflicts.clash(edit, other):
                    node = edit.node if isinstance(edit, Replace) else None
                    raise Refusal("RT233", _SEVERAL_WAYS, Place(source, node) if node else None)
            if any(conflicts.overlap(edit, other) for other in self.others.edits.get(source, [])):
                raise Refusal("RT234", "its lines are part of another call's rewrite", unit.place)

    def _passing(self, name: str) -> set[ast.Call]:
        handed = (item for rewrite in self.rewrites.values() for item in rewrite.handed.items())
        return {call for call, names in handed if name in names}

    def add_to(self, plan: Plan) -> None:
        for preamble in self.preambles.values():
            preamble.add_to(plan)
        for source, edit in self.total.edits:
            plan.add(source, edit)

    def notes(self, units: list[Unit]) -> Iterator[Finding]:
        both = (u for unit in units for u in (unit, unit.supplier) if u)
        sources = {source for unit in both for source, _ in self.rewrites[unit].edits}
        gone: set[ast.AST] = {
            edit.node for _, edit in self.total.edits if isinstance(edit, Replace)
        }
        for unit in self.liveness.units:
            gone |= {call.place.node for call in unit.gradients}
            if unit.feeds and unit.feeds.has_phase and unit.sink:
                gone |= {n for n in ast.walk(unit.sink.call) if "learning_phase" in _called(n)}
        yield from porting.missing_calls(self.facts, sources, gone)
        for unit in units:
            yield from unit.notes
        if any(unit.is_in_graph for unit in units):
            yield Finding(
                "RT331", "the gradient stays a graph tensor, so eager execution has to stay off"
            )


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _at_call(unit: Unit, rewrite: Rewrite) -> object:
    """What has to be the same for each execution. A recording may have a block in each caller."""
    if found := unit.recording:
        return found.resumed, found.hoists_target, bool(found.hops)
    return rewrite
