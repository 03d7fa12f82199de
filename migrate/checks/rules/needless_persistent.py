"""A persistent tape that is asked once. A tape at the top of a notebook is let be."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.project import Source
from migrate.checks.evidence import Evidence
from migrate.checks.local_tapes import persistent_tapes
from migrate.checks.observe.facts import argument_of
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt

_REPEATS = (ast.For, ast.While, ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def _search(evidence: Evidence) -> Iterator[Finding]:
    for statement, tapes in persistent_tapes(evidence):
        source, call = tapes[0].place
        calls = {gradient.call for tape in tapes for gradient in tape.gradients}
        if len(calls) != 1 or any(len(tape.gradients) > 1 for tape in tapes):
            continue
        # In a graph, only a persistent tape makes a branch keep what later gradients need.
        if any(tape.run.first_control_flow and not tape.is_eager for tape in tapes):
            continue
        between = set(source.index.ancestors(calls.pop())) - set(source.index.ancestors(statement))
        if statement in between or any(isinstance(node, _REPEATS) for node in between):
            continue
        if isinstance(call, ast.Call) and (fix := attempt(partial(_fix, source, call))):
            text = "this tape gives one gradient, so persistent=True only holds on to memory"
            yield Finding(text, tapes[0].place, fix=fix)


def _fix(source: Source, call: ast.Call) -> Iterator[Patch]:
    if not isinstance(argument_of(call, 0, "persistent"), ast.Constant) or len(call.args) > 1:
        raise NoFix
    spans = [*map(source.document.span, call.args), *map(source.document.span, call.keywords)]
    at = 0 if call.args else [keyword.arg for keyword in call.keywords].index("persistent")
    if len(spans) == 1:
        start, end = source.document.span(call.func)[1] + 1, source.document.span(call)[1] - 1
    else:
        start, end = (spans[0][0], spans[1][0]) if at == 0 else (spans[at - 1][1], spans[at][1])
    if "#" in source.document.text[start:end]:
        raise NoFix
    yield Patch(source, start, end, "")


RULE = Rule(
    "RT512",
    "a persistent tape is used only once",
    why="""
    A persistent tape keeps every recorded tensor for as long as it lives. One that gives a single
    gradient can let them go during the backward pass.
    """,
    next_step="drop persistent=True",
    example="""
      x = tf.Variable(3.0)
    - with tf.GradientTape(persistent=True) as tape:
    + with tf.GradientTape() as tape:
          y = x * x
      assert tape.gradient(y, x) == 6.0
    """,
    search=_search,
    fixes=True,
)
