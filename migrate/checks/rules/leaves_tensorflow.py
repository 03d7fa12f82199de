"""A value that leaves TensorFlow on the only way to the target."""

from collections.abc import Iterator

from migrate.checks import cuts
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Break, place_of
from migrate.checks.rule import Finding, Rule, quote


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain, cut in cuts.first_cuts(evidence, Break.NUMPY):
        because = f"{quote(place_of(cut).node)} gives plain numbers, which no tape can follow"
        yield cuts.finding(chain, cut, because)


RULE = Rule(
    "RT520",
    "a value leaves TensorFlow on the way to the target",
    why="""
    `.numpy()`, `float()` and NumPy's functions give plain numbers. Converting those back makes a
    new constant with no history. It does no harm for logging, labels or fixed targets.
    """,
    next_step="compute this with TensorFlow's ops",
    example="""
      x = tf.Variable(3.0)
      with tf.GradientTape() as tape:
    -     y = tf.convert_to_tensor(x.numpy() ** 2)
    +     y = x**2
      assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
)
