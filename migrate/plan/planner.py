"""Plan the rewrite of a set of sites together, leaving out those that turn out not to work."""

import ast
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress

from migrate.analysis.entries import Analysis, Site
from migrate.analysis.trace import GradientCall, Run, Step
from migrate.analysis.values import NO_TRAITS, Kind, Trait
from migrate.plan import (
    arguments,
    branches,
    enclosures,
    grouping,
    hazards,
    higher_order,
    loop_bodies,
    routes,
    side_paths,
    skimmed,
    switches,
    watches,
)
from migrate.plan.blocks import Writer
from migrate.plan.carrying import Carrier
from migrate.plan.flow import Flow, follow
from migrate.plan.names import Names
from migrate.plan.records import Finding, Plan, Refusal, require_changeable
from migrate.plan.runtime import may_be_tf1
from migrate.plan.switching import Switcher
from migrate.plan.tapes import Form, Replan, Setbacks, Tape, Use
from migrate.plan.watchable import Validity


class Planner:
    def __init__(self, analysis: Analysis) -> None:
        self.analysis = analysis
        self._flows: dict[GradientCall, Flow] = {}
        self.validity: Validity = {}
        self.enclosures: dict[Site, dict[ast.AST, enclosures.Enclosure]] = defaultdict(dict)
        self._hopeless: dict[Site, Finding] = {}
        for site in analysis.sites:
            try:
                self._screen(site)
            except Refusal as refusal:
                self._hopeless[site] = refusal.finding

    def flow(self, call: GradientCall) -> Flow:
        if call not in self._flows:
            self._flows[call] = follow(call)
        return self._flows[call]

    def is_hopeless(self, site: Site) -> bool:
        return site in self._hopeless

    def _screen(self, site: Site) -> None:
        """Raise for the obstacles that do not depend on what else is rewritten."""
        if site.function == "keras":
            raise Refusal("RT204", "K.gradients works on symbolic Keras tensors")
        if not site.executions:
            raise Refusal("RT217", "no way to reach this call was found")
        for call in site.executions:
            enclosed = enclosures.find(self.analysis, self.flow(call))
            hazards.refuse(self.analysis, self.flow(call), enclosed)
            self.enclosures[site] |= {found.node: found for found in enclosed.values()}
        arguments.refuse(site)

    def plan(self, sites: Iterable[Site], assume: bool) -> Plan:
        """Without `assume`, a site that rests on an assumption is left out too."""
        refusals = dict(self._hopeless)
        assumptions: dict[Site, list[Finding]] = {}
        active = [site for site in sites if site not in refusals]
        earlier: dict[GradientCall, list[Step]] = defaultdict(list)
        not_kept: set[Site] = set()
        while True:
            attempt = _Attempt(self, active, earlier, not_kept, assume)
            with suppress(Replan):
                plan = attempt.run()
                plan.rewritten, plan.refusals = frozenset(active), refusals
                plan.assumptions = assumptions | plan.assumptions
                return plan
            refusals |= {site: error.finding for site, error in attempt.setbacks.refused.items()}
            assumptions |= {} if assume else attempt.plan.assumptions
            active = [site for site in active if site not in refusals and site not in assumptions]


