"""A tape around the very statements that built the forward pass, with no second call.

That needs a source which the program made itself, and every op after it in sight. It is the only
way into a Keras loss, which gets its tensors ready made. The result is a graph tensor.
"""

import ast
import re
from collections.abc import Iterator
from dataclasses import replace

from migrate.analysis.heap import Value
from migrate.analysis.trace import Frame, GradientCall, Place, Step
from migrate.analysis.values import Kind, Node, Trait, ancestors, candidates
from migrate.plan import regions
from migrate.plan.flow import Flow, follow, place_of
from migrate.plan.records import Finding, Refusal
from migrate.plan.regions import Region
from migrate.symbolic import dominance, handover
from migrate.symbolic.contents import LOADED, may_branch
from migrate.symbolic.facts import Facts, Sort, candidates_in, during
from migrate.symbolic.slicing import Slice
from migrate.symbolic.units import Recording, Unit, require_plain_place, target_and_source

_NOT_RECORDED = Trait.UNRECORDED | Trait.LAZY | Trait.OVERRIDE | Trait.BY_NAME | Trait.FUNCTION
_NOT_RECORDED |= Trait.NO_BACKPROP | Trait.LEGACY | Trait.TAPED | Trait.LOOP


def recorded_unit(facts: Facts, call: GradientCall) -> Unit:
    assert isinstance(call.place.node, ast.Call)
    step = require_plain_place(call.step, call.place.node, "the call")
    flow = follow(call)
    _check_path(facts, flow)
    steps = list(dict.fromkeys([*flow.steps, *_cached_calls(facts, flow)]))
    far = [s for s in steps if not _is_under(s, call.frame)]
    hops = handover.route(facts, call, lambda frame: all(_is_under(s, frame) for s in far))
    home, link = (hops[-1].giver, hops[-1].step) if hops else (call.frame, step)
    recorded = far if hops else steps
    regions.refuse_unrecorded(home, recorded)
    if link and link.end < min(s.start for s in recorded):
        recorded = [link, *recorded]  # a loss that is given the tape before the model is called
    found = Recording(_region(home, recorded, link), hops)
    earliest = found.region.step_of(min(recorded, key=lambda s: s.start), home)
    first = earliest.within.steps[found.region.first]
    unit = Unit(call.place.node, Slice(first, []), [call], recording=found)
    unit.behind = facts.behind(flow.path, stops=flow.sources)
    found.watched = _names(facts, call, first)
    # Keras calls a loss as often as it likes.
    is_loss = any(hop.taker in facts.losses for hop in hops)
    found.is_persistent = is_loss or _is_used_again(flow, first)
    near = [s for s in steps if s not in far]
    if hops and near and not _holds(found.region, step):
        regions.refuse_unrecorded(call.frame, near)
        found.resumed = _region(call.frame, near, step)
    if found.resumed and found.resumed.body[-1] is step.statement:
        found.resumed, found.hoists_target = _shortened(found.resumed), True
    elif found.region.body[-1] is step.statement and not may_branch(facts, unit):
        found.region, found.hoists_target = _shortened(found.region), True
    if found.is_persistent and _holds(found.resumed or found.region, step):
        raise Refusal("RT233", "the gradient would be taken again while the tape records")
    unit.assumptions += _assumptions(facts, unit)
    return unit


def _is_under(step: Step, frame: Frame) -> bool:
    return any(outer.frame is frame for outer in step.chain())


def _holds(region: Region, step: Step) -> bool:
    return any(outer.statement in region.body for outer in step.chain())


def _region(frame: Frame, recorded: list[Step], user: Step | None) -> Region:
    region = regions.on_whole_lines(regions.around(frame, recorded, user))
    document, last = region.source.document, region.body[-1]
    if document.cell_at(region.opener.lineno) != document.cell_at(last.lineno):
        raise Refusal("RT218", "the forward pass spans several cells", Place(region.source, last))
    return region


def _shortened(region: Region) -> Region:
    """Without the statement of the call, whose target gets a line of its own in the block."""
    return replace(region, end=region.end - 1)


def _is_ready_made(facts: Facts, node: Node) -> bool:
    """Whether Keras or a caller made the tensor, from nobody knows what."""
    sort = facts.sorts.get(node) or facts.sort(node)
    is_end = Trait.SYMBOLIC in node.traits and bool(sort & (Sort.LAYER | Sort.INPUT))
    is_own = node in facts.applied or node in facts.made_by
    return Sort.HIDDEN in sort or (is_end and not is_own)


