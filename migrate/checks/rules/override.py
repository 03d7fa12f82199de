"""A gradient override around an op that a tape records."""

import ast
from collections.abc import Iterator

from migrate.analysis.trace import Entered, Place
from migrate.analysis.values import Kind, Node, Trait
from migrate.checks.evidence import Evidence
from migrate.checks.observe.tapes import Tape
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain in evidence.chains:
        if not any(Trait.OVERRIDE in node.traits for node in chain.flow.recorded):
            continue
        scopes = (_scope(op, chain.flow.tape) for op in chain.ops if Trait.OVERRIDE in op.traits)
        if scope := next(filter(None, scopes), None):
            yield Finding(
                "the gradient is not the one meant, because a tape ignores gradient_override_map",
                chain.flow.gradient.place,
                scope,
                "this has no effect",
                skews=True,
            )


def _scope(op: Node, tape: Tape) -> Place | None:
    if op.step is None or op.kind is not Kind.TENSOR or op.label in ("function", "custom_gradient"):
        return None
    if tape.calls_to(op.step.frame) - {Entered.DIRECTLY}:
        return None  # a tf.function or a custom_gradient may come between
    for step in op.step.chain():
        for item in getattr(step.statement, "items", ()):
            if "gradient_override_map" in ast.unparse(item):
                return Place(step.frame.source, item.context_expr)
    return None


RULE = Rule(
    "RT526",
    "a tape ignores gradient_override_map",
    why="""
    A tape uses each op's stock gradient, and says nothing of the override. The override does hold
    inside a `tf.function` that the block calls.
    """,
    next_step="use tf.custom_gradient",
    example="""
    + @tf.custom_gradient
    + def straight_sign(x):
    +     return tf.sign(x), lambda upstream: upstream
    +
    +
      with tf.Graph().as_default() as graph, tf.compat.v1.Session() as session:
          x = tf.constant(3.0)
          with tf.GradientTape() as tape:
              tape.watch(x)
    -         with graph.gradient_override_map({"Sign": "Identity"}):
    -             y = tf.sign(x)
    +         y = straight_sign(x)
          assert session.run(tape.gradient(y, x)) == 1.0
    """,
    search=_search,
)
