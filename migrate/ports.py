"""Tell which legacy calls a port by hand has replaced.

A call is not ported if it was only respelled or moved, or if its file no longer parses.
"""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from itertools import accumulate, chain
from operator import attrgetter
from pathlib import Path
from typing import NamedTuple

from migrate.analysis.project import Project
from migrate.migration import Migrator
from migrate.report.hunks import align
from migrate.report.model import Migration, SiteResult
from migrate.review import line_number
from migrate.source.write import FileChange


class _Call(NamedTuple):
    line: int
    """In the original. For a call of the new version, the line that stands opposite it."""
    site: SiteResult


_LINE = attrgetter("line")
_LIKENESS: tuple[Callable[[_Call], object], ...] = (
    attrgetter("line", "site.call"),
    attrgetter("site.call"),
    _LINE,
    lambda call: None,
)


def as_port(old: Migrator, new: Migrator, roots: tuple[Path, Path]) -> Migration:
    """The original's sites, each applied unless the new version still makes that call."""
    before = old.migrate(only=())
    originals, survivors = _by_file(before), _by_file(new.migrate(only=()))
    counterparts = {p: roots[1] / p.relative_to(roots[0]) for p in old.project.tree.selected}
    in_both = set(counterparts.values())
    in_new_files = {s.call for path in survivors.keys() - in_both for s in survivors[path]}
    kept: set[SiteResult] = set()
    for path, sites in originals.items():
        if counterparts[path] not in new.project.sources:
            kept.update(site for site in sites if site.call in in_new_files)
        elif not new.project.sources[counterparts[path]].parsed:
            kept.update(sites)
        elif remaining := survivors.get(counterparts[path]):
            kept.update(_paired(old.project, sites, new.project, remaining))
    changes = []
    for path in sorted(counterparts):
        original = old.project.sources[path]
        ported = new.project.sources.get(counterparts[path], original)
        if ported.raw != original.raw:
            changes.append(FileChange(path, original.raw, ported.raw))
    return replace(
        before,
        sites=tuple(replace(site, applied=site not in kept) for site in before.sites),
        changes=tuple(changes),
    )


def _by_file(migration: Migration) -> dict[Path, list[SiteResult]]:
    found = defaultdict(list)
    for site in migration.sites:
        found[site.location.path].append(site)
    return found


def _paired(
    old: Project, sites: list[SiteResult], new: Project, remaining: list[SiteResult]
) -> Iterator[SiteResult]:
    """For each call that remains in a file, the original that is most like it, and nearest."""
    documents = [
        project.sources[found[0].location.path].document
        for project, found in ((old, sites), (new, remaining))
    ]
    rows = list(align(*(list(document.lines) for document in documents)))
    old_lines = accumulate(before is not None for before, _ in rows)
    opposite = [line for line, (_, after) in zip(old_lines, rows, strict=True) if after is not None]
    were = [_Call(line_number(documents[0], site.location), site) for site in sites]
    are = [_Call(opposite[line_number(documents[1], s.location) - 1], s) for s in remaining]
    for key in _LIKENESS:
        alike: dict[object, list[_Call]] = defaultdict(list)
        for call in sorted(were, key=_LINE):
            alike[key(call)].append(call)
        unpaired = []
        for call in are:
            if found := alike[key(call)]:
                yield _pop_nearest(found, call.line).site
            else:
                unpaired.append(call)
        were, are = list(chain.from_iterable(alike.values())), unpaired


def _pop_nearest(calls: list[_Call], line: int) -> _Call:
    after = bisect_left(calls, line, key=_LINE)
    around = (index for index in (after, after - 1) if 0 <= index < len(calls))
    return calls.pop(min(around, key=lambda index: abs(calls[index].line - line)))
