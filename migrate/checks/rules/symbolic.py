"""Symbolic Keras tensors given to a tape. In a TF1 graph they are real tensors."""

from collections.abc import Iterator

from migrate.analysis.values import nodes_in
from migrate.checks.evidence import Evidence
from migrate.checks.nodes import closure
from migrate.checks.observe.facts import place_of
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    is_symbolic, reported = evidence.facts.is_symbolic, set()
    for flow in evidence.flows:
        gradient = flow.gradient
        given = (*(chain.source for chain in flow.chains), *gradient.targets)
        node = next(filter(is_symbolic, given), None)
        if node and flow.tape.is_eager:
            first = min(
                closure([node], lambda n: filter(is_symbolic, n.inputs)), key=lambda n: n.time
            )
            yield Finding(
                f"the {'target' if node in gradient.targets else 'source'} is a symbolic Keras"
                " tensor, which has no value for a tape to follow",
                gradient.place,
                place_of(first),
                "this is symbolic",
            )
            reported.add(flow.tape)
    for tape in evidence.tapes:
        for watch in tape.watches if tape.is_eager and tape not in reported else ():
            nodes = nodes_in([watch.watched], watch.time)
            if any(map(is_symbolic, nodes)) and evidence.is_reached(watch.step):
                yield Finding(
                    "watch() raises on a symbolic Keras tensor, which has no value", watch.place
                )


RULE = Rule(
    "RT525",
    "a symbolic Keras tensor is given to a tape",
    why="""
    `keras.Input` and `layer.output` describe a model and hold no values. Call the model on real
    data inside the block. For an inner tensor, build a model that also returns it.
    """,
    next_step="call the model on a real tensor inside the block",
    example="""
      model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Rescaling(2.0)])
    - x = model.inputs[0]
    + x = tf.ones((1, 1))
      with tf.GradientTape() as tape:
          tape.watch(x)
          y = model(x)
      assert float(tape.gradient(y, x)[0, 0]) == 2.0
    """,
    search=_search,
)
