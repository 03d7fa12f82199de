"""A Keras 3 variable given to watch(). `tf.keras` may be either Keras, so it is let be."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.heap import Value
from migrate.analysis.values import Box, nodes_in
from migrate.checks import patches, watching
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import argument_of, items_at
from migrate.checks.observe.tapes import Tape, Watch
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt, quote


def _search(evidence: Evidence) -> Iterator[Finding]:
    for tape in evidence.tapes:
        for watch in tape.watches:
            call = watch.place.node
            given = argument_of(call, 0, "tensor") if isinstance(call, ast.Call) else None
            classes = _classes(evidence, watch.watched, watch.time)
            if given and evidence.is_reached(watch.step) and any(_fails(c, tape) for c in classes):
                yield Finding(
                    f"watch() raises on {quote(given)} under Keras 3, whose variables only wrap"
                    " TensorFlow's",
                    watch.place,
                    fix=attempt(partial(_fix, evidence, tape, watch, given)),
                )


def _classes(evidence: Evidence, value: Value, time: int) -> set[str | None]:
    return {evidence.facts.keras_class_of(node) for node in nodes_in([value], time)}


def _fails(keras_class: str | None, tape: Tape) -> bool:
    is_standalone = keras_class and (
        keras_class.startswith("keras.") or keras_class.endswith(".Variable")
    )
    return bool(is_standalone) and watching.may_be_keras_3(keras_class, tape)


def _fix(evidence: Evidence, tape: Tape, watch: Watch, given: ast.expr) -> Iterator[Patch]:
    source = watch.place.source
    executions = [w for other in evidence.tapes for w in other.watches if w.place == watch.place]
    is_display = isinstance(given, (ast.List, ast.Tuple))
    for position, part in enumerate(getattr(given, "elts", [given])):
        values = [_item(w, position) if is_display else w.watched for w in executions]
        classes = {
            c
            for w, v in zip(executions, values, strict=True)
            for c in _classes(evidence, v, w.time)
        }
        if not any(classes):
            continue
        shapes = {isinstance(value, Box) and value.kind for value in values}
        is_look_up = isinstance(part, (ast.Name, ast.Attribute, ast.Subscript))
        if len(shapes) > 1 or dict in shapes:
            raise NoFix
        if not (is_look_up or all(shapes)):
            raise NoFix
        spelled, keras_class = source.document.source(part), min(filter(None, classes))
        if all(classes):
            text, imports = watching.unwrapped(keras_class, tape, watch.step, spelled, all(shapes))
        elif any(
            isinstance(item, Box)
            for w, v in zip(executions, values, strict=True)
            if isinstance(v, Box)
            for item in items_at(v, w.time).values
        ):
            raise NoFix
        else:
            text, imports = watching.unwrapped_if_needed(watch.step, spelled, all(shapes))
        yield from (*imports, patches.replace(source, part, text))


def _item(watch: Watch, position: int) -> Value:
    items = items_at(watch.watched, watch.time) if isinstance(watch.watched, Box) else None
    if not (items and items.exact and position < len(items.values)):
        raise NoFix
    return items.values[position]


RULE = Rule(
    "RT503",
    "a Keras 3 variable is given to watch()",
    why="""
    A Keras 3 variable wraps a `tf.Variable`. It is a valid source, but `watch()` raises on it.
    Where the file does not show which Keras it runs on, the fix is one that works on both.
    """,
    next_step="watch its `value`",
    example="""
      import keras

      scale = keras.Variable(3.0, trainable=False)
      with tf.GradientTape() as tape:
    -     tape.watch(scale)
    +     tape.watch(scale.value)
          y = scale * scale
      assert tape.gradient(y, scale) == 6.0
    """,
    search=_search,
    fixes=True,
)
