"""What one file gets below its imports: more imports, and the helper functions."""

import ast
import re

from migrate.analysis import tf_names
from migrate.analysis.project import Source
from migrate.plan.names import first_free_statement
from migrate.plan.records import Block, Insert, Plan
from migrate.source.document import last_line
from migrate.symbolic.contents import fixes_phase, may_branch
from migrate.symbolic.facts import Facts
from migrate.symbolic.helper import Helper, call_with_override, with_phase_first
from migrate.symbolic.spelling import Spelling
from migrate.symbolic.units import Unit


class Preamble:
    def __init__(self, source: Source, others: Plan) -> None:
        blocks = (edit for edit in others.edits.get(source, []) if isinstance(edit, Block))
        texts = (str(text) for b in blocks for text in (b.header, *b.prelude, *b.closing))
        taken = {word for text in texts for word in re.findall(r"\w+", text)} - {"tf"}
        self.source, self.spelling = source, Spelling(source, taken)
        self.first_use = 2**62
        self._helper: Helper | None = None
        self._small_helpers: dict[str, list[str]] = {}

    def serve(self, facts: Facts, unit: Unit) -> None:
        """Add the helpers that the unit's new lines call."""
        spelling, anchor = self.spelling, unit.slice.anchor
        if unit.override:
            name = spelling.name(None, "override", "call_with_override")
            self._small_helpers[name] = call_with_override(name, spelling.tensorflow(anchor))
        if not (unit.feeds and unit.sink) or unit.supplies:
            return
        if unit.feeds.phase_leads:
            name = spelling.name(None, "phase", "with_phase_first")
            self._small_helpers[name] = with_phase_first(name)
        package = re.sub(r"\.backend\..*", "", tf_names.canonical(unit.sink.function))
        name = spelling.name(None, "helper", "array_function")
        new = Helper(name, spelling.tensorflow(anchor), spelling.backend(anchor, package))
        helper = self._helper = self._helper or new
        helper.takes_phase |= unit.feeds.has_phase
        helper.splits_phases |= unit.feeds.has_phase and fixes_phase(facts, unit)
        helper.takes_lists = package == "keras"
        helper.keeps_intermediates = facts.keeps_intermediates
        helper.has_control_flow |= may_branch(facts, unit)

    def add_to(self, plan: Plan) -> None:
        inserts = (edit for edit in plan.edits.get(self.source, []) if isinstance(edit, Insert))
        present = {line for edit in inserts for line in edit.lines}
        lines = [line for line in self.spelling.imports if line not in present]
        functions = [self._helper.lines()] if self._helper else []
        functions += self._small_helpers.values()
        lines += [line for function in functions for line in ("", "", *function)]
        lines += [""] * bool(functions)
        if lines:
            plan.add(self.source, _after_imports(self.source, self.first_use, lines))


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
