"""Where the tape opens and closes in a slice, what it watches, and what each call becomes."""

import ast
import re
from collections.abc import Callable, Container
from dataclasses import dataclass, field

from migrate.analysis import syntax
from migrate.analysis.machine import SINGLE
from migrate.analysis.trace import GradientCall
from migrate.analysis.values import NONE, Box, Kind, Node, aliases, is_data, present
from migrate.plan.records import Code, Refusal
from migrate.symbolic import dominance
from migrate.symbolic.contents import LOADED, STATISTICS
from migrate.symbolic.facts import INERT, Facts, Read, Sort, during, items_at
from migrate.symbolic.slicing import Part
from migrate.symbolic.units import Unit, target_and_source

_KEPT = {"grad_ys": "output_gradients", "unconnected_gradients": "unconnected_gradients"}
_WITHOUT_EFFECT = {"name", "colocate_gradients_with_ops", "gate_gradients", "aggregation_method"}


@dataclass
class Taping:
    end: int = 0
    """How many of the slice's parts the tape records."""
    persistent: bool = False
    hoisted: ast.expr | None = None
    """A target that is computed in its call, and gets a line at the end of the block."""
    watches: dict[str, None] = field(default_factory=dict)
    weights: dict[str, None] = field(default_factory=dict)
    """Keras weights that may be frozen. Keras 3's can only be watched through their handles."""
    watches_model: bool = False
    """A source is inside the model, and is recorded only if the inputs are watched."""
    later_watches: dict[Part, dict[str, None]] = field(default_factory=dict)


def source_read(facts: Facts, call: GradientCall) -> Read:
    assert call.step is not None
    return during(facts.reads_of[target_and_source(call)[1]], call.step.start, call.time)[-1]


def plan(facts: Facts, unit: Unit, replaced: Container[ast.AST]) -> Taping:
    found, taping = unit.slice, Taping()
    if not unit.has_tape:
        return taping
    taping.persistent = len(unit.gradients) > 1 or _repeats(unit, unit.gradients[0])
    times = [part.start for part in found.bindings]
    targets = (target for call in unit.gradients for target in call.targets)
    differentiated = facts.behind(targets, Sort.DERIVED)
    times += [n.time for n in differentiated if n.is_op and Sort.DERIVED in facts.sort(n)]
    for call in unit.gradients:
        for read in _members(facts, source_read(facts, call)):
            _watch(facts, unit, call, read, taping)
    recorded = {found.part_at(time) for time in times} | taping.later_watches.keys()
    taping.end = max((n + 1 for n, part in enumerate(found.parts) if part in recorded), default=0)
    if unit.feeds:
        last = found.parts[taping.end - 1] if taping.end else None
        inside = [call for call in unit.gradients if last and last.holds(call.time)]
        if not last or len(inside) != 1 or last in taping.later_watches:
            return taping
        is_repeated = any(node.gradient is inside[0] for node in differentiated)
        if is_repeated or not _may_precede(found.frame.source.index, inside[0], last):
            return taping
        taping.end -= 1
    else:
        taping.end, inside = len(found.statements), unit.gradients
    target = target_and_source(inside[0])[0]
    taping.hoisted = None if target in replaced or syntax.is_plain(target) else target
    return taping


def _repeats(unit: Unit, call: GradientCall) -> bool:
    """Whether the call is in a loop of the new function, however often the analysis ran that."""
    parts = {part.node for part in unit.slice.parts} | {unit.slice.anchor.statement}
    node: ast.AST | None = call.place.node
    for frame in call.frame.chain():
        for child, parent in dominance.lineage(frame.source.index, node) if node else ():
            if child in parts:
                return False
            if isinstance(parent, (*dominance.LOOPS, *dominance.COMPREHENSIONS)):
                return True
        node = frame.call
    return True


def _may_precede(index: syntax.Index, call: GradientCall, part: Part) -> bool:
    """Whether the target can be computed on the line before the part."""
    for child, parent in dominance.lineage(index, call.place.node):
        if child is part.node:
            return True
        if isinstance(parent, (ast.IfExp, ast.BoolOp, ast.Lambda, *dominance.COMPREHENSIONS)):
            return False
        if isinstance(child, ast.stmt):
            return False
    return False


def _members(facts: Facts, read: Read) -> list[Read]:
    """A list that mixes weights with tensors is watched piece by piece."""
    node = read.node
    is_mixed = len({facts.sort(member) is INERT for member in read.nodes}) > 1
    pieces = [node.left, node.right] if isinstance(node, ast.BinOp) else getattr(node, "elts", [])
    reads = [during(facts.reads_of[piece], read.start, read.time) for piece in pieces]
    if not (is_mixed and reads and all(reads)):
        return [read]
    return [member for own in reads for member in _members(facts, own[-1])]


def _watch(facts: Facts, unit: Unit, call: GradientCall, read: Read, taping: Taping) -> None:
    feeds, found = unit.feeds, unit.slice
    sort = facts.root_sort(read) if feeds else facts.sort(read.value, read.time)
    if sort & (Sort.HIDDEN | Sort.FOREIGN) and Sort.DERIVED not in sort:
        message = f"what kind of tensor `{ast.unparse(read.node)}` is, is not known"
        raise Refusal("RT233", message, read.place)
    if sort & (Sort.INPUT | Sort.PLACEHOLDER):
        if feeds and sort in Sort.INPUT | Sort.PLACEHOLDER:
            # An index may be a name that has no value yet where the tape opens.
            text = feeds.resolve(read, is_source=True)
            taping.watches[re.sub(r"(?<=[\w\]])\[-?[^\W\d]\w*\]$", "", text)] = None
        elif feeds:
            taping.watches |= dict.fromkeys(feed.name for feed in feeds.items)
        else:
            _watch_text(facts, unit, read, taping.watches)
    if Sort.LAYER in sort:
        taping.watches_model = True
        for part, binding in found.bindings.items():
            taping.later_watches.setdefault(part, {})[ast.unparse(binding.argument)] = None
    if Sort.DERIVED in sort:
        _watch_after_its_statement(facts, unit, read, taping)
    if not all(_is_watched_anyway(facts, call, n) for n in read.nodes):
        if feeds and sort is not INERT:
            message = f"`{ast.unparse(read.node)}` mixes variables with symbolic tensors"
            raise Refusal("RT212", message, read.place)
        are_weights = all(not facts.weights.keys().isdisjoint(aliases([n])) for n in read.nodes)
        _watch_text(facts, unit, read, taping.weights if are_weights else taping.watches)


