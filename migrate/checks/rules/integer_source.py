"""A source whose dtype is seen to be an integer."""

from collections.abc import Iterator

from migrate.analysis.values import candidates
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import place_of
from migrate.checks.rule import Finding, Rule, quote


def _search(evidence: Evidence) -> Iterator[Finding]:
    facts = evidence.facts
    for flow in evidence.flows:
        # Among many sources, a counter or an index is expected to get None.
        if all(facts.is_integer(c.source) and not facts.is_array(c.source) for c in flow.chains):
            for chain in flow.chains:
                yield Finding(
                    f"the gradient is None, because {quote(chain.expression)} is an integer",
                    flow.gradient.place,
                    place_of(candidates(chain.source)[0]),
                    "it is made here",
                )


RULE = Rule(
    "RT522",
    "the source is an integer",
    why="""
    Only floating-point and complex tensors have gradients, and `tf.constant(3)` is an integer.
    """,
    next_step="make the source a float",
    example="""
    - x = tf.Variable(3)
    + x = tf.Variable(3.0)
      with tf.GradientTape() as tape:
          y = x * x
      assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
)
