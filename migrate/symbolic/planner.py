"""Plan the sites whose tensors are symbolic, and add the result to the plan for the others.

A site is first tried as part of a function. If that fails, it is tried as a tape in the graph.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Collection, Iterator

from migrate.analysis.entries import Analysis, Site, analyse_within
from migrate.analysis.reach import Reach
from migrate.analysis.trace import GradientCall, Run, Switch
from migrate.plan import switches
from migrate.plan.flow import follow
from migrate.plan.hazards import skimmed_runs
from migrate.plan.names import Names
from migrate.plan.records import Finding, Plan, Refusal
from migrate.symbolic import contents, hazards, suppliers
from migrate.symbolic.assembly import Assembly, UnitRefusal, require_changeable
from migrate.symbolic.facts import Sink, Sort
from migrate.symbolic.libraries import is_public_run, public_entries, reach_of
from migrate.symbolic.observer import Observer
from migrate.symbolic.units import Unit, function_unit, graph_unit

_SWITCH = Switch.RESOURCE_VARIABLES
_IN_LAYER = Finding("RT230", "the gradient is part of a Keras loss or layer")


class SymbolicPlanner:
    def __init__(self, analysis: Analysis, sites: Collection[Site]) -> None:
        self.project, self.hopeless = analysis.project, dict[Site, Finding]()
        self.calls: dict[Site, list[GradientCall]]
        reach = reach_of(self.project, sites)
        # In a library, a call from outside often decides the outcome, whoever else calls.
        if entries := public_entries(self.project, reach):
            self._analyse(sites, entries)
            self.hopeless = {site: why for site in sites if (why := self._obstacle(site))}
            sites = [site for site in sites if site not in self.hopeless]
            if all(map(self._takes_any_model, sites)):
                self.calls = {site: self.calls[site] for site in sites}
                return
            reach = reach_of(self.project, sites) if self.hopeless else reach
        self._analyse(sites, reach)

    def _analyse(self, sites: Collection[Site], reach: Reach) -> None:
        observer = Observer()
        self.facts = observer.facts
        self.analysis = analyse_within(self.project, reach, observer)
        executions = defaultdict(list)
        for call in self.analysis.trace.calls:
            executions[call.place.node].append(call)
        self.calls = {site: executions[site.call] for site in sites}
        self.sinks: dict[GradientCall, list[Sink]] = defaultdict(list)
        for sink in self.facts.sinks:
            for node in self.facts.behind(sink.fetched, Sort.DERIVED):
                if node.gradient:
                    self.sinks[node.gradient].append(sink)
        self.updating = {node.gradient for node in self.facts.behind(self.facts.updaters)}
        self.in_models = {node.gradient for node in self.facts.behind(self.facts.models)}
        self._units: dict[Sink | GradientCall, Unit | Refusal] = {}
        self._switching: dict[GradientCall, list[Finding]] = {}

    def extend(self, plan: Plan, wanted: Collection[Site], assume: bool) -> Plan:
        """Without `assume`, a site that rests on an assumption is left out."""
        plan.refusals = {s: found for s, found in plan.refusals.items() if s not in self.calls}
        plan.refusals |= self.hopeless
        active = [site for site in self.calls if site in wanted]
        in_graph: dict[Site, Finding] = {}  # each with the reason why no function can serve
        while True:
            units, failures = self._gather(active, in_graph)
            assumed = {site: [*self._assumptions(site, units[site], in_graph)] for site in units}
            try:
                assembly = Assembly(
                    self.analysis, self.facts, [] if failures else _distinct(units), plan
                )
            except UnitRefusal as error:
                failed = error.unit.supplies or error.unit
                failures = {site: error.finding for site in units if failed in units[site]}
            for site, finding in failures.items():
                if site not in in_graph:
                    in_graph[site] = finding
                else:
                    plan.refusals[site] = finding if self._keeps_session(site) else in_graph[site]
                    active.remove(site)
            doubted = {site: found for site, found in assumed.items() if found and not failures}
            plan.assumptions |= {site: _one_of_each(found) for site, found in doubted.items()}
            if not failures and (assume or not doubted):
                break
            active = [site for site in active if site not in doubted]
        self._add_switches(plan, _distinct(units))
        assembly.add_to(plan)
        plan.rewritten |= frozenset(active)
        for site in active:
            plan.notes[site] = _one_of_each([*assembly.notes(units[site])])
        return plan

    def _from_outside(self, site: Site) -> tuple[list[GradientCall], list[Sink]]:
        calls = [call for call in self.calls[site] if is_public_run(self.project, call.run)]
        return calls, [sink for call in calls for sink in self.sinks[call]]

    def _obstacle(self, site: Site) -> Finding | None:
        """What rules out both a function and a tape in the graph, in a call from outside."""
        calls, sinks = self._from_outside(site)
        if self._is_in_layer(calls):
            return _IN_LAYER
        if self._is_only_given_tensors(site):
            return Finding("RT204", "the tensors come from callers, and the file evaluates nothing")
        as_function, in_graph = (
            next((u.finding for u in map(self._tried, keys) if isinstance(u, Refusal)), None)
            for keys in (sinks, calls)
        )
        if not (as_function and in_graph):
            return None
        return in_graph if self._keeps_session(site) else as_function

    def _is_only_given_tensors(self, site: Site) -> bool:
        """Whether, as far as its own file shows, the call has no source of its own and no use."""
        calls = self.calls[site]
        sources = (node for call in calls for node in call.sources)
        is_given = any(Sort.FOREIGN in self.facts.sort(node) for node in sources)
        is_used = any(self.sinks[call] or call in self.updating for call in calls)
        return is_given and not is_used and self.project.is_library(site.source)

    def _takes_any_model(self, site: Site) -> bool:
        """Whether the site needs proof anyway, and other callers only show more such models."""
        calls, sinks = self._from_outside(site)
        units = [*map(self._tried, calls), *map(self._tried, sinks)]
        found = [unit for unit in units if isinstance(unit, Unit)]
        return bool(found) and all(
            any(contents.is_unseen_model(self.facts, node) for node in unit.behind)
            for unit in found
        )

    def _is_in_layer(self, calls: list[GradientCall]) -> bool:
        return any(
            c in self.in_models or hazards.is_in_layer_or_loss(self.facts, c, bool(self.sinks[c]))
            for c in calls
        )

    def _gather(
        self, active: list[Site], in_graph: Collection[Site]
    ) -> tuple[dict[Site, list[Unit]], dict[Site, Finding]]:
        units, failures = {}, {}
        in_functions = {site.call for site in active if site not in in_graph}
        for site in active:
            try:
                found = self._units_of(site, site in in_graph)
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

    def _keeps_session(self, site: Site) -> bool:
        """Whether the program needs a graph for this gradient, however it is taken."""
        calls = self.calls[site]
        return any(c in self.updating or any(s.is_session for s in self.sinks[c]) for c in calls)

    def _units_of(self, site: Site, in_graph: bool) -> list[Unit]:
        calls = self.calls[site]
        if not calls:
            raise Refusal("RT217", "no way to reach this call was found")
        if self._is_in_layer(calls):
            raise Refusal(_IN_LAYER.code, _IN_LAYER.message)
        sinks = [sink for call in calls for sink in self.sinks[call]]
        if not sinks and not self._keeps_session(site):
            raise Refusal("RT204", "no K.function or session.run in sight evaluates this gradient")
        if in_graph:
            return [self._unit(call) for call in calls]
        if any(call in self.updating for call in calls) or not all(sink.function for sink in sinks):
            raise Refusal("RT233", "the gradient is evaluated in a Session")
        # Every execution of an evaluating call gets the same new text.
        texts = {sink.call for sink in sinks}
        units = [self._unit(sink) for sink in self.facts.sinks if sink.call in texts]
        covered = {call for unit in units for call in unit.gradients}
        for step in (call.frame.called_in for call in calls if call not in covered):
            message = "the gradient is also built where nothing evaluates it"
            raise Refusal("RT234", message, step.place if step else None)
        return units

    def _tried(self, key: Sink | GradientCall) -> Unit | Refusal:
        if key not in self._units:
            try:
                self._units[key] = self._checked_unit(key)
            except Refusal as refusal:
                self._units[key] = refusal
        return self._units[key]

    def _unit(self, key: Sink | GradientCall) -> Unit:
        found = self._tried(key)
        if isinstance(found, Refusal):
            raise found
        return found

    def _checked_unit(self, key: Sink | GradientCall) -> Unit:
        facts = self.facts
        unit = function_unit(facts, key) if isinstance(key, Sink) else graph_unit(facts, key)
        unit.supplier = suppliers.find(facts, unit)
        if not unit.gradients:
            raise Refusal("RT233", "this also evaluates tensors without the gradient", unit.place)
        hazards.check(facts, unit)
        if unit.supplier:
            hazards.check(facts, unit.supplier)
            unit.assumptions += unit.supplier.assumptions
        unit.assumptions += contents.old_versions(self.project, facts, unit)
        return unit

    def _assumptions(
        self, site: Site, units: list[Unit], in_graph: dict[Site, Finding]
    ) -> Iterator[Finding]:
        yield from (finding for unit in units for finding in unit.assumptions)
        own = Site(site.source, site.call, site.function, tuple(self.calls[site]))
        yield from (finding for _, finding in skimmed_runs(self.analysis, own))
        if site in in_graph and not self._keeps_session(site):
            why = in_graph[site]
            message = f"assumes that eager execution stays off, as {why.message}"
            yield Finding("RT131", message, why.place)
        runs = self._needing_resources(units)
        for call in (call for call in self.calls[site] if call.run in runs):
            if call not in self._switching:
                self._switching[call] = [
                    *switches.assumptions(self.analysis, follow(call), _SWITCH)
                ]
            yield from self._switching[call]

    def _needing_resources(self, units: list[Unit]) -> dict[Run, None]:
        needy = (u for u in units if contents.needs_resource_variables(self.project, self.facts, u))
        return {unit.gradients[0].run: None for unit in needy}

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
