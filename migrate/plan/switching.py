"""Give each call the resource variables and the v2 control flow that its tape needs."""

from contextlib import suppress

from migrate.analysis.entries import Analysis
from migrate.analysis.trace import Run, Switch
from migrate.plan import (
    declarations,
    ref_variables,
    switches,
)
from migrate.plan.names import Names
from migrate.plan.records import Finding, Plan, Refusal, require_changeable
from migrate.plan.tapes import Use


class Switcher:
    def __init__(self, analysis: Analysis, plan: Plan, names: Names) -> None:
        self.analysis, self.plan, self.names = analysis, plan, names
        self.wanted: dict[tuple[Run, Switch], None] = {}

    def provide(self, use: Use, needed: list[Switch]) -> None:
        if needed == [Switch.RESOURCE_VARIABLES] and self._declare_resources(use):
            return
        for switch in needed:
            self._turn_on(switch, use)

    def finish(self) -> set[Run]:
        """Add the switches to the plan, and give the runs in which all variables are resources."""
        switches.add(self.plan, self.names, list(self.wanted))
        return {run for run, switch in self.wanted if switch is Switch.RESOURCE_VARIABLES}

    def _cost_of(self, switch: Switch, use: Use) -> list[Finding]:
        """The assumptions that the switch rests on. Raises if it has no place."""
        require_changeable(self.analysis.project, switches.position(use.flow.call.run, switch)[0])
        return list(switches.assumptions(self.analysis, use.flow, switch, keeps_refs=True))

    def _turn_on(self, switch: Switch, use: Use) -> None:
        for finding in self._cost_of(switch, use):
            self.plan.assume(use.site, finding)
        run = use.flow.call.run
        self.wanted[run, switch] = None
        if switch is Switch.RESOURCE_VARIABLES:
            runs = switches.affected(self.analysis, run)
            for finding in ref_variables.keep_as_refs(self.analysis, runs, self.plan, self.names):
                self.plan.note(use.site, finding)

    def _declare_resources(self, use: Use) -> bool:
        """Where the switch would be held back, change just the sources, if that is safe."""
        with suppress(Refusal):
            if not self._cost_of(Switch.RESOURCE_VARIABLES, use):
                return False
        places = ref_variables.declarations_of_sources(self.analysis, use.flow)
        for place in places:
            self.plan.add_once(place.source, declarations.edit(place, resource=True))
            message = "added use_resource=True, because a tape cannot differentiate a ref variable"
            self.plan.note(use.site, Finding("RT304", message, place))
        return bool(places)
