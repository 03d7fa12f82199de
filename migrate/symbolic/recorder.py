"""The edits that put a tape around the forward pass where it stands."""

from collections.abc import Callable

from migrate.analysis import syntax
from migrate.analysis.project import Source
from migrate.analysis.trace import Place
from migrate.plan.records import AddArgument, Block, Code, Refusal, Replace
from migrate.symbolic import taping
from migrate.symbolic.contents import may_branch
from migrate.symbolic.facts import Facts
from migrate.symbolic.helper import control_flow_v2
from migrate.symbolic.rewriting import Rewrite
from migrate.symbolic.spelling import Spelling
from migrate.symbolic.units import Unit, target_and_source

_NAME = "forward_tape"
"""It lives across other statements, so it keeps clear of the name that their blocks take."""


def write(facts: Facts, unit: Unit, spelling_of: Callable[[Source], Spelling]) -> Rewrite:
    found, (call,) = unit.recording, unit.gradients
    assert found and call.step
    rewrite, region, step = Rewrite(), found.region, call.step
    spelling, own = spelling_of(region.source), spelling_of(call.place.source)
    opened = tape = spelling.name(None, (region.opener, "tape"), _NAME)
    for hop in reversed(found.hops):
        if hop.call and hop.taker.function:
            function = hop.taker.function.node
            given, tape = tape, spelling_of(hop.taker.source).name(function, _NAME, _NAME)
            rewrite.pass_name(Place(hop.taker.source, function), hop.call, tape)
            rewrite.add(hop.giver.source, AddArgument(hop.call, tape, given))
    target, closing = None, tuple[Code, ...]()
    if found.hoists_target:
        home = call.place.source.index.function(call.place.node)
        target = own.name(home, (unit.call, "target"), "target", "objective")
        closing = ((f"{target} = ", target_and_source(call)[0]),)
    node, code = taping.translate(facts, unit, call, tape, lambda: own.tensorflow(step), target)
    rewrite.add(call.place.source, Replace(node, code))
    if resumed := found.resumed:
        block = Block(
            resumed.statements, resumed.first, resumed.end, f"with {tape}:", closing=closing
        )
        rewrite.add(resumed.source, block)
        closing = ()
    tf = spelling.tensorflow(unit.slice.anchor)
    before, after = tuple[str, ...](), tuple[str, ...]()
    if may_branch(facts, unit):
        for exit_ in (node for statement in region.body for node in syntax.exits(statement)):
            raise Refusal("RT233", "the block may be left early", Place(region.source, exit_))
        flag = spelling.name(None, (region.opener, "had_v2"), "had_v2")
        before, after = control_flow_v2(tf, flag, facts.keeps_intermediates)
    options = "persistent=True, " * found.is_persistent + "watch_accessed_variables=False"
    header = f"with {tf}.GradientTape({options}) as {opened}:"
    watch = taping.watch_line(opened, found.watched)
    block = Block(
        region.statements, region.first, region.end, header, before, (*watch,), closing, after
    )
    rewrite.add(region.source, block)
    return rewrite
