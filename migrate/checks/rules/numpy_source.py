"""An array or a number given to a tape, where NumPy or a literal is seen to make it."""

import ast
from collections import defaultdict
from collections.abc import Iterator
from functools import partial

from migrate.analysis import syntax
from migrate.analysis.heap import Value
from migrate.analysis.trace import Entered, Frame, Place
from migrate.analysis.values import DATA, leaves, nodes_in
from migrate.checks import naming, patches
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.observe.arrays import is_whole
from migrate.checks.observe.facts import A_FLOAT, argument_of, place_of
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt, quote
from migrate.checks.rules.new_source import sliced_from


def _search(evidence: Evidence) -> Iterator[Finding]:
    yield from _arrays(evidence)
    yield from _numbers(evidence)


def _numbers(evidence: Evidence) -> Iterator[Finding]:
    """A number that only a loop's first lap sees may be kept from the tape by a test."""
    laps: dict[tuple[Place, Frame], list[bool]] = defaultdict(list)
    for tape in evidence.tapes:
        uses = [(w.place, w.step, w.watched, w.time) for w in tape.watches]
        for g in tape.gradients:
            if sources := argument_of(g.call, 1, "sources", "source"):
                uses.append((g.place, g.step, g.values.get(sources, DATA), g.time))
        for place, step, value, time in uses:
            raises = _is_number(value, time) and _is_plain(step.frame) and evidence.is_reached(step)
            laps[place, step.frame].append(raises)
            if raises:
                break
    for (place, _), found in laps.items():
        if all(found):
            yield Finding("this call raises on a Python number: a tape only follows tensors", place)


def _is_number(value: Value, time: int) -> bool:
    found = list(leaves([value], time, keys=False))
    return bool(found) and all(leaf == A_FLOAT or is_whole(leaf) for leaf in found)


def _is_plain(frame: Frame) -> bool:
    """TensorFlow and Keras may convert the arguments of a function that they call."""
    plain = (Entered.DIRECTLY, Entered.IMPORT, Entered.FROM_OUTSIDE)
    return all(outer.entered in plain for outer in frame.chain())


def _arrays(evidence: Evidence) -> Iterator[Finding]:
    facts, sources = evidence.facts, set()
    for chain in evidence.chains:
        if chain.predicted_by:
            sources.update(chain.same)
        elif facts.is_array(chain.source) and not sliced_from(chain):
            sources.update(chain.same)
            yield Finding(
                f"{quote(chain.expression)} is a NumPy value, and a tape only follows tensors",
                chain.flow.gradient.place,
                place_of(chain.source) if chain.source.is_op else None,
                "it is made here",
                attempt(partial(_fix, evidence, chain)),
            )
    for watch in (watch for tape in evidence.tapes for watch in tape.watches):
        arrays = [node for node in nodes_in([watch.watched], watch.time) if facts.is_array(node)]
        if arrays and sources.isdisjoint(arrays) and evidence.is_reached(watch.step):
            yield Finding(
                "watch() raises on a NumPy value: a tape only follows tensors", watch.place
            )


def _fix(evidence: Evidence, chain: Chain) -> Iterator[Patch]:
    facts, gradient, tape = evidence.facts, chain.flow.gradient, chain.flow.tape
    opening, source = tape.blocks[0].step, gradient.place.source
    parts = syntax.dotted(chain.expression)
    is_local = opening.frame is gradient.step.frame and len(tape.blocks) == 1
    if not (parts and is_local and chain.is_whole and chain.first_uses) or chain.doubt:
        raise NoFix
    if not naming.means_the_same(chain.expression, opening, gradient):
        raise NoFix
    # An op gives an array the dtype of its other inputs, but not a tensor. A model casts either.
    dtype = facts.dtype_of(chain.source)
    if dtype != "float32" and not all(
        use in facts.predictions or use in facts.model_calls or use.label == "cast"
        for use in chain.first_uses
    ):
        raise NoFix
    watches = [w.place for w in tape.watches if chain.source in nodes_in([w.watched], w.time)]
    reads = [chain.expression]
    for place in (*map(place_of, chain.first_uses), *watches):
        found = [part for part in _operands(place.node) if syntax.dotted(part) == parts]
        if not found or opening.statement not in place.source.index.ancestors(place.node):
            raise NoFix
        reads += found
    name = naming.fresh(source, opening.statement, f"{parts[-1]}_tensor")
    tf, imports = naming.tensorflow(opening)
    option = "" if dtype not in (None, "int") else f", dtype={tf}.float32"
    line = f"{name} = {tf}.convert_to_tensor({'.'.join(parts)}{option})"
    yield from (*imports, patches.lines_before(source, opening.statement, [line]))
    yield from (patches.replace(source, read, name) for read in reads)


def _operands(node: ast.AST) -> Iterator[ast.expr]:
    for part in ast.iter_child_nodes(node):
        if isinstance(part, (ast.keyword, ast.List, ast.Tuple)):
            yield from _operands(part)
        elif isinstance(part, ast.expr):
            yield part


RULE = Rule(
    "RT504",
    "a NumPy array or a Python number is given to a tape",
    why="""
    A tape follows tensors. Each op converts an array or a number anew, so there is nothing to
    follow, and `watch()` and `gradient()` raise. `--fix` handles arrays.
    """,
    next_step="convert it once, and use that tensor throughout",
    example="""
      import numpy as np

      x = np.array([3.0], dtype="float32")
    + x_tensor = tf.convert_to_tensor(x)
      with tf.GradientTape() as tape:
    -     tape.watch(x)
    -     y = tf.square(x)
    - assert tape.gradient(y, x) == 6.0
    +     tape.watch(x_tensor)
    +     y = tf.square(x_tensor)
    + assert tape.gradient(y, x_tensor) == 6.0
    """,
    search=_search,
    fixes=True,
)
