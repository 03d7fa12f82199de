"""Plan the sites whose tensors are symbolic, and add the result to the plan for the others.

Each site takes the first of its ways that works together with all the other sites.
"""

import ast
from collections.abc import Collection, Iterator
from dataclasses import replace

from migrate import survey
from migrate.analysis.entries import Analysis, Site
from migrate.analysis.reach import Reach, find_reach
from migrate.analysis.trace import GradientCall, Place, Run, Switch
from migrate.plan import skimmed, switches
from migrate.plan.flow import follow
from migrate.plan.names import Names
from migrate.plan.records import Finding, Plan, Refusal, require_changeable
from migrate.symbolic import contents, libraries
from migrate.symbolic.assembly import Assembly, UnitRefusal
from migrate.symbolic.executions import NOT_EVALUATED, Executions, Way
from migrate.symbolic.units import Unit

_SWITCH = Switch.RESOURCE_VARIABLES
_NOT_REACHED = Finding("RT217", "no way to reach this call was found")


class SymbolicPlanner:
    def __init__(self, analysis: Analysis, sites: Collection[Site]) -> None:
        self.project, self.hopeless = analysis.project, dict[Site, Finding]()
        self._switching: dict[GradientCall, list[Finding]] = {}
        self.surveyed = {site for site in sites if survey.is_surveyed(analysis, site)}
        self.sites = [s for s in sites if s not in self.surveyed or libraries.is_worth_a_look(s)]
        if self.surveyed:
            self.seen = Executions(self.project, self.sites, self._reach(thorough=set()))
            widest = self.extend(Plan(), self.sites, assume=True)
            if not any(self._is_promising(widest, site) for site in self.surveyed):
                return
        self.surveyed = set()
        self.seen = self._analyse()

    def _reach(self, thorough: set[ast.AST] | None = None) -> Reach:
        starts = [Place(site.source, site.call) for site in self.sites]
        return find_reach(self.project, starts, thorough)

    def _is_promising(self, widest: Plan, site: Site) -> bool:
        """Whether its callers may earn a surveyed site a rewrite that needs no proof."""
        if site not in widest.rewritten:
            return False
        codes = {finding.code for finding in widest.assumptions.get(site, ())}
        return not codes or not ("RT109" in codes or libraries.from_outside(self.seen, site))

    def _analyse(self) -> Executions:
        reach = self._reach()
        if entries := libraries.public_entries(self.project, reach):
            public = Executions(self.project, self.sites, entries)
            self.hopeless = {s: why for s in self.sites if (why := libraries.obstacle(public, s))}
            self.sites = [site for site in self.sites if site not in self.hopeless]
            if all(libraries.takes_any_model(public, site) for site in self.sites):
                return public
            reach = self._reach() if self.hopeless else reach
        return Executions(self.project, self.sites, reach)

    def extend(self, plan: Plan, wanted: Collection[Site], assume: bool) -> Plan:
        """Without `assume`, a site that rests on an assumption is left out."""
        seen = self.seen
        plan.refusals = {s: found for s, found in plan.refusals.items() if s not in self.sites}
        plan.refusals |= self.hopeless
        plan.refusals |= {site: _NOT_REACHED for site in self.sites if not seen.calls[site]}
        active = [site for site in self.sites if site in wanted and seen.calls[site]]
        active = [site for site in active if assume or site not in self.surveyed]
        ways = {site: seen.ways(site, seen.calls[site]) for site in active}
        failed: dict[Site, list[Finding]] = {site: [] for site in active}
        while True:
            current = {site: ways[site][len(failed[site])] for site in active}
            units, failures = self._gather(current)
            try:
                chosen = [] if failures else _distinct(units)
                assembly = Assembly(seen.analysis, seen.facts, chosen, plan)
            except UnitRefusal as error:
                unit = error.unit.supplies or error.unit
                failures = {site: error.finding for site in units if unit in units[site]}
            for site, finding in failures.items():
                failed[site].append(finding)
                if len(failed[site]) == len(ways[site]):
                    plan.refusals[site] = seen.obstacle(site, seen.calls[site], failed[site])
                    active.remove(site)
            if failures:
                continue
            assumed = {s: [*self._assumptions(s, units[s], current[s], failed[s])] for s in units}
            doubted = {site: _one_of_each(found) for site, found in assumed.items() if found}
            plan.assumptions |= doubted
            if assume or not doubted:
                break
            active = [site for site in active if site not in doubted]
        self._add_switches(plan, chosen)
        assembly.add_to(plan)
        plan.rewritten |= frozenset(active)
        for site in active:
            plan.notes[site] = _one_of_each([*assembly.notes(units[site])])
        return plan

    def _gather(self, ways: dict[Site, Way]) -> tuple[dict[Site, list[Unit]], dict[Site, Finding]]:
        units, failures = {}, {}
        in_functions = {site.call for site, way in ways.items() if way is Way.FUNCTION}
        for site, way in ways.items():
            try:
                found = self.seen.units(self.seen.calls[site], way)
                for call in (call for unit in found if unit.feeds for call in unit.gradients):
                    if call.place.node not in in_functions:
                        message = "it is evaluated along with a gradient that stays in the graph"
                        raise Refusal("RT234", message, call.place)
                for run in self._needing_resources(found):
                    require_changeable(self.project, switches.position(run, _SWITCH)[0])
                units[site] = found
            except Refusal as refusal:
                failures[site] = refusal.finding
        return units, failures

    def _assumptions(
        self, site: Site, units: list[Unit], way: Way, failed: list[Finding]
    ) -> Iterator[Finding]:
        seen, calls = self.seen, self.seen.calls[site]
        setting = seen.setting(calls)
        yield from (finding for unit in units for finding in unit.assumptions)
        own = replace(site, executions=tuple(calls))
        yield from (finding for _, finding in skimmed.runs_to(seen.analysis, own))
        if way is not Way.FUNCTION and (setting or not seen.keeps_session(site)):
            why = setting or failed[0]
            message = f"assumes that eager execution stays off, as {why.message}"
            yield Finding("RT131", message, why.place)
        if way is Way.SECOND_CALL and setting is NOT_EVALUATED:
            message = "assumes that whoever evaluates it feeds no inner tensor, and has dropout off"
            yield Finding("RT132", message)
        runs = self._needing_resources(units)
        for call in (call for call in calls if call.run in runs):
            if call not in self._switching:
                self._switching[call] = [
                    *switches.assumptions(seen.analysis, follow(call), _SWITCH)
                ]
            yield from self._switching[call]

    def _needing_resources(self, units: list[Unit]) -> dict[Run, None]:
        return {
            unit.gradients[0].run: None
            for unit in units
            if contents.needs_resource_variables(self.project, self.seen.facts, unit)
        }

    def _add_switches(self, plan: Plan, units: list[Unit]) -> None:
        done = {added.place.source for added in plan.switches if added.switch is _SWITCH}
        runs = (run for run in self._needing_resources(units) if switches.home(run) not in done)
        own = Plan()
        switches.add(own, Names(own), [(run, _SWITCH) for run in runs])
        plan.switches += own.switches
        for source, edits in own.edits.items():
            for edit in edits:
                if edit not in plan.edits.get(source, []):
                    plan.add(source, edit)


def _distinct(units: dict[Site, list[Unit]]) -> list[Unit]:
    found = (unit for own in units.values() for unit in own)
    return list(dict.fromkeys(u for unit in found for u in (unit.supplier, unit) if u))


def _one_of_each(findings: list[Finding]) -> list[Finding]:
    return list({finding.code: finding for finding in reversed(findings)}.values())[::-1]
