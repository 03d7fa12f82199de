"""A source that the tape never watches. One that may be a trainable variable is let be."""

from collections.abc import Iterator
from functools import partial

from migrate.analysis.values import Node
from migrate.checks import watching
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.nodes import is_unseen
from migrate.checks.observe.facts import Break, place_of
from migrate.checks.patches import Fix
from migrate.checks.rule import Finding, Rule, attempt, quote


def _search(evidence: Evidence) -> Iterator[Finding]:
    for chain in evidence.chains:
        if not chain.is_ordinary or chain.is_tracked:
            continue
        # Code out of sight may hand the source back, but then there would be nothing to ask for.
        calls = (n for n in chain.way if is_unseen(n) and n.at and chain.source in n.inputs)
        if (use := next(iter(chain.first_uses or calls), None)) is None:
            continue
        if chain.allowed & (Break.DISCRETE | Break.ASSIGNMENT):
            continue  # a watch would not help
        doubt = chain.doubt
        what = quote(chain.expression) if chain.is_whole else f"part of {quote(chain.expression)}"
        tape = chain.flow.tape
        was_watched = tape.resets and any(w.time < chain.flow.restart for w in tape.watches)
        why = f"does not watch {what} after reset()" if was_watched else f"never watches {what}"
        yield Finding(
            f"the gradient is None, because this tape {why}",
            chain.flow.gradient.place,
            place_of(doubt or use),
            "a watch would still miss the way through here" if doubt else "it is first used here",
            attempt(partial(_fix, evidence, chain, use)),
        )


def _fix(evidence: Evidence, chain: Chain, use: Node) -> Fix:
    return watching.add_watch(evidence, chain, use)[1]


RULE = Rule(
    "RT501",
    "a source is never watched",
    why="""
    A tape follows trainable variables by itself. A constant, an input or a variable made with
    `trainable=False` has to be watched, by each tape that is asked for its gradient, and again
    after `reset()`.
    """,
    next_step="watch it before its first use",
    example="""
      x = tf.constant(3.0)
      with tf.GradientTape() as tape:
    +     tape.watch(x)
          y = x * x
      assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
    fixes=True,
)
