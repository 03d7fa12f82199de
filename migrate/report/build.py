"""Put what a command found into the report's model."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import replace
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from migrate.diagnostics import every_diagnostic
from migrate.report import order
from migrate.report.graph_code import IDIOMS
from migrate.report.hunks import Hunks
from migrate.report.model import Message, Migration, Outcome, Review, SiteResult
from migrate.report.records import (
    ApiChange,
    Code,
    GraphCode,
    Place,
    Reason,
    Report,
    Site,
    Step,
    Switch,
)
from migrate.report.verdicts import Evidence, Verdicts
from migrate.source.document import Location

if TYPE_CHECKING:
    from migrate.checks.results import Inspection, Mistake

_LONGEST_EXCERPT = 400


def of_migration(
    command: str, migration: Migration, written: bool, evidence: Evidence | None, port: Path | None
) -> Report:
    """`port` is the folder of a version that somebody else rewrote: its sites count as applied."""
    review, is_port = migration.review(), port is not None
    builder = _Builder(review.root)
    builder.hunks.add(migration.changes, applied=True)
    builder.hunks.add(() if is_port else review.proposed, applied=False)
    verdicts = Verdicts(evidence or Evidence(review.root, (), ()), review.root)
    sites = [
        replace(builder.call(site, review), verdict=verdicts.of(site, builder.place(site.location)))
        for site in migration.sites
    ]
    outcomes = [outcome.value for outcome in Outcome]
    if is_port:
        outcomes = ["ported", "not ported"]
        sites = [
            replace(site, outcome="ported", reasons=())
            if site.applied
            else replace(site, outcome="not ported", wrap_in_tf_function=None)
            for site in sites
        ]
    left = {
        index: (site.location, site.reasons[0])
        for index, site in enumerate(migration.sites)
        if site.outcome is Outcome.MANUAL and not site.applied
    }
    report = builder.report(command, written, outcomes, sites, left, migration.unreadable)
    if port is None:
        report = _with_shared_hunks(report)
    elif evidence and evidence.folder == review.root:
        report = replace(report, project=port.name)  # the old folder is often called "original"
    return replace(
        report,
        api_changes=tuple(
            ApiChange(
                builder.place(p.location), p.function, p.name, p.optional, p.public, p.applied
            )
            for p in (() if is_port else review.parameters)
        ),
        switches=tuple(Switch(builder.place(s.location), s.call) for s in migration.switches),
        graph_code=None
        if is_port
        else tuple(
            GraphCode(kind, IDIOMS[kind].remedy, tuple(map(builder.place, places)))
            for kind, places in review.graph_code.items()
            if places
        ),
        run=verdicts.run(),
    )


def _with_shared_hunks(report: Report) -> Report:
    """An import, a helper or a switch touches no call. It goes with each that changes its file."""
    used = {index for site in report.sites for index in site.hunks}
    shared: dict[tuple[str, bool], set[int]] = defaultdict(set)
    for index, hunk in enumerate(report.hunks):
        if index not in used:
            shared[hunk.path, hunk.applied].add(index)

    def completed(site: Site) -> Site:
        more = (shared[report.hunks[index].path, site.applied] for index in site.hunks)
        return replace(site, hunks=tuple(sorted(set(site.hunks).union(*more))))

    return replace(report, sites=tuple(map(completed, report.sites)))


def of_inspection(inspection: Inspection, root: Path) -> Report:
    builder = _Builder(root)
    written = any(mistake.fixed for mistake in inspection.mistakes)
    builder.hunks.add(inspection.changes, applied=written)
    sites = [builder.mistake(mistake, written) for mistake in inspection.mistakes]
    left = {
        index: (mistake.location, Message(mistake.code, mistake.text))
        for index, mistake in enumerate(inspection.mistakes)
        if sites[index].outcome == "manual"
    }
    outcomes = "fixed", "fixable", "manual"
    return builder.report("check", written, outcomes, sites, left, inspection.unreadable)


class _Builder:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.hunks = Hunks(root)
        self._names: dict[Path, str] = {}

    def place(self, at: Location) -> Place:
        if at.path not in self._names:
            self._names[at.path] = at.path.relative_to(self.root).as_posix()
        return Place(self._names[at.path], at.line, at.column, at.cell)

    def reason(self, message: Message, excerpt: str = "") -> Reason:
        place = self.place(message.location) if message.location else None
        return Reason(message.code, message.text, place, _shortened(excerpt))

    def call(self, site: SiteResult, review: Review) -> Site:
        def explained(messages: Iterable[Message]) -> tuple[Reason, ...]:
            return tuple(
                self.reason(m, review.excerpt(m.location))
                if m.location and m.location != site.location
                else Reason(m.code, m.text)
                for m in messages
            )

        has_diff = site.applied or site.outcome is not Outcome.MANUAL
        return Site(
            self.place(site.location),
            _shortened(site.call),
            site.outcome.value,
            site.applied,
            explained(site.reasons),
            explained(site.notes),
            self.hunks.touching(review.involved(site.location), site.applied) if has_diff else (),
            wrap_in_tf_function=None if site.applied else review.wrappable.get(site.location),
        )

    def mistake(self, mistake: Mistake, written: bool) -> Site:
        cause = mistake.cause
        text = mistake.text + (f"; {mistake.cause_text}" if mistake.cause_text else "")
        message = Message(mistake.code, text, cause.location if cause else None)
        places = [mistake.location, *([cause.location] if cause else [])]
        lines = [(at.path, at.cell, at.line) for at in places]
        outcome = "fixed" if mistake.fixed else "fixable" if mistake.fixable else "manual"
        return Site(
            self.place(mistake.location),
            _shortened(mistake.at.line.strip()),
            outcome,
            mistake.fixed,
            (self.reason(message, cause.line.strip() if cause else ""),),
            hunks=() if outcome == "manual" else self.hunks.nearest(lines, written),
        )

    def report(
        self,
        command: str,
        written: bool,
        outcomes: Sequence[str],
        sites: Sequence[Site],
        left: dict[int, tuple[Location, Message]],
        unreadable: Sequence[Message],
    ) -> Report:
        counts = Counter(site.outcome for site in sites)
        codes = {code for site in sites for code in site.codes} | {m.code for m in unreadable}
        # The preview of all rewrites repeats the hunks of those that are applied.
        used = {index for site in sites for index in site.hunks}
        applied_rows = {(h.path, h.old_start, h.rows) for h in self.hunks.all if h.applied}
        kept = [
            index
            for index, hunk in enumerate(self.hunks.all)
            if hunk.applied
            or index in used
            or (hunk.path, hunk.old_start, hunk.rows) not in applied_rows
        ]
        renumbered = {old: new for new, old in enumerate(kept)}
        return Report(
            version("retape"),
            command,
            self.root.name,
            _path_in_repository(self.root),
            written,
            {outcome: counts[outcome] for outcome in outcomes},
            tuple(replace(s, hunks=tuple(renumbered[i] for i in s.hunks)) for s in sites),
            tuple(self.hunks.all[index] for index in kept),
            tuple(Step(code, tuple(indexes)) for code, indexes in order.steps(left).items()),
            tuple(map(self.reason, unreadable)),
            {
                code: Code(entry.title, entry.next_step, entry.text)
                for code, entry in every_diagnostic().items()
                if code in codes
            },
        )


def _path_in_repository(root: Path) -> str:
    top = next((folder for folder in (root, *root.parents) if (folder / ".git").exists()), root)
    return root.relative_to(top).as_posix()


def _shortened(text: str) -> str:
    return text if len(text) <= _LONGEST_EXCERPT else text[: _LONGEST_EXCERPT - 3] + "..."
