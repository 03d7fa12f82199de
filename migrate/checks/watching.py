"""Where a watch has to go, and what it has to say."""

import ast
import re
from collections.abc import Iterator
from itertools import takewhile

from migrate.analysis.heap import UNSET
from migrate.analysis.trace import Step
from migrate.analysis.values import NONE, Box, Node, leaves, options
from migrate.checks import naming, patches
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.observe.facts import Model
from migrate.checks.observe.tapes import Span, Tape
from migrate.checks.patches import Fix, NoFix

_ONLY_IN_KERAS_3 = re.compile(rb"keras\.(ops|Variable|random)\b|from keras import [^\n]*\bops\b")


def add_watch(evidence: Evidence, chain: Chain, first_use: Node) -> tuple[str, Fix]:
    """The expression to watch, and the patches that watch it before its first use."""
    tape = chain.flow.tape
    blocks = [block for block in tape.blocks if block.start < first_use.time]
    if not blocks or chain.doubt:
        raise NoFix
    name = naming.tape_name(blocks[-1])
    steps = [
        step
        for step in _steps_before(evidence, blocks[-1], first_use)
        if naming.value_at(step, name) is tape.node
        and step.frame.source.document.starts_line(step.statement)
        and not tape.break_at(step.start)
        and step.start >= chain.flow.restart
    ]
    for step, spelled, is_many in _spellings(evidence, chain, steps):
        if _is_always_bound(evidence, step, spelled):
            text, imports = _watchable(evidence, chain, step, spelled, is_many)
            source, line = step.frame.source, f"{name}.watch({text})"
            return spelled, (*imports, patches.lines_before(source, step.statement, [line], True))
    raise NoFix


def _watchable(
    evidence: Evidence, chain: Chain, step: Step, spelled: str, is_many: bool
) -> tuple[str, Fix]:
    """The line runs for every caller, and some may pass Keras variables where others do not."""
    facts, tape = evidence.facts, chain.flow.tape
    keras = facts.keras_class_of(chain.source)
    is_own_words = spelled == ast.unparse(chain.expression)
    kin = [c for c in evidence.chains if c.expression is chain.expression and is_own_words]
    if len({may_be_keras_3(facts.keras_class_of(c.source), c.flow.tape) for c in kin}) < 2:
        return unwrapped(keras, tape, step, spelled, is_many)
    if any(other.is_whole != chain.is_whole for other in kin):
        raise NoFix
    return unwrapped_if_needed(step, spelled, is_many)


def _steps_before(evidence: Evidence, block: Span, use: Node) -> Iterator[Step]:
    """The statements of the block, and of bodies in it, that start before the use."""
    assert isinstance(block.step.statement, ast.With) and use.step is not None
    opening = evidence.trace.steps[block.step.statement.body[0]]
    passes = [step.within for step in opening if step.within.parent is block.step]
    if block.holds(use.time):
        around = takewhile(lambda step: step is not block.step, use.step.chain())
        passes += [step.within for step in around if step.frame is block.step.frame][::-1]
    for within in dict.fromkeys(passes):
        yield from (step for step in within.steps if step.start < use.time)


def _spellings(
    evidence: Evidence, chain: Chain, steps: list[Step]
) -> Iterator[tuple[Step, str, bool]]:
    """The call's own words for the source come first."""
    facts, gradient = evidence.facts, chain.flow.gradient
    value = gradient.values[chain.expression]
    members = list(leaves([value], gradient.time, keys=False))
    is_watchable = all(isinstance(m, Node) and not facts.is_array(m) for m in members)
    sorts = {facts.keras_class_of(m) for m in members if isinstance(m, Node)}
    is_flat = not isinstance(value, Box) or value.kind is not dict or sorts == {None}
    owner = facts.owners.get(chain.source)
    built = facts.models.get(owner, Model()).built if owner else 0
    for step in steps if is_watchable and is_flat and len(sorts) == 1 else ():
        is_built = built is not None and built < step.start  # or its variables are yet to be made
        if is_built and naming.means_the_same(chain.expression, step, gradient):
            yield step, ast.unparse(chain.expression), not chain.is_whole
    for step in steps:
        yield from ((step, name, False) for name in naming.names_for(chain.source, step))


def _is_always_bound(evidence: Evidence, step: Step, spelled: str) -> bool:
    """Whether the look-up works each time that the statement runs, as in a loop's first lap."""
    parts = re.split(r"[^\w.]", spelled)[0].split(".")
    return all(
        UNSET not in options(value) and NONE not in options(value)
        for other in evidence.trace.steps[step.statement]
        for value in naming.look_up(other.within.environment, parts, other.start)
    )


def may_be_keras_3(keras_class: str | None, tape: Tape) -> bool:
    is_keras_2 = re.match(r"tf_keras|tensorflow\.python|.*\.v1\.", keras_class or "")
    return bool(keras_class) and tape.is_eager and not is_keras_2


def unwrapped(
    keras_class: str | None, tape: Tape, step: Step, spelled: str, is_many: bool
) -> tuple[str, Fix]:
    """What to watch in place of Keras variables, and the import that this may take."""
    if not (keras_class and may_be_keras_3(keras_class, tape)):
        return spelled, ()
    each = "v" if is_many else spelled
    text, imports = f"{each}.value", Fix()
    is_sure = keras_class.startswith("keras.") and _ONLY_IN_KERAS_3.search(step.frame.source.raw)
    if not (is_sure or keras_class.endswith(".Variable")):
        tf, imports = naming.tensorflow(step)
        text = f"{each} if isinstance({each}, {tf}.Variable) else {text}"
    return f"[{text} for v in {spelled}]" if is_many else text, imports


def unwrapped_if_needed(step: Step, spelled: str, is_many: bool) -> tuple[str, Fix]:
    """The same, for what may be either a Keras variable or a tensor."""
    tf, imports = naming.tensorflow(step)
    each = "v" if is_many else spelled
    text = f"{each} if isinstance({each}, ({tf}.Tensor, {tf}.Variable)) else {each}.value"
    return f"[{text} for v in {spelled}]" if is_many else text, imports
