"""Calls in the body of a graph loop, as in a Jacobian that is built row by row.

A tape from outside serves them if it records the whole loop, or needs none of the loop's ops.
"""

import ast

from migrate.analysis import syntax
from migrate.analysis.trace import Body, Entered, Frame, Run
from migrate.analysis.values import CONTROL_FLOW, Bound, Function, Kind, Trait, aliases, ancestors
from migrate.plan.flow import Flow, descendants, place_of, sources_of
from migrate.plan.records import Code, Refusal

_PLAIN_LOOPS = ("foldl", "foldr", "map_fn", "scan", "while_loop")


def loop_of(run: Run, frame: Frame) -> Body | None:
    """The loop whose body the frame is. None for a cell that an RNN calls."""
    holding = (body for body in run.bodies if body.start < frame.mark.time < body.end)
    innermost = next(holding, None)
    return innermost if innermost and innermost.frame is frame.caller else None


def refuse_outer_tape(flow: Flow, frame: Frame) -> None:
    """Raise unless a tape from outside this body gives the call's result."""
    run = flow.call.run
    loop = loop_of(run, frame)
    start = "the call is in the body of a graph loop, and"
    if not loop or loop.name not in _PLAIN_LOOPS or flow.call.name == "hessians":
        raise Refusal("RT213", f"{start} part of the forward pass is outside it")
    if any(Trait.NO_BACKPROP in output.traits for output in loop.outputs):
        raise Refusal("RT206", f"{start} the loop has back_prop=False")
    is_updating = any(loop.start < time < loop.end for time in run.times_of_updates)
    if is_updating and any(node.kind is Kind.VARIABLE for node in flow.behind):
        raise Refusal("RT213", f"{start} the loop updates variables that were read outside it")
    behind = flow.behind | ancestors(loop.given)
    weights = (node for node in behind if node.kind is Kind.VARIABLE and node.trainable)
    for node in descendants([*weights, *sources_of(run.calls)], behind):
        if node in loop.given or node.traits & (CONTROL_FLOW | Trait.FUNCTION):
            message = f"{start} a tape would go back through a loop, branch or function from there"
            raise Refusal("RT213", message, place_of(node))


def hides_a_source(flow: Flow) -> bool:
    """A v1 loop takes in an outside tensor once. A tape that misses that moment loses it."""
    run = flow.call.run
    for frame in (f for f in flow.call.frame.chain() if f.entered is Entered.LOOP_BODY):
        loop = loop_of(run, frame)
        for source, uses in flow.uses.items():
            first_use = min((op.time for op in uses), default=0)
            if source.kind is Kind.VARIABLE or not source.time < frame.mark.time < first_use:
                continue
            if loop is None:
                return True
            earlier = (node for time, nodes in loop.used if time < first_use for node in nodes)
            if source.time < loop.start and source in aliases(earlier):
                return True
    return False


def sees_its_caller(frame: Frame) -> bool:
    """Whether the frame is a body that is written inside the function that makes the loop."""
    function, caller = frame.function, frame.caller
    if not (frame.entered is Entered.LOOP_BODY and function and caller):
        return False
    is_global = caller.function is None and not isinstance(function.node, ast.Lambda)
    return function.closure is caller.environment and not is_global


def callback(runs: list[Run], frame: Frame) -> ast.expr | None:
    """The argument that names the frame's function as a loop's body, and never names another."""
    loop = next(filter(None, (loop_of(run, frame) for run in runs)), None)
    if loop is None or not isinstance(loop.at, ast.Call) or frame.function is None:
        return None
    given = (body.function for run in runs for body in run.bodies if body.at is loop.at)
    functions = (value.function if isinstance(value, Bound) else value for value in given)
    if not all(isinstance(f, Function) and f.node is frame.function.node for f in functions):
        return None
    position, keyword = (1, "body") if loop.name == "while_loop" else (0, "fn")
    named = [k.value for k in loop.at.keywords if k.arg == keyword]
    argument = next(iter([*loop.at.args[position : position + 1], *named]), None)
    is_direct = syntax.text(loop.at.func).endswith(loop.name)
    return argument if argument and is_direct and syntax.dotted(argument) else None


def with_argument(callback: ast.expr, frame: Frame, keyword: str, value: str) -> Code:
    """A lambda that calls the body with one more argument."""
    assert frame.function is not None
    spec = frame.function.node.args
    names = [arg.arg for arg in (*spec.posonlyargs, *spec.args)][frame.receiver is not None :]
    taken = {value, (syntax.dotted(callback) or [""])[0]}
    is_fixed = not (spec.defaults or spec.vararg) and taken.isdisjoint(names)
    listed = ", ".join(names) if is_fixed else "*loop_values"
    return f"lambda {listed}: ", callback, f"({listed}, {keyword}={value})"
