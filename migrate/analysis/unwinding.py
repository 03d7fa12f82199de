"""`with`, `try` and `raise`: bodies that something happens after, and that may be cut short."""

import ast
import re

from migrate.analysis import (
    calls,
    expressions,
    statements,
    syntax,
)
from migrate.analysis.heap import Outcome
from migrate.analysis.machine import Attempt, Machine
from migrate.analysis.values import (
    DATA,
    Context,
    Instance,
    Session,
    present,
)

_SWALLOWS = re.compile(r"suppress\(|[rR]aises")


def run_with(m: Machine, statement: ast.With) -> None:
    outer = m.ambient, m.after_update, m.default_graph.value
    managers: list[Instance] = []
    for item in statement.items:
        entered = []
        for manager in present(expressions.evaluate(m, item.context_expr)):
            if isinstance(manager, (Context, Session)) and manager.graph:
                m.store(m.default_graph, manager.graph)
            if isinstance(manager, Context):
                m.ambient |= manager.traits
                m.after_update = m.heap.tick() if manager.after_update else m.after_update
                entered.append(manager.graph or manager)
            elif isinstance(manager, Instance):
                managers.append(manager)
                entered.append(calls.special(m, manager, "__enter__") or manager)
            else:
                entered.append(manager)
        if item.optional_vars:
            statements.assign(m, item.optional_vars, m.join(entered))
    inner_graph = m.default_graph.value
    exits = len(m.frame.exits)
    if any(map(_may_swallow, managers)) or any(
        _SWALLOWS.search(syntax.text(i.context_expr)) for i in statement.items
    ):
        attempt = _attempt(m, statement.body)
        m.resume(attempt.mark, attempt.outcomes)
    else:
        statements.run_block(m, statement.body)
    m.ambient, m.after_update = outer[:2]
    if inner_graph is not outer[2]:
        m.store(m.default_graph, outer[2])
        for outcome in m.frame.exits[exits:]:
            outcome.changes[m.default_graph] = outer[2]
    for manager in managers if m.live else ():
        calls.special(m, manager, "__exit__", DATA, DATA, DATA)


def _may_swallow(manager: Instance) -> bool:
    methods = (s for cls in (manager.cls.lineage if manager.cls else ()) for s in cls.node.body)
    exits = [method for method in methods if getattr(method, "name", "") == "__exit__"]
    return any(isinstance(node, ast.Return) for method in exits for node in ast.walk(method))


def _attempt(m: Machine, body: list[ast.stmt]) -> Attempt:
    """Run a body that may be cut short at any point, and note where that may leave things."""
    attempt = Attempt(m.heap.mark())
    m.attempts.append(attempt)
    statements.run_block(m, body)
    m.attempts.pop()
    passed = m.heap.capture(attempt.mark)
    anywhere = {slot: m.join(slot.since(attempt.mark.time)) for slot in passed.changes}
    attempt.outcomes.append(Outcome(anywhere, passed.start, passed.end))
    return attempt


def run_try(m: Machine, statement: ast.Try) -> None:
    m.frame.cleanups.append((statement.finalbody, len(m.loops)))
    attempt = _attempt(m, statement.body)
    statements.run_block(m, statement.orelse)
    outcomes = [m.heap.capture(attempt.mark)] if m.live else []
    for handler in statement.handlers:
        m.resume(attempt.mark, attempt.outcomes)
        if handler.name:
            statements.bind(m, handler.name, m.join([DATA, *attempt.raised]))
        statements.run_block(m, handler.body)
        if m.live:
            outcomes.append(m.heap.capture(attempt.mark))
    m.resume(attempt.mark, outcomes)
    m.frame.cleanups.pop()
    was_live, m.live = m.live, True
    statements.run_block(m, statement.finalbody)
    m.live &= was_live


def run_raise(m: Machine, statement: ast.Raise) -> None:
    raised = expressions.evaluate(m, statement.exc) if statement.exc else DATA
    for attempt in m.attempts:
        attempt.raised.append(raised)
        attempt.outcomes.append(m.heap.capture(attempt.mark))
        m.spend(len(attempt.outcomes[-1].changes) // 16)
    m.live = False
