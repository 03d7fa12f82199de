"""Whether the statements of a slice can leave their place, and run again in a traced function."""

import ast
from collections.abc import Iterator

from migrate.analysis import syntax
from migrate.analysis.syntax import INTERPOLATED
from migrate.analysis.trace import Place, Step
from migrate.analysis.values import (
    Kind,
    Node,
    candidates,
    present,
)
from migrate.plan.flow import place_of
from migrate.plan.records import Refusal
from migrate.source.document import last_line
from migrate.symbolic import dominance
from migrate.symbolic.facts import SYMBOLIC, Act, Facts, Read, during
from migrate.symbolic.slicing import Part, Slice, latest
from migrate.symbolic.units import Unit

_LEAVES_EARLY = (ast.Return, ast.Yield, ast.YieldFrom, ast.Await, ast.Global, ast.Nonlocal)
_SKIPS_OR_REPEATS = (ast.IfExp, ast.BoolOp, ast.Lambda, *dominance.COMPREHENSIONS)


def check(facts: Facts, unit: Unit) -> None:
    found, source = unit.slice, unit.slice.frame.source
    document, has_phase = source.document, bool(unit.feeds and unit.feeds.has_phase)
    unit.lookups = _lookups(facts, unit)
    settled = {*unit.lookups, unit.sink and unit.sink.call}
    hoisted = [(read.start, read.time) for read, _ in found.roots]
    called = _model_calls(facts, unit) if has_phase else ()
    unit.model_calls = [r for r in called if not any(a <= r.time <= b for a, b in hoisted)]
    phased = [(read.start, read.time) for read in unit.model_calls]
    for part in found.parts:
        node, place = part.node, Place(source, part.node)
        if isinstance(node, ast.stmt) and not (
            document.starts_line(node) and document.ends_line(node)
        ):
            raise Refusal("RT218", "a statement that has to move shares its line", place)
        for inner in syntax.own_nodes([node]):
            is_text = isinstance(inner, (ast.Constant, *INTERPOLATED))
            if isinstance(inner, ast.expr) and is_text and last_line(inner) > inner.lineno:
                raise Refusal("RT218", "a statement that has to move holds a long string", place)
            if isinstance(inner, _LEAVES_EARLY) or _leaves_loop(unit, inner, node):
                raise Refusal("RT233", "a statement that has to move may leave its block", place)
        for effect in during(facts.effects, part.start, part.end):
            is_hoisted = any(start <= effect.time <= end for start, end in hoisted)
            if effect.act is Act.BUILDS or (is_hoisted and effect.act is Act.EFFECT):
                message = f"a statement that has to run again {effect.act.value}"
                raise Refusal("RT233", message, effect.place)
            takes_phase = is_hoisted or any(a <= effect.time <= b for a, b in phased)
            if effect.act is Act.CALLS_LAYER and has_phase and not takes_phase:
                message = "a layer is called outside the model, where the learning phase is fed"
                raise Refusal("RT233", message, effect.place)
            is_left = effect.act is Act.LOOKS_UP and effect.place.node not in settled
            if is_left and unit.feeds and not is_hoisted:
                raise Refusal("RT233", f"a statement to trace {effect.act.value}", effect.place)
            if effect.act is Act.EFFECT or is_left:
                passed = (
                    e
                    for s in _steps_between(found, part)
                    for e in during(facts.effects, s.start, s.end)
                )
                is_beside = part.step.within is found.anchor.within
                is_repeated = has_phase or unit.supplies or unit.wrapped is not None
                if is_repeated or not is_beside or any(e.act is Act.EFFECT for e in passed):
                    message = f"a statement that has to move {effect.act.value}"
                    raise Refusal("RT233", message, effect.place)
    for variable in unit.behind:
        if variable.kind is Kind.VARIABLE and variable.is_op and found.part_at(variable.time):
            maker = facts.made_by.get(variable, "backend")
            if "backend" not in maker:
                message = "a statement that has to run again makes a variable"
                raise Refusal("RT233", message, place_of(variable))


def _model_calls(facts: Facts, unit: Unit) -> Iterator[Read]:
    """Each `model(x)` in the slice's own text. It can be told the phase."""
    for part in unit.slice.parts:
        for node in syntax.own_nodes([part.node]):
            if isinstance(node, ast.Call) and len(node.args) == 1 and not node.keywords:
                callees = during(facts.reads_of.get(node.func, []), part.start, part.end)
                models = [m for read in callees for m in present(read.value)]
                is_model = models and all(
                    isinstance(m, Node) and facts.models.keys() >= {*candidates(m)} for m in models
                )
                if is_model and syntax.is_plain(node.func) and syntax.is_plain(node.args[0]):
                    yield from during(facts.reads_of[node], part.start, part.end)


def _leaves_loop(unit: Unit, node: ast.AST, statement: ast.AST) -> bool:
    if not isinstance(node, (ast.Break, ast.Continue)):
        return False
    around = list(unit.slice.frame.source.index.ancestors(node))
    inside = around[: around.index(statement) + 1]
    return not any(isinstance(outer, (ast.For, ast.While)) for outer in inside)


def _lookups(facts: Facts, unit: Unit) -> dict[ast.expr, Part]:
    """The calls such as `model.predict(x)` that can keep their place, on a line of their own.

    They cannot be traced, and later they might give something else.
    """
    if unit.holder is not None or unit.wrapped is not None:
        return {}
    return {
        effect.place.node: part
        for part in (unit.slice.parts if unit.feeds else unit.slice.statements)
        for effect in during(facts.effects, part.start, part.end)
        if effect.act is Act.LOOKS_UP and isinstance(effect.place.node, ast.Call)
        if _can_precede(facts, unit, effect.place.node, part)
    }


def _can_precede(facts: Facts, unit: Unit, call: ast.Call, part: Part) -> bool:
    index = unit.slice.frame.source.index
    if not dominance.is_within(index, call, part.node):
        return False
    around = [child for child, _ in dominance.lineage(index, call)]
    around = around[: around.index(part.step.statement)]
    if any(isinstance(node, (ast.stmt, *_SKIPS_OR_REPEATS)) for node in around):
        return False
    read = latest(facts, call, part)
    inner = during(facts.reads, read.start, read.time)
    effects = during(facts.effects, read.start, read.time)
    return (
        not isinstance(part.step.statement, ast.While)
        and sum(effect.act in (Act.EFFECT, Act.LOOKS_UP) for effect in effects) == 1
        and not any(other.key in unit.slice.own_keys for other in inner)
        and not any(facts.sort(other.value, other.time) & SYMBOLIC for other in inner)
    )


def _steps_between(found: Slice, part: Part) -> Iterator[Step]:
    """The statements that stay behind, and that the part now runs after."""
    own = [other.node for other in found.parts]
    later = part.step.within.steps[part.step.index + 1 : found.anchor.index]
    return (step for step in later if step.statement not in own)
