"""Find the mistakes, and fix them in memory, pass after pass, until no more can be fixed.

A gradient call is fixed wholly or not at all: half a fix can turn None into a wrong number.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Place
from migrate.checks import patches
from migrate.checks.evidence import Evidence
from migrate.checks.patches import Patch
from migrate.checks.results import Excerpt, Inspection, Mistake
from migrate.checks.rule import Finding
from migrate.checks.rules import RULES
from migrate.checks.settings import Settings, is_silenced
from migrate.results import unreadable
from migrate.soundness import fault_of
from migrate.source.document import Location
from migrate.source.write import FileChange

_MOST_PASSES = 16

Anchor = tuple[Path, int]
"""A file, and an offset in its original text."""


@dataclass(frozen=True)
class _Found:
    anchor: Anchor
    finding: Finding
    mistake: Mistake
    is_selected: bool

    @property
    def key(self) -> object:
        """An op that cuts off several sources is shown once. A remark on "it" is about one."""
        mistake = self.mistake
        is_about_one = mistake.cause is None or mistake.cause_text.startswith("it is")
        return self.anchor, mistake.code, mistake.cause, mistake.text if is_about_one else ""


@dataclass(frozen=True)
class _State:
    """The project after some passes."""

    project: Project
    history: tuple[dict[Path, list[Patch]], ...] = ()
    touched: frozenset[Anchor] = field(default_factory=frozenset)


def inspect(project: Project, settings: Settings, is_fixing: bool) -> Inspection:
    for folder in {path.parent for path in project.tree.selected}:
        settings.codes_for(folder)  # a bad setting is an error, whether or not anything is found
    inspector = _Inspector(project, settings)
    found, remaining, final = inspector.converge()
    left = {item.anchor for item in remaining}
    mistakes = [
        replace(item.mistake, fixable=is_fixable, fixed=is_fixable and is_fixing)
        for item in found
        for is_fixable in [item.anchor not in left]
    ]
    mistakes.sort(
        key=lambda m: (
            m.location.path,
            m.location.cell or 0,
            m.location.line,
            m.location.column,
            m.code,
        )
    )
    changes = tuple(
        FileChange(path, project.sources[path].raw, final.project.sources[path].raw)
        for path in sorted({path for patched in final.history for path in patched})
    )
    return Inspection(
        tuple(mistakes), changes, tuple(unreadable(project)), len(project.tree.selected)
    )


class _Inspector:
    def __init__(self, project: Project, settings: Settings) -> None:
        self.original, self.settings = project, settings
        self.barred: set[Anchor] = set()

    def converge(self) -> tuple[list[_Found], list[_Found], _State]:
        """What was found, what is left of it, and the project with the rest fixed."""
        start = _State(self.original)
        first = self._find(start)
        while True:
            state, current, seen = start, first, list(first)
            for _ in range(_MOST_PASSES):
                if (fixed := self._fix(state, current)) is None:
                    break
                state, current = fixed, self._find(fixed)
                # One mistake can hide another. A known one may be worded anew after a fix.
                known = {(item.anchor, item.mistake.code) for item in seen}
                seen += [item for item in current if (item.anchor, item.mistake.code) not in known]
            remaining = [item for item in current if item.is_selected or item.finding.skews]
            half_done = state.touched & {item.anchor for item in remaining}
            if not half_done:
                shown = {item.key: item for item in reversed(seen) if item.is_selected}
                return list(shown.values()), remaining, state
            self.barred |= half_done

    def _find(self, state: _State) -> list[_Found]:
        evidence, found = Evidence(state.project), []
        for rule in RULES:
            for finding in dict.fromkeys(rule.search(evidence)):
                place, cause = finding.place, finding.cause
                if place.source.path not in self.original.tree.selected:
                    continue
                if any(is_silenced(rule.code, at) for at in (place, cause) if at):
                    continue
                mistake = Mistake(
                    rule.code,
                    finding.text,
                    self._excerpt(state, place),
                    cause and self._excerpt(state, cause),
                    finding.cause_text if cause else "",
                )
                anchor = place.source.path, self._span(state, place)[0]
                is_selected = rule.code in self.settings.codes_for(place.source.path.parent)
                found.append(_Found(anchor, finding, mistake, is_selected))
        return found

    def _span(self, state: _State, place: Place) -> tuple[int, int]:
        start, end = place.source.document.span(place.node)
        for patched in reversed(state.history):
            made = patched.get(place.source.path, [])
            start, end = patches.before(made, start), patches.before(made, end - 1) + 1
        return start, end

    def _excerpt(self, state: _State, place: Place) -> Excerpt:
        document = self.original.sources[place.source.path].document
        start, end = self._span(state, place)
        number = min(bisect_right(document.line_starts, start), len(document.lines))
        column, cell = start - document.line_starts[number - 1], document.cell_at(number)
        line = document.lines[number - 1].rstrip("\r\n")
        location = Location(document.path, number - cell.first_line + 1, column + 1, cell.number)
        return Excerpt(location, line, max(1, min(end - start, len(line) - column)))

    def _fix(self, state: _State, found: list[_Found]) -> _State | None:
        """One pass: the fixes that touch no line that an earlier fix touches."""
        blocked = self.barred | {item.anchor for item in found if self._blocks(item)}
        chosen: dict[Source, list[Patch]] = defaultdict(list)
        claims: dict[tuple[Source, int], list[Patch]] = defaultdict(list)
        anchors: dict[Source, set[Anchor]] = defaultdict(set)
        for item in found:
            fix = item.finding.fix
            if item.anchor in blocked or not item.is_selected:
                continue
            rivals = (
                (patch, other) for patch in fix for line in _lines(patch) for other in claims[line]
            )
            if all(
                other in fix or (patch.is_shared and other.is_shared) for patch, other in rivals
            ):
                for patch in fix:
                    chosen[patch.source].append(patch)
                    anchors[patch.source].add(item.anchor)
                    for line in _lines(patch):
                        claims[line].append(patch)
        if not chosen:
            return None
        patched = {source.path: patches.in_order(made) for source, made in chosen.items()}
        project = state.project.with_contents(
            {source.path: patches.apply(source, patched[source.path]) for source in chosen}
        )
        for source in chosen:
            if fault_of(source, project.sources[source.path]):
                self.barred |= anchors[source]
                return self._fix(state, found)
        return _State(project, (*state.history, patched), state.touched.union(*anchors.values()))

    def _blocks(self, item: _Found) -> bool:
        """Whether it will stay, so that the call's other mistakes have to stay as well."""
        fix = item.finding.fix
        if not item.is_selected:
            return item.finding.skews
        return not fix or not all(self.original.may_change(patch.source) for patch in fix)


def _lines(patch: Patch) -> Iterator[tuple[Source, int]]:
    starts = patch.source.document.line_starts
    first, last = (
        bisect_right(starts, at) for at in (patch.start, max(patch.start, patch.end - 1))
    )
    return ((patch.source, number) for number in range(first, last + 1))
