"""The edits of all units together, checked against each other and against the other sites'."""

from __future__ import annotations

import ast
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator

from migrate.analysis import syntax, tf_names
from migrate.analysis.entries import Analysis
from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Place
from migrate.plan.names import first_free_statement
from migrate.plan.records import (
    AddArgument,
    AddParameter,
    Block,
    Edit,
    Finding,
    Insert,
    Plan,
    Refusal,
    Remove,
    Replace,
)
from migrate.source.document import last_line
from migrate.symbolic import porting, recorder, suppliers
from migrate.symbolic.contents import fixes_phase, may_branch
from migrate.symbolic.facts import Facts
from migrate.symbolic.helper import Helper, call_with_override, with_phase_first
from migrate.symbolic.liveness import Liveness
from migrate.symbolic.rewriting import Rewrite, Rewriter
from migrate.symbolic.spelling import Spelling
from migrate.symbolic.units import Unit

_SEVERAL_WAYS = "it is reached in several ways that would each need another rewrite"


class UnitRefusal(Exception):
    def __init__(self, unit: Unit, finding: Finding) -> None:
        super().__init__(finding.message)
        self.unit, self.finding = unit, finding


class Assembly:
    def __init__(self, analysis: Analysis, facts: Facts, units: list[Unit], others: Plan) -> None:
        self.analysis, self.facts, self.others = analysis, facts, others
        self.liveness = Liveness(analysis.project, facts, units)
        self.spellings: dict[Source, Spelling] = {}
        self.rewrites: dict[Unit, Rewrite] = {}
        self.total = Rewrite()
        self.helpers: dict[Source, Helper] = {}
        self.extras: dict[Source, dict[str, list[str]]] = defaultdict(dict)
        """The lines of the smaller helpers, by name."""
        self.first_use: dict[Source, int] = {}
        for stage in (self._write, self._check):
            for unit in units:
                try:
                    stage(unit)
                except Refusal as refusal:
                    raise UnitRefusal(unit, refusal.finding) from None

    def _spelling(self, source: Source) -> Spelling:
        if source not in self.spellings:
            blocks = (edit for edit in self.others.edits.get(source, []) if isinstance(edit, Block))
            texts = (str(text) for b in blocks for text in (b.header, *b.prelude, *b.closing))
            taken = {word for text in texts for word in re.findall(r"\w+", text)} - {"tf"}
            self.spellings[source] = Spelling(source, taken)
        return self.spellings[source]

    def _rewrite(self, unit: Unit) -> Rewrite:
        if unit.recording:
            return recorder.write(self.facts, unit, self._spelling)
        from migrate.symbolic.writing import Writer  # LibCST is slow to import

        self.liveness.refuse(unit)
        return Writer(Rewriter(self.facts, unit, self._spelling, self.liveness.staying)).run()

    def _write(self, unit: Unit) -> None:
        rewrite = self.rewrites[unit] = self._rewrite(unit)
        twin = next(other for other in self.rewrites if other.call is unit.call)
        if _at_call(twin, self.rewrites[twin]) != _at_call(unit, rewrite):
            raise Refusal("RT233", _SEVERAL_WAYS, unit.place)
        for source, edit in rewrite.edits:
            self.total.add(source, edit)
        source, anchor = unit.place.source, unit.slice.anchor
        spelling = self._spelling(source)
        for used, node in (unit.place, anchor.place):
            self.first_use[used] = min(self.first_use.get(used, 2**62), node.lineno)
        if unit.override:
            name = spelling.name(None, "override", "call_with_override")
            self.extras[source][name] = call_with_override(name, spelling.tensorflow(anchor))
        if not (unit.feeds and unit.sink):
            return
        for edit in porting.renamed_ends(self.facts, self.liveness, unit):
            self.total.add(source, edit)
        if unit.supplies:
            return
        if unit.feeds.phase_leads:
            name = spelling.name(None, "phase", "with_phase_first")
            self.extras[source][name] = with_phase_first(name)
        package = re.sub(r"\.backend\..*", "", tf_names.canonical(unit.sink.function))
        name = spelling.name(None, "helper", "array_function")
        helper = Helper(name, spelling.tensorflow(anchor), spelling.backend(anchor, package))
        helper = self.helpers.setdefault(source, helper)
        helper.takes_phase |= unit.feeds.has_phase
        helper.splits_phases |= unit.feeds.has_phase and fixes_phase(self.facts, unit)
        helper.takes_lists = package == "keras"
        helper.keeps_intermediates = self.facts.keeps_intermediates
        helper.has_control_flow |= may_branch(self.facts, unit)
        for edit in porting.spare_placeholders(self.facts, self.liveness, unit, spelling):
            self.total.add(source, edit)

    def _check(self, unit: Unit) -> None:
        if unit.returned and unit.sink:
            home = unit.sink.step.frame.source
            function = home.index.function(unit.sink.call)
            assert function is not None
            ours = {other.call for other in self.liveness.units if other.returned is unit.returned}
            self._check_callers(home, function, ours)
        if unit.supplier:
            receiver = unit.slice.frame.function
            assert receiver and isinstance(receiver.node, ast.FunctionDef)
            suppliers.require_only_use(unit, receiver.node, self.liveness.staying)
            served = (u.supplier for u in self.liveness.units if u.call is unit.call)
            calls = {supplier.call for supplier in served if supplier}
            if unit.supplier.holder is None:
                self._check_callers(unit.place.source, receiver.node, calls)
        for source, edit in self.rewrites[unit].edits:
            require_changeable(self.analysis.project, source)
            if isinstance(edit, AddParameter):
                self._check_callers(source, edit.function, self._passing(edit.name))
            for home, other in self.total.edits:
                if home is source and other != edit and _clash(edit, other):
                    node = edit.node if isinstance(edit, Replace) else None
                    raise Refusal("RT233", _SEVERAL_WAYS, Place(source, node) if node else None)
            if any(_overlap(edit, other) for other in self.others.edits.get(source, [])):
                raise Refusal("RT234", "its lines are part of another call's rewrite", unit.place)

    def _passing(self, name: str) -> set[ast.Call]:
        handed = (item for rewrite in self.rewrites.values() for item in rewrite.handed.items())
        return {call for call, names in handed if name in names}

    def _check_callers(
        self, source: Source, function: syntax.Definition, ours: Iterable[ast.expr]
    ) -> None:
        """Every call of a function whose use changes has to be one that changes with it."""
        trace = self.analysis.trace
        hops = (hop for u in self.rewrites if u.recording for hop in u.recording.hops)
        as_loss = {hop.taker: hop.call for hop in hops if hop.taker in self.facts.losses}
        passing = {c for c in ours if c in as_loss.values() or trace.callees[c] == {function}}
        owner = source.index.parent[function]
        is_constructor = function.name == "__init__" and isinstance(owner, ast.ClassDef)
        name = getattr(owner, "name", "") if is_constructor else function.name
        project = self.analysis.project
        mentions = (
            (user, node)
            for user in project.importers_with(source, name)
            for node in (user.index.reads.get(name, []) if user.parsed else ())
            if isinstance(node, ast.expr)
        )
        message = f"`{name}` has to change, and has other callers"
        for user, node in mentions:
            parent = user.index.parent[node]
            is_called = getattr(parent, "func", None) is node
            callees = trace.callees.get(parent, {function}) if is_called else {function}
            if parent not in passing and function in callees:
                raise Refusal("RT234", message, Place(user, node))
        if (
            function in self.analysis.open_functions
            or function.decorator_list
            or any(
                as_loss.get(frame, frame.call) not in passing for frame in trace.frames[function]
            )
        ):
            raise Refusal("RT234", message, Place(source, function))

    def add_to(self, plan: Plan) -> None:
        for source, spelling in self.spellings.items():
            inserts = (edit for edit in plan.edits.get(source, []) if isinstance(edit, Insert))
            present = {line for edit in inserts for line in edit.lines}
            lines = [line for line in spelling.imports if line not in present]
            functions = [helper.lines()] if (helper := self.helpers.get(source)) else []
            functions += self.extras[source].values()
            lines += [line for function in functions for line in ("", "", *function)]
            lines += [""] * bool(functions)
            if lines:
                plan.add(source, _after_imports(source, self.first_use.get(source, 2**62), lines))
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


