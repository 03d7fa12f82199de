"""tape.gradients(), which does not exist."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.project import Source
from migrate.analysis.values import Box
from migrate.checks import naming
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import argument_of
from migrate.checks.observe.tapes import Gradient
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt

_RENAMED = {"ys": "target", "xs": "sources", "grad_ys": "output_gradients"}


def _search(evidence: Evidence) -> Iterator[Finding]:
    for tape in evidence.tapes:
        for gradient in tape.gradients:
            if gradient.method == "gradients":
                text = "this call raises, because a tape has gradient() and no gradients()"
                yield Finding(text, gradient.place, fix=attempt(partial(_fix, gradient)))


def _fix(gradient: Gradient) -> Iterator[Patch]:
    source, call = gradient.place.source, gradient.call
    sources = argument_of(call, 1, "sources", "xs")
    if sources is None or len(call.args) > 3:
        raise NoFix
    if not isinstance(gradient.values.get(sources), Box) and _is_taken_for_a_list(source, call):
        raise NoFix
    end = source.document.span(call.func)[1]
    yield Patch(source, end - 1, end, "")
    for keyword in call.keywords:
        if name := _RENAMED.get(keyword.arg or ""):
            start = source.document.span(keyword)[0]
            yield Patch(source, start, start + len(keyword.arg or ""), name)
        elif keyword.arg not in (*_RENAMED.values(), "unconnected_gradients"):
            raise NoFix


def _is_taken_for_a_list(source: Source, result: ast.expr) -> bool:
    user = source.index.parent[result]
    if isinstance(user, ast.Subscript):
        return ast.unparse(user.slice) in ("0", "-1")
    if not isinstance(user, ast.Assign):
        return False
    if not isinstance(name := user.targets[0], ast.Name):
        return isinstance(name, (ast.Tuple, ast.List))
    return any(
        isinstance(source.index.parent[read], ast.Subscript) and _is_taken_for_a_list(source, read)
        for read in naming.reads(source, name)
    )


RULE = Rule(
    "RT510",
    "a tape has no gradients()",
    why="""
    The method is `gradient()`. Unlike `tf.gradients`, it gives a list only for a list of sources,
    so a `[0]` after it would pick out the first row. There is no fix where that may be meant.
    """,
    next_step="call gradient()",
    example="""
      x = tf.Variable(3.0)
      with tf.GradientTape() as tape:
          y = x * x
    - assert tape.gradients(y, x) == 6.0
    + assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
    fixes=True,
)
