"""A forward pass that has used the source by the time that the tape opens."""

from collections.abc import Iterator

from migrate.checks import cuts
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Break
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain, cut in cuts.first_cuts(evidence, Break.BEFORE):
        # Next to a source that works, what is computed beforehand may be meant as a constant.
        if not any(other.is_linked for other in chain.flow.chains):
            yield cuts.finding(chain, cut, "it is used before the tape starts to record")


RULE = Rule(
    "RT524",
    "the source is used before the block",
    why="""
    Unlike `tf.gradients`, a tape cannot look back. It has to be open, and watching, when the source
    is first used.
    """,
    next_step="open the tape earlier",
    example="""
      x = tf.Variable(3.0)
    - square = x * x
      with tf.GradientTape() as tape:
    +     square = x * x
          y = 2.0 * square
      assert tape.gradient(y, x) == 12.0
    """,
    search=_search,
)
