"""The summary that a person reads after a run."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from migrate.diagnostics import DIAGNOSTICS
from migrate.report.model import Message, Migration, Outcome, SiteResult
from migrate.source.document import Location


def render(migration: Migration, written: bool, advise: bool = True, tried: bool = False) -> str:
    lines = [line for site in migration.sites for line in _site(site)]
    for problem in migration.unreadable:
        assert problem.location is not None
        lines += [
            f"{_where(problem.location)}: {problem.code} not read: {problem.text}",
            _next(problem),
        ]
    lines += _notes(migration)
    lines += [
        f"{_where(s.location)}: added {s.call}, which tapes need here" for s in migration.switches
    ]
    lines += [""] * bool(lines) + [
        *_totals(migration),
        *(_advice(migration, written, tried) if advise else ()),
    ]
    return "\n".join(map(printable, lines))


def held_back(site: SiteResult) -> str:
    return printable(f"{_where(site.location)}: held back: the run did not prove this rewrite")


def printable(text: str) -> str:
    """Paths and source text must not be able to send commands to the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _where(location: Location) -> str:
    here = Path.cwd()
    path = location.path.relative_to(here) if location.path.is_relative_to(here) else location.path
    cell = f":cell {location.cell}" if location.cell else ""
    return f"{path}{cell}:{location.line}:{location.column}"


def _next(message: Message) -> str:
    return f"    next: {DIAGNOSTICS[message.code].next_step} (retape explain {message.code})"


def _site(site: SiteResult) -> Iterator[str]:
    label = "applied, unproved" if site.applied else site.outcome.value
    for reason in site.reasons:
        at = (
            f" ({_where(reason.location)})"
            if reason.location not in (None, site.location) and reason.location
            else ""
        )
        yield f"{_where(site.location)}: {reason.code} {label}: {reason.text}{at}"
    if site.reasons:
        yield _next(site.reasons[0])


def _notes(migration: Migration) -> Iterator[str]:
    """Each note once for a file."""
    seen = set()
    for site in migration.sites:
        for note in site.notes if site.applied else ():
            if (site.location.path, note) not in seen:
                seen.add((site.location.path, note))
                yield f"{_where(site.location)}: {note.code} note: {note.text}"


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'s' * (number != 1)}"


def _totals(migration: Migration) -> Iterator[str]:
    counts = Counter(site.outcome for site in migration.sites)
    totals = ", ".join(f"{counts[outcome]} {outcome.value}" for outcome in Outcome)
    yield (
        f"{_count(len(migration.sites), 'call site')}: {totals}."
        if counts
        else "No legacy gradient calls found."
    )
    if migration.unreadable:
        yield f"{_count(len(migration.unreadable), 'file')} could not be read."


def _advice(migration: Migration, written: bool, tried: bool) -> Iterator[str]:
    if migration.changes:
        files = _count(len(migration.changes), "file")
        yield (
            f"Changed {files}."
            if written
            else f"Nothing was written. --write would change {files}."
        )
    if not tried and any(
        site.outcome is Outcome.NEEDS_PROOF and not site.applied for site in migration.sites
    ):
        yield "To apply what a run proves: retape migrate --write PATH -- python SCRIPT"
