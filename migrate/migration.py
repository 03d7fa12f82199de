"""From a project to its migrated files: analyse, plan, edit, and check our own work."""

from collections.abc import Collection
from pathlib import Path

from migrate import second_run, survey
from migrate.analysis.entries import Site, analyse
from migrate.analysis.project import Project, Source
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
        self.project = project
        self.planner = (
            Planner(analyse(project)) if is_thorough else survey.plan_for_default(project)
        )
        self.analysis = self.planner.analysis
        self._faults: dict[Site, Finding] = {}
        refusals = self.planner.plan([], assume=True).refusals
        self._symbolic = None
        if symbolic := [site for site, finding in refusals.items() if finding.code == "RT204"]:
            from migrate.symbolic.planner import SymbolicPlanner

            self._symbolic = SymbolicPlanner(self.analysis, symbolic)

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
        if not (sites := second_run.may_be_freed(self.planner, left, plan, widest, contents)):
            return {}
        faulty = {site.source.path for site in self._faults}
        touched = {
            s.path
            for site in second_run.rewrites(self.analysis, sites, contents, unsafe)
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


def _edited(source: Source, edits: list[Edit]) -> bytes:
    from migrate.edit.apply import apply  # LibCST is slow to import

    raw = apply(source, edits)
    if fault := fault_of(source, Source(source.path, raw)):
        raise ValueError(fault)
    return raw
