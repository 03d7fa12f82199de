"""Run statements on abstract values, keeping a record of each."""

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

from migrate.analysis import (
    attributes,
    calls,
    conditions,
    containers,
    definitions,
    expressions,
    imports,
    leaks,
    loops,
    operators,
    skimming,
    syntax,
    unwinding,
    variables,
)
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.machine import Machine, samples
from migrate.analysis.trace import Pass, Step
from migrate.analysis.values import (
    DATA,
    NONE,
    Arguments,
    Box,
    Instance,
    present,
)


def run_block(m: Machine, statements: list[ast.stmt]) -> list[Step]:
    outer = m.step
    within = Pass(statements, m.frame, outer, m.environment)
    for statement in statements:
        if not m.live or (m.run.skimmed and skimming.is_cut_short(m, m.frame)):
            break
        m.spend(1)
        m.step = step = Step(
            statement, len(within.steps), within, m.heap.tick(), m.default_graph.value
        )
        m.at = statement
        m.trace.steps[statement].append(step)
        within.steps.append(step)
        if m.lens:
            m.lens.run(m, statement, partial(_RUNNERS[type(statement)], m, statement))
        else:
            _RUNNERS[type(statement)](m, statement)
        step.end, step.completed = m.heap.tick(), m.live
    m.step = outer
    return within.steps


def bind(m: Machine, name: str, value: Value) -> None:
    environment = m.environment
    scope = environment.scope if environment.local is None else environment.scope_of(name)
    m.store(scope.slot(name), value)


def assign(m: Machine, target: ast.expr, value: Value) -> None:
    if not isinstance(target, (ast.Tuple, ast.List)):
        leaks.note_stored(m, value)
    if isinstance(target, ast.Name):
        bind(m, target.id, value)
    elif isinstance(target, ast.Attribute):
        attributes.assign(m, expressions.evaluate(m, target.value), target.attr, value)
    elif isinstance(target, ast.Subscript):
        holder, key = expressions.evaluate(m, target.value), expressions.evaluate(m, target.slice)
        if holder is DATA and syntax.slices_an_array(target):
            return  # it takes a copy of the numbers
        if isinstance(target.slice, ast.Slice):
            value = containers.pick(m, containers.iterate(m, value))
        containers.set_item(m, holder, key, value)
    elif isinstance(target, (ast.Tuple, ast.List)):
        if any(isinstance(part, ast.Starred) for part in target.elts):
            value = m.box(list, samples(containers.iterate(m, value).values))
        parts = containers.unpack(m, value, len(target.elts))
        for part, item in zip(target.elts, parts, strict=True):
            if isinstance(part, ast.Starred):
                assign(m, part.value, m.box(list, samples(containers.iterate(m, value).values)))
            else:
                assign(m, part, item)


def _assign(m: Machine, statement: ast.Assign | ast.AnnAssign) -> None:
    if statement.value:
        value = expressions.evaluate(m, statement.value)
        for target in (
            statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        ):
            assign(m, target, value)


def _augmented(m: Machine, statement: ast.AugAssign) -> None:
    old, value = (expressions.evaluate(m, part) for part in (statement.target, statement.value))
    m.at = statement
    name = expressions.OPERATOR_NAMES[type(statement.op)]
    if any(map(variables.is_variable, present(old))):
        m.run.ref_semantics.append(("uses += or its like on a variable", m.place))
    boxes = [o for o in present(old) if isinstance(o, Box) and o.kind is not tuple]
    mutable: list[Value] = [*boxes]
    results: list[Value] = []
    for box in boxes:
        method = "extend" if name == "add" else "update"
        change = partial(containers.call_method, m, box, method, Arguments([value]))
        m.any_of([change] if len(boxes) == 1 else [change, lambda: NONE])
    for option in present(old):
        if isinstance(option, Instance) and (
            new := calls.special(m, option, f"__i{name}__", value)
        ):
            mutable.append(option)
            results.append(new)
    others = [option for option in present(old) if option not in mutable]
    if others or not mutable:
        results.append(operators.binary(m, name, m.join(others), value))
    if results:
        assign(m, statement.target, m.join([*results, *mutable]))


def _delete(m: Machine, statement: ast.Delete) -> None:
    for target in statement.targets:
        if isinstance(target, ast.Subscript):
            for box in present(expressions.evaluate(m, target.value)):
                if isinstance(box, Box):
                    containers.remove(m, box, DATA)
        elif isinstance(target, ast.Name):
            bind(m, target.id, UNSET)
        elif isinstance(target, ast.Attribute):
            for holder in present(expressions.evaluate(m, target.value)):
                if isinstance(holder, Instance):
                    m.store(holder.scope.slot(target.attr), UNSET, certain=False)


