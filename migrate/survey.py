"""Spare a default run the callers of a large library's calls that it would not rewrite anyway.

Following callers is nearly all of the time that a library takes. A first look at its public
functions alone shows which calls are held back whoever calls them. It never approves a rewrite.
"""

import ast
from collections.abc import Collection

from migrate.analysis.effort import Trial
from migrate.analysis.entries import Analysis, Site, analyse, analyse_within
from migrate.analysis.project import Project
from migrate.analysis.reach import find_reach
from migrate.analysis.trace import GradientCall
from migrate.analysis.values import Trait
from migrate.plan.flow import follow
from migrate.plan.planner import Planner
from migrate.plan.records import Finding, Plan

_LARGE_LIBRARY_BYTES = 150_000
_LIFTED_BY_CALLERS = {"RT101", "RT106"}
"""These go away if the project's own calls show that an argument is plain data, or a tensor."""
_LIFTED_BY_MORE_WORK = {"RT103", "RT109", "RT110"}
_NOT_FOLLOWED = Finding(
    "RT109", "its callers were not followed; --unsafe follows them, and may find an obstacle"
)


def plan_for_default(project: Project) -> Planner:
    library = (source for source in project.sources.values() if project.is_library(source))
    if sum(len(source.raw) for source in library) < _LARGE_LIBRARY_BYTES:
        return Planner(analyse(project))
    glance = Planner(analyse_within(project, find_reach(project, thorough=set()), None))
    widest = glance.plan(glance.analysis.sites, assume=True)
    promising: set[ast.AST] = {
        site.call
        for site in widest.rewritten
        if is_surveyed(glance.analysis, site) and _is_promising(widest.assumptions.get(site, []))
    }
    if not promising:
        return glance
    reach = find_reach(project, thorough=promising)
    clean = [
        site
        for site in glance.analysis.sites
        if site.call in promising and not widest.assumptions.get(site)
    ]
    is_long_shot = not glance.plan(clean, assume=False).rewritten
    closer = analyse_within(project, reach, None, Trial(_rests_on_unseen_code, is_long_shot))
    return Planner(closer) if reach.thorough else glance


def plan(planner: Planner, sites: Collection[Site], assume: bool) -> Plan:
    """The planner's plan, in which a site that was only surveyed rests on that too."""
    surveyed = {site for site in sites if is_surveyed(planner.analysis, site)}
    found = planner.plan([site for site in sites if assume or site not in surveyed], assume)
    for site in surveyed & found.rewritten:
        others = [f for f in found.assumptions.get(site, []) if f.code != _NOT_FOLLOWED.code]
        found.assumptions[site] = [*others, _NOT_FOLLOWED]
    return found


def is_surveyed(analysis: Analysis, site: Site) -> bool:
    return analysis.reach.is_surveyed(analysis.project, site.source, site.call)


def _is_promising(assumptions: list[Finding]) -> bool:
    codes = {finding.code for finding in assumptions}
    return codes <= (_LIFTED_BY_MORE_WORK if "RT109" in codes else _LIFTED_BY_CALLERS)


def _rests_on_unseen_code(call: GradientCall) -> bool:
    return Trait.UNSEEN in follow(call).traits