class _Attempt:
    def __init__(
        self,
        planner: Planner,
        sites: list[Site],
        earlier: dict[GradientCall, list[Step]],
        not_kept: set[Site],
        assume: bool,
    ) -> None:
        self.planner, self.analysis = planner, planner.analysis
        self.earlier, self.not_kept, self.assume = earlier, not_kept, assume
        self.plan, self.setbacks = Plan(), Setbacks()
        self.names = Names(self.plan)
        self.control_flow: dict[Use, Trait] = {}
        self.uses = {
            site: [
                Use(site, planner.flow(call), planner.flow(call).steps + earlier[call])
                for call in site.executions
            ]
            for site in sites
        }

    def run(self) -> Plan:
        self._judge_paths()
        self._checkpoint()
        routes.choose(self.analysis, self.uses, self.not_kept, self.setbacks)
        self._checkpoint()
        tapes = grouping.group(self.analysis, self.uses, self.not_kept, self.setbacks)
        self._checkpoint()
        for tape in tapes:
            self._watch(tape)
        self._checkpoint()
        switcher = Switcher(self.analysis, self.plan, self.names)
        tape_of = {use: tape for tape in tapes for use in tape.uses}
        for use in self._all_uses():
            self._switch(tape_of.get(use), use, switcher)
        self._checkpoint()
        self._write(tapes, switcher.finish())
        self._checkpoint()
        return self.plan

    def _checkpoint(self) -> None:
        self.setbacks.changed |= bool(self.plan.assumptions) and not self.assume
        self.setbacks.check()

    def _all_uses(self) -> list[Use]:
        return [use for own in self.uses.values() for use in own]

    def _judge_paths(self) -> None:
        migrated = {site.call for site in self.uses}
        for site in self.uses:
            for run, finding in skimmed.runs_to(self.analysis, site):
                if not skimmed.was_done_with(self.analysis, site, run):
                    self.plan.assume(site, finding)
            for finding in arguments.assumptions(site):
                self.plan.assume(site, finding)
        for use in self._all_uses():
            try:
                self.control_flow[use] = higher_order.refuse(
                    self.analysis, use.flow, self.planner.flow, lambda c: c.place.node in migrated
                )
            except Refusal as refusal:
                self.setbacks.refuse([use.site], refusal)
            if use in self.control_flow and loop_bodies.hides_a_source(use.flow):
                self.control_flow[use] |= Trait.QUIET_LOOP
            repeats = branches.on_tf1(self.analysis, use.flow)
            for finding in (*hazards.assumptions(self.analysis, use.flow), *repeats):
                self.plan.assume(use.site, finding)

    def _watch(self, tape: Tape) -> None:
        for use in tape.uses:
            try:
                watches.add_watches(self.analysis, tape, use, self.planner.validity)
            except watches.StartEarlier as wish:
                self.setbacks.changed = True
                if wish.step in use.recorded:
                    self.setbacks.refuse(
                        [use.site], Refusal("RT212", "the source is made too early to watch")
                    )
                self.earlier[use.flow.call].append(wish.step)
            except Refusal as refusal:
                self._refuse([use], refusal)

    def _refuse(self, uses: list[Use], refusal: Refusal) -> None:
        if any(use.form is Form.KEPT for use in uses):
            grouping.give_up_keeping(uses, self.not_kept, self.setbacks)
        else:
            self.setbacks.refuse([use.site for use in uses], refusal)

    def _switch(self, tape: Tape | None, use: Use, switcher: Switcher) -> None:
        control_flow = self.control_flow[use]
        control_flow |= side_paths.control_flow(tape, use) if tape else NO_TRAITS
        needed = switches.needed(self.analysis.project, use.flow, control_flow)
        if use.flow.call.run.skimmed and (needed or not self._is_local(tape, use)):
            for _, finding in skimmed.runs_to(self.analysis, use.site):
                self.plan.assume(use.site, finding)
        try:
            switcher.provide(use, needed)
        except Refusal as refusal:
            self.setbacks.refuse([use.site], refusal)

    def _is_local(self, tape: Tape | None, use: Use) -> bool:
        """Whether every edit for the call is in its own function."""
        if use.form is not Form.NEARBY or use.hops or self.planner.enclosures[use.site]:
            return False
        return tape is not None and not any(watch.carried_by for watch in tape.inner_watches)

    def _write(self, tapes: list[Tape], switched: set[Run]) -> None:
        project = self.analysis.project
        carrier = Carrier(self.analysis, self.plan, self.names)
        carried = [(use.site, use.carriers) for use in self._all_uses() if use.form is Form.PASSED]
        carried += [(s, w.carried_by) for t in tapes for w in t.inner_watches for s in t.sites]
        carrier.declare(carried)
        gated = {use.site for use in self._all_uses() if self._must_gate(use, switched)}
        writer = Writer(self.analysis, self.plan, self.names, carrier, gated)
        for site, frames in carried:
            try:
                for run, finding in skimmed.runs_to(self.analysis, site) if frames else ():
                    if not run.is_finished:
                        raise Refusal("RT217", f"its callers have to change, but {finding.message}")
                for frame in frames:
                    for source in carrier.homes(frame):
                        require_changeable(self.analysis.project, source)
            except Refusal as refusal:
                self.setbacks.refuse([site], refusal)
        tapes.sort(
            key=lambda t: (t.recordings[0].region.opener.lineno, -t.recordings[0].region.end)
        )
        for tape in tapes:
            try:
                for source in tape.sources:
                    require_changeable(self.analysis.project, source)
                writer.name(tape)
                writer.write(tape)
            except Refusal as refusal:
                self._refuse(tape.uses, refusal)
        for use in self._all_uses():
            try:
                if use.form is Form.PASSED and use.owner is None:
                    writer.call(use, None)
            except Refusal as refusal:
                self.setbacks.refuse([use.site], refusal)
            if use.form is Form.KEPT and any(
                project.is_library(f.source) for f in (*use.frames, use.step.frame)
            ):
                message = (
                    "assumes that outside code builds no part of the forward pass on this object"
                )
                self.plan.assume(use.site, Finding("RT101", message))
            self._add_notes(use, gated)
        writer.finish()
        self._enclose()

    def _enclose(self) -> None:
        done = set()
        for site in self.uses:
            for node, enclosure in self.planner.enclosures[site].items():
                source = enclosure.step.frame.source
                try:
                    require_changeable(self.analysis.project, source)
                except Refusal as refusal:
                    self.setbacks.refuse([site], refusal)
                for finding in enclosures.assumptions(enclosure):
                    self.plan.assume(site, finding)
                for edit in enclosures.edits(enclosure, self.names) if node not in done else ():
                    self.plan.add(source, edit)
                done.add(node)

    def _must_gate(self, use: Use, switched: set[Run]) -> bool:
        """Gating matters only while the backward pass may race with an update of a ref variable."""
        call = use.flow.call
        has_refs = any(
            n.kind is Kind.VARIABLE and Trait.RESOURCE not in n.traits for n in use.flow.behind
        )
        return (
            arguments.asks_for_gating(call)
            and len(call.sources) > 1
            and bool(use.flow.path)
            and has_refs
            and call.run not in switched
            and may_be_tf1(self.analysis.project, call.run)
        )

    def _add_notes(self, use: Use, gated: set[Site]) -> None:
        run = use.flow.call.run
        for finding in arguments.notes(use.site, use.site in gated):
            self.plan.note(use.site, finding)
        seeded = any(name == "set_random_seed" for name, _ in run.settings)
        if seeded and may_be_tf1(self.analysis.project, run):
            message = "on TF 1.15, later random ops draw other numbers from the graph seed"
            self.plan.note(use.site, Finding("RT302", message))
