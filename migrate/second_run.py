"""Check, before anything is written, that migrating the result would change nothing more."""

import ast
from collections.abc import Collection, Mapping
from pathlib import Path

from migrate import survey
from migrate.analysis.entries import Analysis, Site, analyse
from migrate.analysis.project import Project
from migrate.analysis.trace import Place
from migrate.plan.flow import Flow
from migrate.plan.planner import Planner
from migrate.plan.records import Plan

_OUTLAST_EDITS = {"RT101", "RT102", "RT103", "RT106"}
"""No rewrite of another call brings code or callers into sight."""


def may_be_freed(
    planner: Planner, left: Collection[Site], plan: Plan, widest: Plan, changed: Collection[Path]
) -> list[Site]:
    """The sites that a second run might rewrite; none unless the edits touch one's code."""
    lasting = {
        s for s in left if any(f.code in _OUTLAST_EDITS for f in widest.assumptions.get(s, ()))
    }
    lasting |= {site for site in left if survey.is_surveyed(planner.analysis, site)}
    calls = {site.call for site in plan.rewritten}
    flows = [
        (site, flow)
        for site in left
        if not planner.is_hopeless(site)
        for flow in map(planner.flow, site.executions)
        if site not in lasting or _uses_a_result(flow, calls)
    ]
    if not any(source.path in changed for _, flow in flows for source in flow.files):
        return []
    return [site for site in left if not planner.is_hopeless(site)]


def _uses_a_result(flow: Flow, calls: Collection[ast.Call]) -> bool:
    """What a tape gives is analysed in another way than what the call before it gave."""
    return any(node.gradient and node.gradient.place.node in calls for node in flow.behind)


def rewrites(
    first: Analysis, sites: Collection[Site], contents: Mapping[Path, bytes], unsafe: bool
) -> frozenset[Site]:
    """What a run on the new contents rewrites."""
    project = first.project.with_contents(contents)
    if first.reach.thorough is not None:
        planner = survey.plan_for_default(project)
    elif first.trace.skimmed:  # each run's budget then depends on all those before it
        planner = Planner(analyse(project))
    else:
        starts = _same_calls(project, sites)
        planner, calls = Planner(analyse(project, starts=starts)), {call for _, call in starts}
        return planner.plan(
            [s for s in planner.analysis.sites if s.call in calls], unsafe
        ).rewritten
    return survey.plan(planner, planner.analysis.sites, unsafe).rewritten


def _same_calls(project: Project, sites: Collection[Site]) -> list[Place]:
    """The calls that are left in the sites' files and are spelled as they are."""
    spellings = {(site.source.path, ast.dump(site.call.func)) for site in sites}
    sources = (project.sources[path] for path in sorted({path for path, _ in spellings}))
    return [
        Place(source, node)
        for source in sources
        for node in ast.walk(source.document.tree)
        if isinstance(node, ast.Call) and (source.path, ast.dump(node.func)) in spellings
    ]
