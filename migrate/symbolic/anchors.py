"""Where the new function is defined, when that cannot be at the call that evaluates it."""

import ast

from migrate.analysis import syntax
from migrate.analysis.trace import Entered, Step
from migrate.analysis.values import Instance
from migrate.plan.records import Refusal
from migrate.symbolic import dominance
from migrate.symbolic.changes import has_changed_box
from migrate.symbolic.facts import Facts, Read, Sink, Sort, Write, during


def in_caller(facts: Facts, sink: Sink) -> ast.Call | None:
    """The call of a function that is given a computed tensor, and ends in the K.function."""
    frame, statement = sink.step.frame, sink.step.statement
    function = frame.function.node if frame.function else None
    if not isinstance(function, ast.FunctionDef) or frame.entered is not Entered.DIRECTLY:
        return None
    scope = frame.environment.scope
    first = next(step for step in sink.step.chain() if step.statement in function.body)
    start = first.within.steps[0].start
    given = (scope.get(arg.arg, start) for arg in syntax.parameters(function))
    if not any(Sort.DERIVED in facts.sort(value, start) for value in given):
        return None
    returns = [node for node in syntax.own_nodes(function.body) if isinstance(node, ast.Return)]
    if len(returns) != 1 or getattr(statement, "value", None) is not sink.call:
        return None
    is_handed_on = (
        isinstance(statement, ast.Assign)
        and function.body[-2:] == [statement, returns[0]]
        and [*map(ast.dump, statement.targets)] == [_as_target(returns[0].value)]
    )
    return frame.call if statement is returns[0] or is_handed_on else None


def _as_target(node: ast.expr | None) -> str:
    return ast.dump(ast.Name(node.id, ast.Store())) if isinstance(node, ast.Name) else ""


def where_built(
    facts: Facts, sink: Sink, start: int, outputs: ast.expr, inputs: list[ast.expr]
) -> tuple[Step, str | None]:
    """The anchor, and if it is not the sink's own statement, what holds the function.

    Tensors that another function finished, or that a session evaluates in a loop, get their
    function once, right after the statement that finished them.
    """
    writes = [
        (earlier[-1], read)
        for read in reads_in(facts, [outputs], start, sink.time)
        if read.key and Sort.DERIVED in facts.sort(read.value, read.time)
        if (earlier := during(facts.writes_of[read.key], 0, read.time))
    ]
    if not writes:
        return sink.step, None
    write, read = max(writes, key=lambda pair: pair[0].time)
    last = outermost_before(write, sink.time)
    if last is None or not _is_apart(last, sink):
        return sink.step, None
    return after(facts, last, write, read, reads_in(facts, [outputs, *inputs], start, sink.time))


def after(
    facts: Facts, last: Step, write: Write, read: Read, others: list[Read]
) -> tuple[Step, str]:
    """An anchor behind the statement that wrote what is read, where the others mean the same."""
    if isinstance(read.node, ast.Name) and write.key[0] is not last.frame.environment.scope:
        raise Refusal("RT233", f"`{write.key[1]}` is a global that a function sets", write.place)
    anchor = Step(last.statement, last.index + 1, last.within, last.end, last.graph, last.end)
    for other in others:
        if not _means_the_same(facts, other, anchor):
            message = f"`{ast.unparse(other.node)}` is something else where the gradient is built"
            raise Refusal("RT233", message, other.place)
    holder = f"{ast.unparse(read.node.value)}." if isinstance(read.node, ast.Attribute) else ""
    return anchor, holder


def reads_in(facts: Facts, expressions: list[ast.expr], start: int, end: int) -> list[Read]:
    nodes = {node for expression in expressions for node in ast.walk(expression)}
    return [read for read in during(facts.reads, start, end) if read.node in nodes]


def outermost_before(write: Write, time: int) -> Step | None:
    steps = write.step.chain() if write.step else ()
    done = [step for step in steps if step.frame is write.frame and step.end < time]
    return done[-1] if done else None


def _is_apart(last: Step, sink: Sink) -> bool:
    if last.frame is not sink.step.frame:
        return last.frame.source is sink.step.frame.source
    loops = (s for s in sink.step.chain() if isinstance(s.statement, dominance.LOOPS))
    return sink.is_session and any(loop.start > last.end for loop in loops)


def _means_the_same(facts: Facts, read: Read, anchor: Step) -> bool:
    if read.key is None:
        return True
    scope, name = read.key
    if isinstance(read.node, ast.Name):
        there = anchor.within.environment.scope_of(name)
        if there is not scope:
            return isinstance(read.value, Instance) and there.get(name, anchor.start) is read.value
    is_set = during(facts.writes_of[read.key], anchor.start, read.time)
    # A loop's own variable is written when the loop ends, so look at the loop as well.
    setter = dominance.setter(read.frame.source.index, read.node)
    is_lap = isinstance(setter, ast.For) and setter.lineno > anchor.statement.lineno
    return not (is_set or is_lap or has_changed_box(read, anchor.start, read.time))
