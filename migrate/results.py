"""Turn plans, which hold syntax trees, into the plain records that a report is made from."""

import ast
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from migrate.analysis.entries import Analysis, Site
from migrate.analysis.project import Project
from migrate.plan.records import Finding, Plan
from migrate.report.model import Message, Migration, Outcome, Review, SiteResult, SwitchResult
from migrate.source.document import Location, last_line
from migrate.source.write import FileChange


@dataclass(frozen=True)
class Decision:
    widest: Plan
    """With every rewrite that needs proof."""
    safe: Plan
    chosen: Plan
    contents: Mapping[Path, bytes]
    """The files that the chosen plan changes."""
    faults: Mapping[Site, Finding]


def summarise(analysis: Analysis, decision: Decision) -> Migration:
    chosen = decision.chosen
    results = {site: _result(site, decision) for site in analysis.sites}

    def review() -> Review:
        from migrate.review import look_closer  # only a report pays for this

        return look_closer(analysis, decision.chosen, decision.widest, results)

    return Migration(
        tuple(results.values()),
        tuple(
            FileChange(source.path, source.raw, decision.contents[source.path])
            for source in sorted(chosen.edits, key=lambda source: source.path)
        ),
        tuple(
            SwitchResult(added.switch.call, added.place.source.document.locate(added.place.node))
            for added in chosen.switches
        ),
        tuple(unreadable(analysis.project)),
        review,
    )


def _result(site: Site, decision: Decision) -> SiteResult:
    widest, safe, chosen = decision.widest, decision.safe, decision.chosen
    reasons: list[Finding] = []
    if site in decision.faults:
        outcome, reasons = Outcome.MANUAL, [decision.faults[site]]
    elif site in safe.rewritten:
        outcome = Outcome.REWRITTEN
    elif site in widest.rewritten:
        outcome = Outcome.NEEDS_PROOF
        depends = Finding("RT108", "it can only be rewritten along with a call that needs proof")
        reasons = widest.assumptions.get(site) or safe.assumptions.get(site) or [depends]
    else:
        outcome, reasons = Outcome.MANUAL, [widest.refusals[site]]
    location = locate(site)
    return SiteResult(
        location,
        location.line + last_line(site.call) - site.call.lineno,
        ast.unparse(site.call),
        outcome,
        site in chosen.rewritten,
        tuple(map(_message, reasons)),
        tuple(map(_message, chosen.notes.get(site, []))),
    )


def unreadable(project: Project) -> Iterator[Message]:
    tree = project.tree
    for path, source in project.sources.items():
        if path in tree.selected and (problem := source.problem_of_note(path in tree.named)):
            yield Message(
                problem.code, problem.cause, Location(path, problem.line, 1, problem.cell)
            )


def locate(site: Site) -> Location:
    return site.source.document.locate(site.call)


def _message(finding: Finding) -> Message:
    place = finding.place
    return Message(
        finding.code, finding.message, place and place.source.document.locate(place.node)
    )