def _is_watched_anyway(facts: Facts, call: GradientCall, node: Node) -> bool:
    """A tape watches trainable weights by itself."""
    if facts.sort(node) is not INERT:
        return True
    kinds = {facts.weights[other] for other in aliases([node]) if other in facts.weights}
    makers = facts.makers(facts.behind(call.targets))
    if not kinds or "frozen layer" in call.run.keywords_seen or re.search(LOADED, makers):
        return False
    has_statistics = re.search(STATISTICS, makers)
    untrained = ("non_trainable", "weights", "variables") if has_statistics else ("non_trainable",)
    return not any(kind.startswith(untrained) for kind in kinds)


def _watch_text(facts: Facts, unit: Unit, read: Read, watches: dict[str, None]) -> None:
    part = unit.slice.part_at(read.time)
    assert part is not None
    inner = during(facts.reads, read.start, read.time + 1)
    if read.frame is not unit.slice.frame or any(
        other.key in unit.slice.own_keys
        or (other.key and part.start < other.key[0].born < read.start)
        for other in inner
    ):
        message = f"`{ast.unparse(read.node)}` has no name yet where the tape has to watch it"
        raise Refusal("RT212", message, read.place)
    watches[ast.unparse(read.node)] = None


def _watch_after_its_statement(facts: Facts, unit: Unit, read: Read, taping: Taping) -> None:
    for node in read.nodes:
        if Sort.DERIVED not in facts.sort(node):
            continue
        part = unit.slice.part_at(node.time)
        target = part.node.targets[0] if part and isinstance(part.node, ast.Assign) else None
        is_whole = (
            isinstance(target, ast.Name)
            and part
            and part.step.within.environment.scope_of(target.id).get(target.id, part.end) is node
        )
        if not (part and is_whole and isinstance(target, ast.Name)):
            message = "the source is computed, and has no statement of its own to be watched after"
            raise Refusal("RT212", message, read.place)
        taping.later_watches.setdefault(part, {})[target.id] = None


def watch_line(tape: str, names: list[str]) -> list[str]:
    listing = names[0] if len(names) == 1 else f"[{', '.join(names)}]"
    return [f"{tape}.watch({listing})"] * bool(names)


def _shape_is_read(facts: Facts, unit: Unit, call: GradientCall) -> bool:
    """Whether the program asks for the static shape of the gradient, or of what follows from it."""
    end = unit.slice.parts[-1].end if unit.feeds else facts.reads[-1].time
    for read in during(facts.reads, call.time, end):
        parent = read.frame.source.index.parent.get(read.node)
        asked = getattr(getattr(parent, "func", None), "attr", "")
        if asked == "int_shape" or getattr(parent, "attr", "") in ("shape", "get_shape"):
            behind = facts.behind(read.nodes, Sort.DERIVED)
            if any(node.gradient is call for node in behind):
                return facts.sort(source_read(facts, call).value) is not INERT
    return False


def translate(
    facts: Facts,
    unit: Unit,
    call: GradientCall,
    tape: str,
    tensorflow: Callable[[], str],
    target: str | None,
) -> tuple[ast.expr, Code]:
    """The expression to replace, and its replacement. `target` names a hoisted target."""
    ys, xs, rest = target_and_source(call)
    for name, value in rest.items():
        if name not in _KEPT and not (name in _WITHOUT_EFFECT and syntax.is_plain(value)):
            raise Refusal("RT233", f"`{name}` has no place on a tape", call.place)
    weights = items_at(call.arguments.get("grad_ys", NONE), call.time)
    if weights and any(is_data(item) or isinstance(item, Box) for item in weights.values):
        raise Refusal("RT215", "`grad_ys` holds something that is not a tensor", call.place)
    values = present(source_read(facts, call).value)
    is_one = all(
        isinstance(value, Node)
        and value.kind in SINGLE
        and facts.positions.get(value, (None, None))[1] != "input"
        and value not in facts.unsure_outputs
        for value in values
    )
    is_list = all(
        (isinstance(v, Box) and v.kind is list) or getattr(v, "kind", None) is Kind.LIST
        for v in values
    )
    node = call.place.node
    assert isinstance(node, ast.expr)
    parent = call.place.source.index.parent[node]
    sources: Code = (xs,)
    if is_one and isinstance(parent, ast.Subscript) and ast.unparse(parent.slice) == "0":
        node = parent
    elif is_one:
        sources = ("[", xs, "]")
    elif not is_list:
        sources = (f"{tensorflow()}.nest.flatten(", xs, ")")
    options = [
        piece for name in _KEPT if name in rest for piece in (f", {_KEPT[name]}=", rest[name])
    ]
    code: Code = (f"{tape}.gradient(", target or ys, ", ", *sources, *options, ")")
    if node is not call.place.node and _shape_is_read(facts, unit, call):
        # On TF 1.15 a tape knows less of the shape than tf.gradients did.
        code = (f"{tensorflow()}.ensure_shape(", *code, ", ", xs, ".shape)")
    return node, code