def _return(m: Machine, statement: ast.Return) -> None:
    m.frame.results.append(expressions.evaluate(m, statement.value) if statement.value else NONE)
    _clean_up(m, 0)
    is_only_exit = m.step and m.step.within.parent is m.frame.called_in and not m.frame.exits
    if not is_only_exit:
        m.frame.exits.append(m.heap.capture(m.frame.mark))
    m.live = False


def _clean_up(m: Machine, loops: int) -> None:
    """Run the `finally` bodies that a jump passes on its way out."""
    pending = m.frame.cleanups
    for index, (body, depth) in reversed(list(enumerate(pending))):
        if depth >= loops:
            m.frame.cleanups = pending[:index]
            run_block(m, body)
    m.frame.cleanups = pending


def _leave_lap(m: Machine, statement: ast.Break | ast.Continue) -> None:
    _clean_up(m, len(m.loops))
    for loop in m.loops[-1:]:
        if isinstance(statement, ast.Break):
            loop.exits.append(m.heap.capture(loop.mark))
        else:
            loop.continues.append(m.heap.capture(loop.lap))
    m.live = False


def _if(m: Machine, statement: ast.If) -> None:
    arms = (partial(run_block, m, body) for body in (statement.body, statement.orelse))
    conditions.branch(m, statement.test, *arms)


def _for(m: Machine, statement: ast.For) -> None:
    def visit(item: Value) -> None:
        m.at = statement.iter
        assign(m, statement.target, item)
        run_block(m, statement.body)

    iterable = expressions.evaluate(m, statement.iter)
    items = containers.iterate(m, iterable)
    m.at = statement
    # What the body adds to a list, as to a work list, comes up in a later lap.
    grown = {*leaks.contents(o for o in present(iterable) if isinstance(o, Box))} - m.leaky
    m.leaky |= grown
    loops.for_each(m, items, visit)
    m.leaky -= grown
    _maybe(m, statement.orelse)


def _while(m: Machine, statement: ast.While) -> None:
    def lap() -> None:
        expressions.evaluate(m, statement.test)
        run_block(m, statement.body)

    loops.repeat(m, lap, at_least_once=isinstance(statement.test, ast.Constant))
    _maybe(m, statement.orelse)


def _maybe(m: Machine, body: list[ast.stmt]) -> None:
    if body and m.live:
        m.either(partial(run_block, m, body), lambda: None)


def _match(m: Machine, statement: ast.Match) -> None:
    subject = expressions.evaluate(m, statement.subject)

    def run_case(case: ast.match_case) -> None:
        for pattern in ast.walk(case.pattern):
            if name := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                bind(m, name, m.join([subject, *calls.reachable_nodes([subject]), DATA]))
        run_block(m, case.body)

    m.either(*(partial(run_case, case) for case in statement.cases), lambda: None)


def _expression(m: Machine, statement: ast.Expr) -> None:
    expressions.evaluate(m, statement.value)


def _evaluate_parts(m: Machine, statement: ast.stmt) -> None:
    for part in ast.iter_child_nodes(statement):
        if isinstance(part, ast.expr):
            expressions.evaluate(m, part)


_RUNNERS: dict[type, Callable[[Machine, Any], None]] = {
    **dict.fromkeys(ast.stmt.__subclasses__(), _evaluate_parts),
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assign),
    **dict.fromkeys((ast.Break, ast.Continue), _leave_lap),
    **dict.fromkeys((ast.For, ast.AsyncFor), _for),
    **dict.fromkeys((ast.With, ast.AsyncWith), lambda m, node: unwinding.run_with(m, node)),
    **dict.fromkeys((ast.Try, ast.TryStar), lambda m, node: unwinding.run_try(m, node)),
    **dict.fromkeys(
        (ast.FunctionDef, ast.AsyncFunctionDef), lambda m, node: definitions.run_def(m, node)
    ),
    ast.ClassDef: lambda m, node: definitions.run_class(m, node),
    ast.Import: lambda m, node: imports.run_import(m, node),
    ast.ImportFrom: lambda m, node: imports.run_import_from(m, node),
    ast.Expr: _expression,
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.Return: _return,
    ast.Raise: lambda m, node: unwinding.run_raise(m, node),
    ast.If: _if,
    ast.While: _while,
    ast.Match: _match,
}
