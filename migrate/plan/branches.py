"""What v2 loops and branches cannot do under a tape, or do otherwise than v1's."""

import re
from collections.abc import Iterator
from functools import lru_cache

from migrate.analysis.entries import Analysis
from migrate.analysis.project import Project
from migrate.analysis.trace import Run, Switch
from migrate.analysis.values import CONTROL_FLOW, Kind, Node, Trait, aliases, ancestors
from migrate.plan import unconnected
from migrate.plan.flow import LOOPS, Flow, descendants, differentiated, place_of, sources_of
from migrate.plan.records import Finding, Hazard
from migrate.plan.runtime import is_written_for_tf1, last_setting, may_be_tf1

_SEES_SPARSITY = re.compile(rb"global_norm|\.indices\b|(Momentum|RMSProp|Adadelta|Lazy\w+)Opt")


def differentiated_again(flow: Flow) -> Node | None:
    """A branch that an earlier gradient, which adds outputs to its op, has gone back through."""
    call = flow.call
    if Trait.BRANCH not in flow.traits_behind:
        return None
    calls = [other for other in call.run.calls if other.time <= call.time]
    earlier = [node for other in calls if other is not call for node in other.targets]
    earlier += [node for time, nodes in call.run.optimised if time < call.time for node in nodes]
    crossed = ancestors(earlier)
    # A tape goes back through all that it recorded, also for the sources of other calls.
    recorded = descendants(sources_of(calls), flow.behind)
    return next((n for n in recorded if Trait.BRANCH in n.traits and n in crossed), None)


def on_tf1(analysis: Analysis, flow: Flow) -> Iterator[Finding]:
    call = flow.call
    setting = last_setting(call.run, Switch.CONTROL_FLOW_V2)
    has_v1_loops = may_be_tf1(analysis.project, call.run) and not (setting and setting[0])
    if has_v1_loops and (loop := _loop_behind_a_gradient(call.run)):
        message = "a second derivative through a v1 loop may lose a term that a rewrite brings back"
        yield Finding("RT105", message, place_of(loop))
    if has_v1_loops and flow.traits & CONTROL_FLOW and (late := _optimised_late(call.run)):
        message = "needs v2 control flow, and an optimiser goes through a loop that a Session ran"
        yield Finding("RT105", message, place_of(late))
    if has_v1_loops and (lookup := _sparse_in_a_loop(flow)):
        message = "needs v2 control flow, which may make a sparse gradient from a loop dense"
        yield Finding("RT105", message, place_of(lookup))
    if not is_written_for_tf1(analysis.project, call.run):
        return
    problems = [(differentiated_again(flow), "differentiates one branch twice")]
    last_run = max((time for time in call.run.session_runs if time < call.time), default=0)
    for node in (node for node in flow.path if node.traits & CONTROL_FLOW):
        if node.time < last_run:
            what = "runs a Session between making a loop or branch and differentiating it"
            problems.append((node, what))
    if flow.traits & CONTROL_FLOW:  # the switch reaches the loops of the other calls too
        problems.append((_loop_on_doubles(call.run), "reads a float64 variable in a loop"))
    for found, what in problems:
        if found:
            message = f"needs v2 control flow, and the program {what}"
            yield Finding("RT105", message, place_of(found))
            return


@lru_cache(maxsize=2)
def hazard_of_switch(project: Project, run: Run, runs: tuple[Run, ...]) -> Hazard | None:
    """Something in the runs that turning on v2 control flow would change."""
    # Nothing changes if no gradient could flow through the loop, as in an input pipeline.
    behind = ancestors(run.without_backprop)
    if any(node in behind for node in (*run.variables, *sources_of(run.calls))):
        return "has a loop with back_prop=False", place_of(run.without_backprop[0])
    for other in runs:
        if other.v1_flow_semantics:
            return other.v1_flow_semantics[0]
        if may_be_tf1(project, other) and (output := unconnected.given_zeros(other)):
            return "would get zeros from a loop or branch where it gets None", place_of(output)
    return None


@lru_cache(maxsize=1)  # the calls of one run come in a row
def _optimised_late(run: Run) -> Node | None:
    """Its gradient adds outputs to a v2 loop or branch, which a Session that has run rejects."""
    for time, targets in run.optimised:
        last_run = max((earlier for earlier in run.session_runs if earlier < time), default=0)
        for node in ancestors(targets) if last_run else ():
            if node.traits & CONTROL_FLOW and node.time < last_run:
                return node
    return None


def _sparse_in_a_loop(flow: Flow) -> Node | None:
    """A sparse gradient's norm counts repeated rows one by one, and momentum skips absent ones."""
    run = flow.call.run
    found = next((node for node in flow.path if node.at in run.lookups_in_loops), None)
    return found if found and any(_SEES_SPARSITY.search(s.raw) for s in run.sources) else None


@lru_cache(maxsize=1)
def _loop_behind_a_gradient(run: Run) -> Node | None:
    """A v1 TensorArray sorts its gradients by op name, which a second derivative upsets.

    There the original is wrong and the rewrite right, but the numbers change. Even a call off the
    loop matters, because later calls' ops get other names without it.
    """
    if not any(node.gradient for node in ancestors(t for c in run.calls for t in c.targets)):
        return None
    for call in run.calls:
        path = descendants(aliases(call.sources), ancestors(call.targets))
        behind = ancestors(node for node in path if node.gradient)
        if loop := next((n for n in path if n.traits & LOOPS and n in behind), None):
            return loop
    return None


def _loop_on_doubles(run: Run) -> Node | None:
    behind = differentiated(run)
    doubles = [node for node in behind if node.kind is Kind.VARIABLE and _is_double(node)]
    return next((n for n in descendants(doubles, behind) if n.traits & LOOPS), None)


def _is_double(variable: Node) -> bool:
    """NumPy's default dtype counts too, unless the declaration names another."""
    text = variable.source.document.source(variable.at) if variable.at else ""
    return "float64" in text or ("np." in text and "float32" not in text)