def require_changeable(project: Project, source: Source) -> None:
    name = source.path.relative_to(project.tree.root)
    if source.path not in project.tree.selected:
        raise Refusal("RT219", f"{name} has to change too, and is not among the given paths")
    if not project.may_change(source):
        raise Refusal("RT401", f"{name} would have to change, and it is Python 2")


def _called(node: ast.AST) -> str:
    return ast.unparse(node.func) if isinstance(node, ast.Call) else ""


def _at_call(unit: Unit, rewrite: Rewrite) -> object:
    """What has to be the same for each execution. A recording may have a block in each caller."""
    if found := unit.recording:
        return found.resumed, found.hoists_target, bool(found.hops)
    return rewrite


def _clash(edit: Edit, other: Edit) -> bool:
    match edit, other:
        case Replace(), Replace():
            return edit.node is other.node
        case AddArgument(), AddArgument():
            return edit.call is other.call and edit.keyword == other.keyword
        case Block(), (Block() | Insert() | Remove()):
            return _overlap(edit, other)
    return False


def _overlap(edit: Edit, other: Edit) -> bool:
    (first, last), (start, end) = _lines(edit), _lines(other)
    return start <= last and first <= end


def _lines(edit: Edit) -> tuple[int, int]:
    if isinstance(edit, Block):
        last = edit.statements[max(edit.first, edit.end - (not edit.closing))]
        return edit.statements[edit.first].lineno, last_line(last)
    if isinstance(edit, AddParameter):
        return edit.function.lineno, edit.function.lineno
    if isinstance(edit, (Insert, Remove)):
        line = edit.statement.lineno
        is_import = isinstance(edit.statement, (ast.Import, ast.ImportFrom))
        return (0, -1) if is_import else (line, last_line(edit.statement))
    node = edit.node if isinstance(edit, Replace) else edit.call
    return node.lineno, last_line(node)


def _after_imports(source: Source, first_use: int, lines: list[str]) -> Insert:
    document = source.document
    imports = [
        statement
        for statement in document.tree.body
        if isinstance(statement, (ast.Import, ast.ImportFrom))
        if statement.lineno < first_use and document.ends_line(statement)
    ]
    if not imports:
        return Insert(first_free_statement(source), (*lines, ""), after=False)
    below = document.lines[last_line(imports[-1]) :][:2]
    blank = next((n for n, line in enumerate(below) if line.strip()), len(below))
    kept = [*lines[:-1], *[""] * (2 - blank)] if not lines[-1] else lines
    return Insert(imports[-1], tuple(kept), after=True)
