"""evaluate() used as the loss. It is fixed for one output, one batch and a compile() in sight."""

import ast
from collections.abc import Iterator

from migrate.analysis.project import Source
from migrate.analysis.values import NONE, Box, Const, Node, leaves, nodes_in
from migrate.checks import naming, patches, predictions
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Model, Prediction, argument_of, items_at, receiver_of
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule


def _search(evidence: Evidence) -> Iterator[Finding]:
    methods = ("evaluate", "test_on_batch")
    return predictions.findings(evidence, methods, "Python numbers", _rewrite)


def _rewrite(evidence: Evidence, node: Node) -> Iterator[Patch]:
    prediction = evidence.facts.predictions[node]
    call = predictions.spelled_call(prediction, "x", "y", "sample_weight", "return_dict")
    source, own = prediction.place.source, predictions.overridden(prediction)
    compiled = [arguments.get(1, "loss") or NONE for arguments in prediction.model.compiled]
    losses = nodes_in(compiled, node.time)
    if any(evidence.facts.models.get(loss, Model()).has_own_reduction for loss in losses):
        raise NoFix
    if "test_step" in own or not _is_look_up(call.func) or "#" in source.document.source(call):
        raise NoFix
    texts = {}
    for position, name in ((0, "x"), (1, "y"), (4, "sample_weight")):
        given, value = argument_of(call, position, name), prediction.arguments.get(position, name)
        if position and isinstance(value, Box):
            raise NoFix  # labels in a container go with several outputs
        if given and value is not NONE:
            texts[name], imports = predictions.as_tensors(
                evidence.facts, node, given, value, not position
            )
            yield from imports
    batch = argument_of(call, 0, "x")
    if batch is None or not {"x", "y"} <= texts.keys():
        raise NoFix
    model = source.document.source(receiver_of(call))
    x, y, *weights = texts.values()
    forward = f"{model}({x}, training=False)"
    if _is_look_up(batch):
        parts = [source.document.source(batch), y, forward, *weights]
    elif "compute_loss" in own:
        raise NoFix
    else:  # Keras's own makes no use of the input, which is then computed only once
        parts = [f"y={y}", f"y_pred={forward}", *(f"sample_weight={text}" for text in weights)]
    loss = f"{model}.compute_loss({', '.join(parts)})"
    yield from _in_place_of(prediction, call, loss, _has_metrics(prediction.model, node.time))


def _in_place_of(
    prediction: Prediction, call: ast.Call, loss: str, has_metrics: bool
) -> Iterator[Patch]:
    """Metrics go, if nothing reads them. Otherwise the call stays for their sake."""
    source = prediction.place.source
    whole = source.index.parent[call]
    is_dict = prediction.arguments.keywords.get("return_dict", Const(False))
    if not isinstance(is_dict, Const):
        raise NoFix
    key = "'loss'" if is_dict.value else "0"

    def picks_the_loss(node: ast.AST) -> bool:
        return isinstance(node, ast.Subscript) and ast.unparse(node.slice) == key

    names = whole.targets[0] if isinstance(whole, ast.Assign) and len(whole.targets) == 1 else None
    if not (has_metrics or is_dict.value):
        yield patches.replace(source, call, loss)
    elif isinstance(whole, ast.Subscript) and picks_the_loss(whole):
        yield patches.replace(source, whole, loss)
    elif isinstance(names, (ast.Tuple, ast.List)) and not is_dict.value:
        first, *metrics = (n.value if isinstance(n, ast.Starred) else n for n in names.elts)
        name = source.document.source(first)
        if isinstance(names.elts[0], ast.Starred):
            raise NoFix
        if any(not isinstance(n, ast.Name) or naming.reads(source, n) for n in metrics):
            yield patches.replace(source, first, naming.fresh(source, call, "_"))
            yield _beside(source, call, f"{name} = {loss}")
        else:
            yield from (patches.replace(source, names, name), patches.replace(source, call, loss))
    elif isinstance(names, ast.Name) and all(
        picks_the_loss(source.index.parent[read]) for read in naming.reads(source, names)
    ):
        yield patches.replace(source, call, f'{{"loss": {loss}}}' if is_dict.value else f"[{loss}]")
    elif isinstance(names, ast.Name) and not is_dict.value:
        yield _beside(source, call, f"{names.id} = [{loss}, *{names.id}[1:]]")
    else:
        raise NoFix


def _beside(source: Source, call: ast.Call, line: str) -> Patch:
    """A line after the call's own, which reads the same arguments again."""
    statement = source.index.parent[call]
    assert isinstance(statement, ast.Assign)
    bound, read = (
        {ast.unparse(n) for n in ast.walk(part) if isinstance(n, (ast.Name, ast.Attribute))}
        for part in (statement.targets[0], call)
    )
    if bound & read or not all(map(_is_look_up, (*call.args, *(k.value for k in call.keywords)))):
        raise NoFix
    return patches.line_after(source, statement, line)


def _is_look_up(expression: ast.expr) -> bool:
    return not any(isinstance(node, (ast.Call, ast.NamedExpr)) for node in ast.walk(expression))


def _has_metrics(model: Model, time: int) -> bool:
    """Whether evaluate() gives a list."""
    found = set()
    for arguments in model.compiled:
        loss = arguments.get(1, "loss") or NONE
        if loss is NONE or (isinstance(loss, Box) and len(items_at(loss, time).values) != 1):
            raise NoFix
        # Keras 2 takes the metrics third, where Keras 3 takes the weights of several losses.
        named = (value for name, value in arguments.keywords.items() if "metrics" in name)
        metrics = leaves([*arguments.positional[2:3], *named], time)
        found.add(any(leaf is not NONE for leaf in metrics))
    if len(found) != 1 or model.has_one_output is False:
        raise NoFix
    return found.pop()


RULE = Rule(
    "RT506",
    "evaluate() is used as the loss",
    why="""
    `evaluate()` gives Python numbers. `compute_loss()` on a forward call gives the same loss, with
    its regularisers, as a tensor. With a dataset, take the gradient batch by batch. With several
    outputs, choose the loss that you mean.
    """,
    next_step="call the model, and pass the result to compute_loss()",
    example="""
      model = tf.keras.Sequential([tf.keras.Input((1,)), tf.keras.layers.Rescaling(2.0)])
      model.compile(loss="mse")
      x, y = tf.ones((1, 1)), tf.zeros((1, 1))
      with tf.GradientTape() as tape:
          tape.watch(x)
    -     loss = model.evaluate(x, y, verbose=0)
    +     loss = model.compute_loss(x, y, model(x, training=False))
      assert tape.gradient(loss, x) == 8.0
    """,
    search=_search,
    fixes=True,
)
