"""A tape that is not persistent, and is asked twice with no test to keep the calls apart."""

import ast
from collections.abc import Iterator
from functools import partial
from itertools import takewhile

from migrate.analysis.trace import Entered
from migrate.checks import patches
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import argument_of
from migrate.checks.observe.tapes import Gradient, Tape
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt

_LEAVES = (ast.Return, ast.Raise, ast.Break, ast.Continue)
_CHOOSES = (ast.IfExp, ast.BoolOp, ast.ListComp, ast.DictComp, ast.GeneratorExp)


def _search(evidence: Evidence) -> Iterator[Finding]:
    for flow in evidence.flows:
        gradient, tape = flow.gradient, flow.tape
        if gradient.is_repeat is False or tape.is_persistent is not False:
            continue
        earlier = tape.gradients[tape.gradients.index(gradient) - 1]
        if not (gradient.is_repeat or _always_follows(evidence, earlier, gradient)):
            continue
        # The analysis runs a callback whenever it may be run, and both branches of tf.cond.
        if tape.calls_to(gradient.frame) | tape.calls_to(earlier.frame) <= {Entered.DIRECTLY}:
            yield Finding(
                f"this call {'raises' if gradient.is_repeat else 'may raise'}, because a tape that"
                " is not persistent gives only one gradient",
                gradient.place,
                None if earlier.call is gradient.call else earlier.place,
                "it is used up here",
                attempt(partial(_fix, tape)),
            )


def _always_follows(evidence: Evidence, earlier: Gradient, later: Gradient) -> bool:
    """Whether the later call is under no test, and nothing from the block on can leave first."""
    opening, step = later.tape.blocks[0].step, later.step
    if len(later.tape.blocks) > 1 or step.within is not opening.within or step is earlier.step:
        return False
    between = step.within.statements[opening.index : step.index]
    index = later.place.source.index
    around = takewhile(lambda node: node is not step.statement, index.ancestors(later.call))
    return (
        evidence.is_reached(earlier.step)
        and not any(isinstance(node, _LEAVES) for s in between for node in ast.walk(s))
        and not any(isinstance(node, _CHOOSES) for node in around)
    )


def _fix(tape: Tape) -> Iterator[Patch]:
    source, call = tape.place
    if not isinstance(call, ast.Call) or not all(keyword.arg for keyword in call.keywords):
        raise NoFix
    if flag := argument_of(call, 0, "persistent"):
        if not isinstance(flag, ast.Constant):
            raise NoFix
        yield patches.replace(source, flag, "True")
    elif call.keywords:
        start = source.document.span(call.keywords[0])[0]
        yield Patch(source, start, start, "persistent=True, ")
    else:
        end = source.document.span(call)[1] - 1
        yield Patch(source, end, end, "persistent=True")


RULE = Rule(
    "RT509",
    "a tape that is not persistent is used twice",
    why="""
    A tape drops what it has recorded when it gives its first gradient, so a second call raises.
    """,
    next_step="make the tape persistent",
    example="""
      x = tf.Variable(3.0)
    - with tf.GradientTape() as tape:
    + with tf.GradientTape(persistent=True) as tape:
          square, cube = x**2, x**3
      assert tape.gradient(square, x) + tape.gradient(cube, x) == 33.0
    """,
    search=_search,
    fixes=True,
)
