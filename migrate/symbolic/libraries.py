"""In a library, a call from outside often decides the outcome, whoever else calls."""

from ast import ClassDef
from dataclasses import replace

from migrate.analysis.entries import Site
from migrate.analysis.project import Project
from migrate.analysis.reach import Reach, is_public
from migrate.analysis.syntax import Definition
from migrate.analysis.trace import GradientCall
from migrate.plan.records import Finding, Refusal
from migrate.symbolic.contents import is_unseen_model
from migrate.symbolic.executions import NOT_EVALUATED, Executions, Way
from migrate.symbolic.facts import Sink, Sort
from migrate.symbolic.units import Unit


def is_worth_a_look(site: Site) -> bool:
    """A file without Keras that was too long to follow once gets no rewrite by default."""
    return site.source.contains("keras") or not any(call.run.skimmed for call in site.executions)


def public_entries(project: Project, reach: Reach) -> Reach | None:
    """The functions in the library files that hold the calls; None if that saves nothing."""
    homes = {place.source for place in reach.suspects if project.is_library(place.source)}
    functions = {node: source for node, source in reach.functions.items() if source in homes}
    if not functions or len(functions) == len(reach.functions):
        return None
    callers: dict[object, dict[object, None]] = {
        item: {
            caller: None for caller in own if caller in functions or isinstance(caller, ClassDef)
        }
        for item, own in reach.callers.items()
    }
    return replace(reach, functions=functions, scripts={}, callers=callers)


def obstacle(public: Executions, site: Site) -> Finding | None:
    """What rules out every way, in a call from outside."""
    every, calls = public.calls[site], from_outside(public, site)
    is_given = any(Sort.FOREIGN in public.facts.sort(n) for call in every for n in call.sources)
    if (
        is_given
        and public.project.is_library(site.source)
        and public.setting(every) is NOT_EVALUATED
    ):
        return NOT_EVALUATED
    failures = []
    for way in public.ways(site, calls):
        tried = (public.tried(way, key) for key in _keys(public, calls, way))
        refusal = next((found for found in tried if isinstance(found, Refusal)), None)
        if refusal is None:
            return None
        failures.append(refusal.finding)
    return public.obstacle(site, calls, failures)


def takes_any_model(public: Executions, site: Site) -> bool:
    """Whether the site needs proof anyway, and other callers only show more such models."""
    calls = from_outside(public, site)
    ways = public.ways(site, calls)
    tried = (public.tried(way, key) for way in ways for key in _keys(public, calls, way))
    units = [unit for unit in tried if isinstance(unit, Unit)]
    return bool(units) and all(
        any(is_unseen_model(public.facts, node) for node in unit.behind) for unit in units
    )


def from_outside(public: Executions, site: Site) -> list[GradientCall]:
    return [
        call
        for call in public.calls[site]
        if isinstance(function := call.run.outside_function, Definition)
        if is_public(public.project, call.run.entry, function)
    ]


def _keys(public: Executions, calls: list[GradientCall], way: Way) -> list[Sink | GradientCall]:
    return [s for call in calls for s in public.sinks[call]] if way is Way.FUNCTION else [*calls]
