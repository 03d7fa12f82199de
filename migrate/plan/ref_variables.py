"""Make the sources resource variables, and no variable that the program needs to be a ref.

Either the switch is turned on and those stay refs, or it stays off and the sources ask for it.
"""

import ast
from collections.abc import Iterable, Iterator
from functools import lru_cache

from migrate.analysis.entries import Analysis
from migrate.analysis.project import Project
from migrate.analysis.reach import spelling
from migrate.analysis.switch_effects import GLOBAL_STEP
from migrate.analysis.trace import Place, Reliance, Run, Step, Trace
from migrate.analysis.values import Kind, Node, Trait, aliases
from migrate.plan import declarations, reliance
from migrate.plan.flow import Flow, sources_of
from migrate.plan.names import Names
from migrate.plan.records import Block, Edit, Finding, Hazard, Plan


def _relied_on(project: Project, runs: Iterable[Run]) -> Iterator[tuple[Run, Reliance]]:
    for run in runs:
        for found in reliance.on_one_variable(project, run):
            yield run, found


def hazard_of_switch(
    analysis: Analysis, flow: Flow, runs: tuple[Run, ...], keeps_refs: bool
) -> Hazard | None:
    """Something in the runs that turning on resource variables would change."""
    unmet = _first_unmet(analysis.project, analysis.trace, runs, keeps_refs)
    return unmet or next(reliance.on_any_variable(flow, runs), None)


@lru_cache(maxsize=8)
def _first_unmet(
    project: Project, trace: Trace, runs: tuple[Run, ...], keeps_refs: bool
) -> Hazard | None:
    for run, (variable, what, place) in _relied_on(project, runs):
        if not keeps_refs or not (
            _as_a_ref(project, trace, run, variable) or _step_makers(project, run, variable)
        ):
            return what, place
    return None


def keep_as_refs(
    analysis: Analysis, runs: Iterable[Run], plan: Plan, names: Names
) -> Iterator[Finding]:
    project = analysis.project
    for run, (variable, what, _) in _relied_on(project, runs):
        edits: list[tuple[Place, Edit]] = []
        if declaration := _as_a_ref(project, analysis.trace, run, variable):
            edits.append((declaration, declarations.edit(declaration, resource=False)))
        for step in _step_makers(project, run, variable):
            tf = names.compat_v1(step.frame.source, step)
            header = f"with {tf}.variable_scope({tf}.get_variable_scope(), use_resource=False):"
            edits.append(
                (step.place, Block(step.within.statements, step.index, step.index + 1, header))
            )
        for place, edit in edits:
            plan.add_once(place.source, edit)
            yield Finding("RT303", f"added use_resource=False, because the program {what}", place)


def _step_makers(project: Project, run: Run, variable: Node) -> list[Step]:
    """The statements that may make TensorFlow's global step, if a scope can go around each."""
    if variable.label != GLOBAL_STEP or any(n.label == GLOBAL_STEP for n in run.updated_in_bodies):
        return []
    found = []
    for node in run.variables:
        if node.label != GLOBAL_STEP or node.time > variable.time:
            continue
        step, call = node.step, node.at
        if not (step and isinstance(call, ast.Call) and project.may_change(node.source)):
            return []
        document, statement = node.source.document, step.statement
        is_alone = isinstance(statement, (ast.Assign, ast.Expr)) and statement.value is call
        is_alone &= document.starts_line(statement) and document.ends_line(statement)
        if not (is_alone and (spelling(node.source, call.func) or "").endswith("_global_step")):
            return []
        found.append(step)
    return found


def _as_a_ref(project: Project, trace: Trace, run: Run, variable: Node) -> Place | None:
    """The declaration that can keep the variable a ref."""
    is_shared = Trait.SHARED in variable.traits and "reuse" in run.keywords_seen
    if is_shared or variable.at in _never_refs(trace):
        return None
    return declarations.find(project, run, variable)


@lru_cache(maxsize=1)
def _never_refs(trace: Trace) -> set[ast.AST | None]:
    """A tape cannot differentiate a ref variable, and a v2 loop or branch cannot update one."""
    updated = aliases(node for run in trace.runs for node in run.updated_in_bodies)
    return {node.at for node in (*sources_of(trace.calls), *updated)}


def declarations_of_sources(analysis: Analysis, flow: Flow) -> list[Place]:
    """Where the sources can be made resources, if nothing in sight would notice."""
    project = analysis.project
    places = _declarations(project, flow)
    homes = {place.source for place in places}
    runs = [run for run in analysis.trace.runs if not homes.isdisjoint(run.sources)]
    if not places or any(run.skimmed for run in runs) or any(reliance.on_any_variable(flow, runs)):
        return []
    followed = {source for run in runs for source in run.sources}
    if not all(user in followed for home in homes for user in project.importers(home)):
        return []
    calls = {place.node for place in places}
    for run in runs:
        needed = (found.variable for found in reliance.on_one_variable(project, run))
        if any(same.at in calls for same in declarations.namesakes(run, needed)):
            return []
    return places


def _declarations(project: Project, flow: Flow) -> list[Place]:
    """Empty unless every source that may be a ref has one, outside a library."""
    run = flow.call.run
    found: dict[ast.AST | None, Place] = {}
    sources = (node for node in flow.sources if node.kind is Kind.VARIABLE and node.is_op)
    for variable in declarations.namesakes(run, sources):
        if Trait.RESOURCE not in variable.traits and variable.at not in found:
            place = declarations.find(project, run, variable)
            if place is None or project.is_library(place.source):
                return []
            found[variable.at] = place
    return list(found.values())
