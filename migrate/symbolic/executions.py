"""One run of the analysis through the Keras lens, and the units that each site can have in it."""

from collections import defaultdict
from collections.abc import Collection
from enum import Enum, auto

from migrate.analysis.entries import Site, analyse_within
from migrate.analysis.project import Project
from migrate.analysis.reach import Reach
from migrate.analysis.trace import GradientCall
from migrate.plan.records import Finding, Refusal
from migrate.symbolic import contents, hazards, suppliers
from migrate.symbolic.facts import Sink, Sort
from migrate.symbolic.observer import Observer
from migrate.symbolic.recording import recorded_unit
from migrate.symbolic.units import Unit, function_unit, graph_unit


class Way(Enum):
    """From the best to the last resort. Only a function also runs eagerly."""

    FUNCTION = auto()
    SECOND_CALL = auto()
    IN_PLACE = auto()


IN_LAYER = Finding("RT230", "the gradient is part of a Keras loss or layer")
NOT_EVALUATED = Finding("RT204", "no K.function or session.run in sight evaluates this gradient")


class Executions:
    def __init__(self, project: Project, sites: Collection[Site], reach: Reach) -> None:
        observer = Observer()
        self.project, self.facts = project, observer.facts
        self.analysis = analyse_within(project, reach, observer)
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
        self._in_models = {node.gradient for node in self.facts.behind(self.facts.models)}
        self._units: dict[tuple[Way, Sink | GradientCall], Unit | Refusal] = {}

    def keeps_session(self, site: Site) -> bool:
        """Whether the program needs a graph for this gradient, however it is taken."""
        calls = self.calls[site]
        return any(c in self.updating or any(s.is_session for s in self.sinks[c]) for c in calls)

    def setting(self, calls: list[GradientCall]) -> Finding | None:
        """What rules out a function, before any statement is looked at."""
        for call in calls:
            is_evaluated = bool(self.sinks[call])
            if call in self._in_models or hazards.is_in_layer_or_loss(
                self.facts, call, is_evaluated
            ):
                return IN_LAYER
        is_used = any(self.sinks[call] or call in self.updating for call in calls)
        return None if is_used else NOT_EVALUATED

    def ways(self, site: Site, calls: list[GradientCall]) -> list[Way]:
        setting = self.setting(calls)
        if setting is None:
            return list(Way)
        # With tf.gradients and no K.function, an `.output` may not be a Keras model's at all.
        may_call_again = setting is NOT_EVALUATED and site.function == "keras"
        return [Way.IN_PLACE, *[Way.SECOND_CALL] * may_call_again]

    def obstacle(self, site: Site, calls: list[GradientCall], failures: list[Finding]) -> Finding:
        """What to say when every way has failed."""
        return self.setting(calls) or failures[self.keeps_session(site)]

    def units(self, calls: list[GradientCall], way: Way) -> list[Unit]:
        if way is not Way.FUNCTION:
            return [self.unit(way, call) for call in calls]
        sinks = [sink for call in calls for sink in self.sinks[call]]
        if any(call in self.updating for call in calls) or not all(sink.function for sink in sinks):
            raise Refusal("RT233", "the gradient is evaluated in a Session")
        # Every execution of an evaluating call gets the same new text.
        texts = {sink.call for sink in sinks}
        units = [self.unit(way, sink) for sink in self.facts.sinks if sink.call in texts]
        covered = {call for unit in units for call in unit.gradients}
        for step in (call.frame.called_in for call in calls if call not in covered):
            message = "the gradient is also built where nothing evaluates it"
            raise Refusal("RT234", message, step.place if step else None)
        return units

    def tried(self, way: Way, key: Sink | GradientCall) -> Unit | Refusal:
        if (way, key) not in self._units:
            try:
                self._units[way, key] = self._checked_unit(way, key)
            except Refusal as refusal:
                self._units[way, key] = refusal
        return self._units[way, key]

    def unit(self, way: Way, key: Sink | GradientCall) -> Unit:
        found = self.tried(way, key)
        if isinstance(found, Refusal):
            raise found
        return found

    def _checked_unit(self, way: Way, key: Sink | GradientCall) -> Unit:
        facts = self.facts
        if isinstance(key, Sink):
            unit = function_unit(facts, key)
        elif way is Way.SECOND_CALL:
            unit = graph_unit(facts, key)
        else:
            return recorded_unit(facts, key)
        unit.supplier = suppliers.find(facts, unit)
        if not unit.gradients:
            raise Refusal("RT233", "this also evaluates tensors without the gradient", unit.place)
        hazards.check(facts, unit)
        if unit.supplier:
            hazards.check(facts, unit.supplier)
            unit.assumptions += unit.supplier.assumptions
        unit.assumptions += contents.old_versions(self.project, facts, unit)
        return unit
