"""From a project to its migrated files: analyse, plan, edit, and check our own work."""

from collections.abc import Collection
from pathlib import Path

from migrate import survey
from migrate.analysis.entries import Site, analyse
from migrate.analysis.project import Project, Source
from migrate.plan.flow import Flow
from migrate.plan.planner import Planner
from migrate.plan.records import Edit, Finding, Plan
from migrate.report.model import Migration
from migrate.results import Decision, locate, summarise
from migrate.soundness import fault_of
from migrate.source.document import Location


class Migrator:
    """Analyses once, then plans for any choice of sites."""

    def __init__(self, project: Project, is_thorough: bool = True) -> None:
        """Unless `is_thorough`, only the rewrites that need no proof may be asked for."""
        self.project, self._is_thorough = project, is_thorough
        self.planner = self._planner(project)
        self.analysis = self.planner.analysis
        self._faults: dict[Site, Finding] = {}
        refusals = self.planner.plan([], assume=True).refusals
        self._symbolic = None
        if symbolic := [site for site, finding in refusals.items() if finding.code == "RT204"]:
            from migrate.symbolic.planner import SymbolicPlanner

            self._symbolic = SymbolicPlanner(self.analysis, symbolic)

    def _planner(self, project: Project) -> Planner:
        return Planner(analyse(project)) if self._is_thorough else survey.plan_for_default(project)

    def _plan(self, sites: list[Site], assume: bool) -> Plan:
        plan = survey.plan(self.planner, sites, assume)
        return self._symbolic.extend(plan, sites, assume) if self._symbolic else plan

    def migrate(self, unsafe: bool = False, only: Collection[Location] | None = None) -> Migration:
        while True:
            sites = [site for site in self.analysis.sites if site not in self._faults]
            widest = self._plan(sites, assume=True)
            safe = self._plan(sites, assume=False) if widest.assumptions else widest
            chosen = widest if unsafe else safe
            if only is not None:
                chosen = self._plan([s for s in sites if locate(s) in only], assume=unsafe)
            contents, faults = self._edit(chosen)
            if not faults and only is None:
                faults = self._second_run(chosen, widest, contents, unsafe)
            if not faults:
                break
            self._blame(chosen, faults)
        return summarise(self.analysis, Decision(widest, safe, chosen, contents, self._faults))

    def _edit(self, plan: Plan) -> tuple[dict[Path, bytes], dict[Path, str]]:
        contents, faults = {}, {}
        for source, edits in plan.edits.items():
            try:
                contents[source.path] = _edited(source, edits)
            except Exception as error:  # a fault of ours must cost one file, not the run
                faults[source.path] = f"the rewritten file fails its check ({error})"
        return contents, faults

    def _second_run(
        self, plan: Plan, widest: Plan, contents: dict[Path, bytes], unsafe: bool
    ) -> dict[Path, str]:
        """The files that running again would change."""
        left = set(self.analysis.sites) - plan.rewritten - self._faults.keys()
        lasting = {s for s, found in widest.assumptions.items() if any(map(_outlasts_edits, found))}
        lasting |= {site for site in left if survey.is_surveyed(self.analysis, site)}
        flows = (
            flow
            for site in left
            if not self.planner.is_hopeless(site)
            for flow in map(self.planner.flow, site.executions)
            if site not in lasting or _uses_a_result(flow, plan)
        )
        involved = {source for flow in flows for source in flow.files}
        if not any(source.path in contents for source in involved):
            return {}
        planner = self._planner(self.project.with_contents(contents))
        again = survey.plan(planner, planner.analysis.sites, assume=unsafe)
        faulty = {site.source.path for site in self._faults}
        touched = {
            s.path
            for site in again.rewritten
            if site.source.path not in faulty
            for c in site.executions
            for s in c.run.sources
        }
        return dict.fromkeys(touched & contents.keys(), "a second run would change more")

    def _blame(self, plan: Plan, faults: dict[Path, str]) -> None:
        for path, cause in faults.items():
            own = [site for site in plan.rewritten if site.source.path == path]
            for site in (
                own
                or [
                    site
                    for site in plan.rewritten
                    if any(source.path == path for c in site.executions for source in c.run.sources)
                ]
                or list(plan.rewritten)
            ):
                self._faults[site] = Finding("RT221", cause)


def _outlasts_edits(assumption: Finding) -> bool:
    """No rewrite of another call brings code or callers into sight."""
    return assumption.code in ("RT101", "RT102", "RT103", "RT106")


def _uses_a_result(flow: Flow, plan: Plan) -> bool:
    """What a tape gives is analysed in another way than what the call before it gave."""
    calls = {site.call for site in plan.rewritten}
    return any(node.gradient and node.gradient.place.node in calls for node in flow.behind)


def _edited(source: Source, edits: list[Edit]) -> bytes:
    from migrate.edit.apply import apply  # LibCST is slow to import

    raw = apply(source, edits)
    if fault := fault_of(source, Source(source.path, raw)):
        raise ValueError(fault)
    return raw
