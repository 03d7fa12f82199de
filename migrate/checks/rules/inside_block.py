"""A first-order gradient at the end of a persistent block. Nothing is reordered to move one."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.trace import Step
from migrate.analysis.values import (
    DATA,
    ancestors,
    nodes_in,
)
from migrate.checks import patches
from migrate.checks.evidence import Evidence
from migrate.checks.local_tapes import persistent_tapes
from migrate.checks.observe.tapes import Tape
from migrate.checks.rule import Finding, Rule, attempt


def _search(evidence: Evidence) -> Iterator[Finding]:
    for statement, tapes in persistent_tapes(evidence):
        source = tapes[0].place.source
        inside = [g for tape in tapes for g in tape.gradients if tape.block_at(g.time)]
        if not inside or len(statement.items) > 1:
            continue
        needed = max(_last_needed(tape, statement) for tape in tapes)
        spare = [g for g in inside if _position(g.step, statement) > needed]
        if not spare:
            continue
        first = min(spare, key=lambda gradient: _position(gradient.step, statement))
        moved = statement.body[_position(first.step, statement) :]
        margin = source.document.indentation(statement)
        since = statement.body[-len(moved) - 1]
        if fix := attempt(partial(patches.reindent, source, moved, margin, since)):
            yield Finding(
                "the persistent tape records this backward pass, though nothing differentiates it",
                first.place,
                fix=fix,
            )


def _position(step: Step, statement: ast.With) -> int:
    """Which statement of the block the step runs under."""
    return next((s.index for s in step.chain() if s.within.statements is statement.body), 0)


def _last_needed(tape: Tape, statement: ast.With) -> int:
    """The last statement that watches something, or makes something that a target may use."""
    given = (
        node
        for gradient in tape.gradients
        for argument in (*gradient.call.args, *(k.value for k in gradient.call.keywords))
        for node in nodes_in([gradient.values.get(argument, DATA)], gradient.time)
    )
    made = (n for n in ancestors(given) if tape.block_at(n.time) and (n.is_op or not n.may_be))
    steps = [*(node.step for node in made), *(watch.step for watch in tape.watches)]
    return max(
        (_position(step, statement) if step else len(statement.body) for step in steps), default=0
    )


RULE = Rule(
    "RT511",
    "a first-order gradient is taken inside a persistent block",
    why="""
    A persistent tape goes on recording, so it records the backward pass too. That costs time and
    memory, and is only needed where the result is differentiated again.
    """,
    next_step="move the call out of the block",
    example="""
      x = tf.Variable(3.0)
      with tf.GradientTape(persistent=True) as tape:
          square, cube = x**2, x**3
    -     slope = tape.gradient(square, x)
    + slope = tape.gradient(square, x)
      assert slope + tape.gradient(cube, x) == 33.0
    """,
    search=_search,
    fixes=True,
)
