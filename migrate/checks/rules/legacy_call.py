"""Legacy calls that remain, as far as the file's own imports name them."""

import re
from collections.abc import Iterator

from migrate.analysis import tf_names
from migrate.analysis.reach import spelling
from migrate.analysis.trace import Place
from migrate.checks.evidence import Evidence, calls_of
from migrate.checks.rule import Finding, Rule, quote

_USE = re.compile(rb"(gradients|hessians|gradients_v2|HessiansV2)(?<!_gradients)\s*(\(|as\b)")


def _search(evidence: Evidence) -> Iterator[Finding]:
    for source in evidence.sources_with(_USE):
        for call in calls_of(source, tf_names.GRADIENT_WORDS):
            if tf_names.gradient_function(spelling(source, call.func) or ""):
                text = f"{quote(call.func)} needs a graph; `retape migrate` moves it to a tape"
                yield Finding(text, Place(source, call))


RULE = Rule(
    "RT530",
    "a legacy gradient call remains",
    why="""
    `tf.gradients`, `tf.hessians` and `K.gradients` raise when TensorFlow runs eagerly.
    """,
    next_step="run retape migrate",
    example="""
      x = tf.Variable(3.0)
    - assert tf.gradients(x * x, x)[0] == 6.0
    + with tf.GradientTape() as tape:
    +     y = x * x
    + assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
)
