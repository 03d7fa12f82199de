"""Tensors that another function computed are replaced by a function that computes them.

The other's statements become that function, which is called inside the tape. It is passed in place
of an argument, or kept beside an attribute or a global.
"""

import ast
from collections.abc import Container
from dataclasses import replace

from migrate.analysis.trace import Entered, Place
from migrate.plan.records import Refusal
from migrate.symbolic import anchors, dominance
from migrate.symbolic.changes import Changes
from migrate.symbolic.facts import ROOT, Facts, Read, Sort, during
from migrate.symbolic.feeds import Feeds
from migrate.symbolic.slicing import Part, Slice, Slicer, expression_part, latest
from migrate.symbolic.units import Unit, as_in_caller, require_plain_place


def handed(facts: Facts, found: Slice) -> list[Read]:
    """What the supplier returns. Layers come with it, as they have to be from the same pass."""
    layers = (read for read, _ in found.roots if Sort.LAYER in facts.root_sort(read))
    return list(
        {ast.unparse(read.node): read for read in (*found.given.values(), *layers)}.values()
    )


def find(facts: Facts, unit: Unit) -> Unit | None:
    found, frame = unit.slice, unit.slice.frame
    if not found.given:
        return None
    reads, supplier = handed(facts, found), None
    is_plain = frame.function and isinstance(frame.function.node, ast.FunctionDef)
    is_plain = is_plain and all(read.frame is frame for read in reads) and not unit.returned
    if is_plain and (unit.feeds or len(reads) == 1):
        is_parameter = any(scope is frame.environment.scope for scope, _ in found.given)
        supplier = (_in_caller if is_parameter else _at_assignment)(facts, unit, reads)
    calls = (unit.sink or unit.gradients[0]).run.calls
    taken = [call for call in calls if supplier and supplier.slice.part_at(call.time)]
    if not supplier or supplier.slice.given or (taken and unit.gradients):
        given = list(found.given.values())
        names = " and ".join(f"`{ast.unparse(read.node)}`" for read in given)
        message = f"{names} {'are' if given[1:] else 'is'} computed in another function"
        raise Refusal("RT233", message, given[0].place)
    # What a `for` or a `with` binds is noted only when the statement ends.
    around = (step for step in found.anchor.chain() if step.start > supplier.slice.anchor.start)
    ends = [step.end for step in around if isinstance(step.statement, (ast.For, ast.With))]
    unit.gradients = supplier.gradients = unit.gradients or taken
    _require_unchanged(facts, supplier.slice, max([found.finals[-1].end, *ends]))
    return supplier


def _supplier(
    facts: Facts, unit: Unit, place: ast.expr, finals: list[Part], feeds: Feeds | None
) -> Unit:
    step = finals[0].step
    own = Slicer(facts, step, finals, ROOT if feeds else Sort.LAYER).run()
    feeds = feeds or Feeds(facts, step, [], is_list=False)
    return Unit(place, own, unit.gradients, unit.sink, feeds, supplies=unit)


def _in_caller(facts: Facts, unit: Unit, reads: list[Read]) -> Unit | None:
    frame, feeds, call = unit.slice.frame, unit.feeds, unit.slice.frame.call
    if not call or frame.entered is not Entered.DIRECTLY:
        return None
    step = require_plain_place(frame.called_in, call, "the call that passes the tensor")
    first = next(s for s in unit.slice.anchor.chain() if s.within.parent is step).within.steps[0]
    assert frame.function is not None
    given = dominance.bound_arguments(frame.function.node, call, bool(frame.receiver)) or {}
    finals = []
    for read in reads:
        name = getattr(read.node, "id", "")
        argument, passed = given.get(name), frame.environment.scope.get(name, first.start)
        is_as_passed = read.key in unit.slice.given or passed is read.value
        if not (argument and is_as_passed and passed is latest(facts, argument, step).value):
            return None
        finals.append(expression_part(facts, argument, step, step))
    if feeds:
        whole = expression_part(facts, call, step, step)
        spell = as_in_caller(facts, Slice(step, [whole], [whole]), whole)
        feeds = Feeds(facts, feeds.step, feeds.inputs, feeds.is_list, spell)
        if any(f.node.time > whole.start and f.node in facts.made_by for f in feeds.of_model):
            return None
    return _supplier(facts, unit, call, finals, feeds)


def _at_assignment(facts: Facts, unit: Unit, reads: list[Read]) -> Unit | None:
    """For attributes and globals."""
    found, feeds, read = unit.slice, unit.feeds, reads[0]
    keys = {*found.given, *(other.key for other in reads if other.key)}
    writes = [w for key in keys for w in during(facts.writes_of[key], 0, found.anchor.start)]
    write = max(writes, key=lambda write: write.time, default=None)
    last = anchors.outermost_before(write, read.time) if write else None
    if not (write and last) or last.frame is read.frame:
        return None
    if last.frame.source is not read.frame.source:
        return None
    others = [o for r in reads for o in anchors.reads_in(facts, [r.node], r.start, r.time + 1)]
    if feeds:
        inputs = anchors.reads_in(facts, feeds.inputs, feeds.step.start, feeds.step.end)
        own = {feed.node for feed in feeds.of_model}
        named = [other.node for other in inputs if own.intersection(other.nodes)]
        innermost = [n for n in named if not isinstance(n, (ast.List, ast.Tuple, ast.BinOp))]
        others += anchors.reads_in(facts, innermost, feeds.step.start, feeds.step.end)
        feeds = Feeds(facts, feeds.step, feeds.inputs, feeds.is_list)
    anchor, holder = anchors.after(facts, last, write, read, others)
    finals = [Part(other.node, anchor, other.start, other.time + 1) for other in reads]
    return replace(_supplier(facts, unit, read.node, finals, feeds), holder=holder)


def _require_unchanged(facts: Facts, own: Slice, until: int) -> None:
    """The statements now run when the function is made."""
    changes = Changes(facts, own.frame, list(own.anchor.within.steps[: own.anchor.index]))
    for part in own.parts:
        for read in during(facts.reads, part.start, part.end):
            key = None if own.is_internal(read.key, part) else read.key
            if key and changes.happen(read, key, own.anchor.start, until):
                raise Refusal("RT233", f"`{key[1]}` changes before it is used", read.place)


def require_only_use(unit: Unit, function: ast.FunctionDef, staying: Container[ast.AST]) -> None:
    """Nothing that stays may use the tensor, as it is no longer made."""
    parts = (part.node for part in unit.slice.parts if part.node not in staying)
    moved = {node for part in parts for node in ast.walk(part)}
    paths = {dominance.path_of(read.node) for read in unit.slice.given.values()}
    for node in ast.walk(function):
        if isinstance(node, ast.expr) and dominance.path_of(node) in paths and node not in moved:
            message = f"other code uses the symbolic `{ast.unparse(node)}` as well"
            raise Refusal("RT234", message, Place(unit.place.source, node))
