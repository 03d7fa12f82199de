"""A source that the block uses first and watches later, or that is watched before the block."""

import ast
from collections.abc import Iterator
from functools import partial

from migrate.analysis.values import Kind, Node
from migrate.checks import naming, patches, watching
from migrate.checks.chain import Chain
from migrate.checks.evidence import Evidence
from migrate.checks.nodes import closure, is_unseen
from migrate.checks.observe.facts import place_of
from migrate.checks.observe.tapes import Tape, Watch
from migrate.checks.patches import NoFix, Patch
from migrate.checks.rule import Finding, Rule, attempt, quote


def _search(evidence: Evidence) -> Iterator[Finding]:
    yield from _early_watches(evidence)
    for chain in evidence.chains:
        flow = chain.flow
        if not (flow.tape.watches and chain.is_ordinary and chain.is_tracked):
            continue
        use = next((op for op in chain.first_uses if _is_missed(chain, op)), None)
        if use:
            yield Finding(
                f"the gradient is wrong or None, because {quote(chain.expression)} is used"
                " before the tape watches it",
                flow.gradient.place,
                place_of(use),
                "this use is not recorded",
                attempt(partial(_fix, evidence, chain, use)),
                skews=True,
            )


def _early_watches(evidence: Evidence) -> Iterator[Finding]:
    for tape in (tape for tape in evidence.tapes if tape.is_followed and tape.blocks):
        for watch in tape.watches:
            if watch.time < tape.blocks[0].start and watch.step.within is tape.step.within:
                text = "watch() raises, because the tape has not been entered yet"
                yield Finding(text, watch.place, fix=attempt(partial(_move_in, tape, watch)))


def _move_in(tape: Tape, watch: Watch) -> Iterator[Patch]:
    """Only past other watches, as anything else may change what it reads."""
    opening, step = tape.blocks[0].step, watch.step
    passed = set(step.within.steps[step.index : opening.index])
    if opening.within is not step.within or not passed <= {w.step for w in tape.watches}:
        raise NoFix
    assert isinstance(opening.statement, ast.With)
    source = step.frame.source
    line = source.document.source(step.statement)
    yield Patch(source, *patches.whole_lines(source, step.statement, step.statement), "")
    yield patches.lines_before(source, opening.statement.body[0], [line], is_shared=True)


def _is_missed(chain: Chain, op: Node) -> bool:
    flow, source = chain.flow, chain.source
    # One who watches an argument takes it for a tensor.
    is_tensor = source.foreign_since is not None and any(
        w.watched is source for w in flow.tape.watches
    )
    if flow.tape.break_at(op.time) or flow.may_track(source, op.time, is_tensor):
        return False
    if (is_tensor or not chain.is_variable) and op not in flow.facts.predictions:
        # An op is recorded for the sake of any input, and a later watch then makes up for it.
        model = flow.facts.model_calls.get(op)
        others = [n for n in op.inputs if not (model and n.kind in (Kind.OBJECT, Kind.VARIABLE))]
        if model and model.starts_with_weights is not False and flow.tape.watches_variables:
            return False
        if any(flow.may_track(other, op.time) for other in others if other is not source):
            return False

    def surely_read(node: Node) -> list[Node]:
        is_known = node.kind in (Kind.TENSOR, Kind.LIST) or node in flow.facts.made_anew
        if is_tensor and node is not op and is_unseen(node) and not is_known:
            return [other for other in node.inputs if other in chain.way and other.is_op]
        is_known |= not node.is_op or node.is_item or node in flow.facts.backward_reads
        return [other for other in node.inputs if other in chain.way] if is_known else []

    return source in closure([op], surely_read) and op in closure(
        flow.gradient.targets, surely_read
    )


def _fix(evidence: Evidence, chain: Chain, use: Node) -> Iterator[Patch]:
    spelled, added = watching.add_watch(evidence, chain, use)
    yield from added
    for watch in chain.flow.tape.watches:
        if watch.time > use.time and watch.watched is chain.source:
            yield from attempt(partial(_removal, evidence, chain.flow.tape, watch, spelled))


def _removal(evidence: Evidence, tape: Tape, watch: Watch, spelled: str) -> Iterator[Patch]:
    """The late watch goes, if it is a line of its own that only ever does this."""
    source, statement = watch.step.place
    assert isinstance(statement, ast.stmt)
    block = tape.block_at(watch.time)
    if block is None or watch.step.within.parent is not block.step or len(tape.blocks) > 1:
        return
    start, end = patches.whole_lines(source, statement, statement)
    is_always = all(
        isinstance(value := naming.value_at(step, spelled), Node) and value.time < other.node.time
        for other in evidence.tapes
        for step in (w.step for w in other.watches if w.place == watch.place)
    )
    text = source.document.text[start:end].strip()
    if is_always and text == f"{naming.tape_name(block)}.watch({spelled})":
        yield Patch(source, start, end, "")


RULE = Rule(
    "RT502",
    "a source is watched too late or too early",
    why="""
    A tape leaves out an op of which it watches no input yet. The way through that op is lost. If
    there is another way, the result is a wrong number and not None. Before the block, `watch()`
    raises.
    """,
    next_step="put the watch in the block, above the first use",
    example="""
      x = tf.constant(3.0)
      with tf.GradientTape() as tape:
    +     tape.watch(x)
          square = x * x
    -     tape.watch(x)
          y = square + x
      assert tape.gradient(y, x) == 7.0
    """,
    search=_search,
    fixes=True,
)