def _check_path(facts: Facts, flow: Flow) -> None:
    call = flow.call
    sources = [member for node in call.sources for member in candidates(node)]
    if call.name == "hessians" or not call.is_direct or call.run.patched or call.run.rewired:
        raise Refusal("RT216", "this is no plain call of the gradient function")
    for source in sources:
        sort = facts.sort(source)
        if not sort or Sort.FOREIGN in sort or _is_ready_made(facts, source):
            raise Refusal("RT233", "the source is not a tensor that is made in sight", call.place)
        # A layer may give back its input, and then every use of that counts.
        given = facts.applied[source][1] if source in facts.applied else ()
        if not ancestors(call.targets, stop=source).keys().isdisjoint(given):
            raise Refusal("RT233", "the target also reads the input of the source's layer")
    if not (sources and flow.steps):
        raise Refusal("RT233", "no op between the source and the target is in sight", call.place)
    since = min(source.time for source in sources)
    for node in (n for n in flow.behind if n.is_op and n.time > since and n not in flow.sources):
        is_holder = node.kind is Kind.OBJECT and facts.behind([node]).keys() & flow.sources
        if is_holder or _is_ready_made(facts, node):
            message = "part of the forward pass is built where a tape cannot be put around it"
            raise Refusal("RT233", message, place_of(node))
    for node in flow.path:
        is_loop = Trait.QUIET_LOOP in node.traits
        is_loop = is_loop and not re.search(LOADED, facts.makers(facts.behind([node])))
        if node.traits & _NOT_RECORDED or is_loop or node.gradient:
            raise Refusal("RT202", "an op on the path is not one to record here", place_of(node))


def _names(facts: Facts, call: GradientCall, first: Step) -> list[str]:
    """What the sources are called where the tape opens."""
    reads = [r for r in during(facts.reads, first.start, call.time) if r.frame is first.frame]
    names = []
    for source in call.sources:
        own = (read for read in reads if read.value is source and read.key)
        read = next((r for r in own if _is_unchanged(facts, r.node, first, r.time)), None)
        if read is None:
            text = ast.unparse(target_and_source(call)[1])
            raise Refusal("RT212", f"`{text}` has no name yet where the tape has to watch it")
        names.append(dominance.path_of(read.node))
    return names


def _is_unchanged(facts: Facts, name: ast.expr, first: Step, time: int) -> bool:
    """Whether a dotted name has meant the same since the step began."""
    reads = (
        r for node in ast.walk(name) for r in during(facts.reads_of[node], first.start, time + 1)
    )
    return bool(dominance.path_of(name)) and all(
        read.key and read.key[0].get(read.key[1], first.start) is read.value for read in reads
    )


def _is_used_again(flow: Flow, first: Step) -> bool:
    call = flow.call
    steps = call.step.chain() if call.step else ()
    later = (step.statement for step in steps if step.start >= first.start)
    others = (c for c in call.run.calls if c is not call and c.time > first.start)
    frames = (f for f in call.frame.chain() if f.call and f.caller and f.mark.time >= first.start)
    around = (
        n for f in frames if f.call and f.caller for n in f.caller.source.index.ancestors(f.call)
    )
    return (
        any(isinstance(statement, dominance.LOOPS) for statement in later)
        or any(isinstance(node, dominance.COMPREHENSIONS) for node in around)
        or any(follow(other).path.keys() & flow.path for other in others)
    )


def _cached_calls(facts: Facts, flow: Flow) -> Iterator[Step]:
    """Keras 2.2 answers a model's second call on a tensor with the first call's result."""

    def models(callee: Value) -> set[Node]:
        parts = facts.behind(candidates_in(callee))
        return {n for n in parts if n in facts.models or facts.sort(n) is Sort.FOREIGN}

    on_source = {
        node: models(callee)
        for node, (callee, given) in facts.applied.items()
        if any(member in flow.sources for tensor in given for member in candidates(tensor))
    }
    for node in on_source.keys() & flow.path:
        for other, parts in on_source.items():
            if other.step and other.time < node.time and parts & on_source[node]:
                yield other.step


def _assumptions(facts: Facts, unit: Unit) -> Iterator[Finding]:
    for node in unit.behind:
        if Sort.FOREIGN in facts.sort(node) or Trait.UNSEEN in node.traits:
            message = (
                "assumes that code out of sight builds its part here, of ops that tapes record"
            )
            yield Finding("RT130", message, place_of(node))
    if may_branch(facts, unit):
        message = "assumes no recurrent layer, and no session run until optimisers have their ops"
        yield Finding("RT133", message, unit.slice.anchor.place)
