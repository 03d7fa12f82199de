"""predict() on the way to the target. One that only supplies fixed targets is let be."""

from collections.abc import Iterator

from migrate.analysis.values import Node
from migrate.checks import predictions
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import argument_of
from migrate.checks.patches import Fix, NoFix, Patch
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    return predictions.findings(evidence, ("predict", "predict_on_batch"), "NumPy arrays", _rewrite)


def _rewrite(evidence: Evidence, node: Node) -> Fix:
    prediction = evidence.facts.predictions[node]
    call, source = predictions.spelled_call(prediction, "x"), prediction.place.source
    batch, value = argument_of(call, 0, "x"), prediction.arguments.get(0, "x")
    if batch is None or "predict_step" in predictions.overridden(prediction):
        raise NoFix
    text, imports = predictions.as_tensors(evidence.facts, node, batch, value)
    document = source.document
    dot = document.span(call.func)[1] - len(f".{prediction.method}")
    (start, end), last = document.span(batch), document.span(call)[1]
    dropped = document.text[dot:start] + document.text[end:last]
    if not dropped.startswith(".") or "#" in dropped:
        raise NoFix
    # The input itself is left alone where it can be, as another prediction may be in it.
    opening, kept, closing = text.rpartition(document.text[start:end])
    if not kept:
        return (Patch(source, dot, last, f"({text}, training=False)"),)
    return (
        *imports,
        Patch(source, dot, start, f"({opening}"),
        Patch(source, end, last, f"{closing}, training=False)"),
    )


RULE = Rule(
    "RT505",
    "predict() is on the way to the target",
    why="""
    `predict()` runs the model apart from any tape and gives NumPy arrays. Calling the model with
    `training=False` computes the same and is recorded. A `predict()` that supplies fixed targets,
    next to a way that the tape can follow, is right as it is.
    """,
    next_step="call the model itself, with training=False",
    example="""
      model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Rescaling(2.0)])
      x = tf.ones((1, 1))
      with tf.GradientTape() as tape:
          tape.watch(x)
    -     y = model.predict(x, verbose=0)
    +     y = model(x, training=False)
      assert tape.gradient(y, x) == 2.0
    """,
    search=_search,
    fixes=True,
)
