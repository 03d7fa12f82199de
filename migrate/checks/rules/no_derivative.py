"""An op with no derivative on the only way to the target, for every source of the call."""

from collections.abc import Iterator

from migrate.checks import cuts
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Break, place_of
from migrate.checks.rule import Finding, Rule, quote


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain, cut in cuts.first_cuts(evidence, Break.DISCRETE):
        # Among many sources, one that only steers a choice is expected to get None.
        if not any(other.is_linked for other in chain.flow.chains):
            yield cuts.finding(chain, cut, f"{quote(place_of(cut).node)} has no derivative")


RULE = Rule(
    "RT521",
    "an op on the way has no derivative",
    why="""
    `argmax`, rounding, a comparison and a cast to integers give steps, and TensorFlow defines no
    gradient for them.
    """,
    next_step="differentiate a smooth quantity, such as the score of the chosen class",
    example="""
      scores = tf.Variable([1.0, 3.0])
      with tf.GradientTape() as tape:
    -     y = tf.cast(tf.argmax(scores), tf.float32)
    +     y = scores[tf.argmax(scores)]
      assert tape.gradient(y, scores)[1] == 1.0
    """,
    search=_search,
)
