"""The summary that a person reads after a migration."""

import sys
from collections import Counter
from collections.abc import Iterator

from migrate.diagnostics import next_step
from migrate.report import order
from migrate.report.console import count, is_terminal, paint, printable, taken, where
from migrate.report.model import Migration, Outcome, SiteResult

_COLOURS = {Outcome.REWRITTEN: "green", Outcome.NEEDS_PROOF: "yellow", Outcome.MANUAL: "red"}
_SHOWN_OF_A_KIND = 5


def render(migration: Migration, written: bool = False) -> str:
    left = (Outcome.NEEDS_PROOF, Outcome.MANUAL)
    lines = [line for outcome in left for line in _left(migration, outcome, written)]
    for code in dict.fromkeys(problem.code for problem in migration.unreadable):
        lines += _few(
            [
                f"{where(p.location)}: {paint(code, 'red')} not read: {printable(p.text)}"
                for p in migration.unreadable
                if p.code == code and p.location
            ]
        )
        lines.append(_next(code))
    lines += _few(list(_notes(migration)))
    lines += _few(list(_api_changes(migration)))
    lines += _few(
        [f"{where(s.location)}: added {s.call}, which tapes need here" for s in migration.switches]
    )
    return "\n".join([*lines, *[""] * bool(lines), *_totals(migration)])


def held_back(migration: Migration) -> list[str]:
    return _few(
        [
            f"{where(site.location)}: held back: the run did not prove this rewrite"
            for site in migration.sites
            if site.outcome is not Outcome.MANUAL and not site.applied
        ]
    )


def _few(lines: list[str]) -> list[str]:
    """A screen gets the first few. A file or a pipe gets them all."""
    if len(lines) <= _SHOWN_OF_A_KIND + 1 or not is_terminal(sys.stderr):
        return lines
    more = f"    and {len(lines) - _SHOWN_OF_A_KIND:,} more, which --report report.html lists"
    return [*lines[:_SHOWN_OF_A_KIND], paint(more, "dim")]


def _next(code: str) -> str:
    return paint(f"    next: {next_step(code)} (retape explain {code})", "dim")


def _left(migration: Migration, outcome: Outcome, written: bool) -> Iterator[str]:
    sites = [site for site in migration.sites if site.outcome is outcome and site.reasons]
    first_reasons = {index: (site.location, site.reasons[0]) for index, site in enumerate(sites)}
    for code, indexes in order.steps(first_reasons).items():
        yield from _few(["\n".join(_reasons(sites[index], written)) for index in indexes])
        yield _next(code)


def _reasons(site: SiteResult, written: bool) -> Iterator[str]:
    label = f"{taken(written)}, unproved" if site.applied else site.outcome.value
    for reason in site.reasons:
        elsewhere = reason.location if reason.location != site.location else None
        at = f" ({where(elsewhere)})" if elsewhere else ""
        heading = paint(f"{reason.code} {label}", _COLOURS[site.outcome])
        yield f"{where(site.location)}: {heading}: {printable(reason.text)}{at}"


def _notes(migration: Migration) -> Iterator[str]:
    """Each note once for a file."""
    seen = set()
    for site in migration.sites:
        for note in site.notes if site.applied else ():
            if (site.location.path, note) not in seen:
                seen.add((site.location.path, note))
                yield f"{where(site.location)}: {note.code} note: {printable(note.text)}"


def _api_changes(migration: Migration) -> Iterator[str]:
    """A run proves the numbers. It does not mend the callers that are out of sight."""
    proved = (site for site in migration.sites if site.outcome is Outcome.REWRITTEN)
    for why in dict.fromkeys(why for site in proved for why in site.reasons):
        if why.code == "RT102" and why.location:
            yield f"{where(why.location)}: {printable(why.text)}"


def _totals(migration: Migration) -> Iterator[str]:
    counts = Counter(site.outcome for site in migration.sites)
    totals = ", ".join(
        paint(f"{counts[outcome]:,} {outcome.value}", colour if counts[outcome] else "dim")
        for outcome, colour in _COLOURS.items()
    )
    yield (
        f"{count(len(migration.sites), 'call site')}: {totals}."
        if counts
        else "No legacy gradient calls found."
    )
    if migration.unreadable:
        yield f"{count(len(migration.unreadable), 'file')} could not be read."
