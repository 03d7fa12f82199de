"""A value that reaches the target only by being stored in a variable."""

from collections.abc import Iterator

from migrate.checks import cuts
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Break
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain, cut in cuts.first_cuts(evidence, Break.ASSIGNMENT):
        yield cuts.finding(chain, cut, "a variable keeps only the numbers that it is given")


RULE = Rule(
    "RT523",
    "a value passes through a variable",
    why="""
    `assign()` and `tf.Variable()` copy numbers. The variable does not remember where they came
    from.
    """,
    next_step="use the computed tensor itself",
    example="""
      x = tf.Variable(3.0)
      with tf.GradientTape() as tape:
    -     doubled = tf.Variable(2.0 * x)
    +     doubled = 2.0 * x
          y = doubled * doubled
      assert tape.gradient(y, x) == 24.0
    """,
    search=_search,
)
