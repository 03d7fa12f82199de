"""Translate the arguments of a legacy call, and keep the structure of its result."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from migrate.analysis import syntax
from migrate.analysis.entries import Site
from migrate.analysis.heap import Value
from migrate.analysis.machine import SINGLE
from migrate.analysis.trace import GradientCall
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    NONE,
    Box,
    Const,
    Kind,
    Node,
    aliases,
    is_data,
    leaves,
    nodes_in,
    options,
    present,
)
from migrate.plan.records import (
    AS_IT_IS,
    Argument,
    Code,
    Edit,
    Finding,
    Refusal,
    Replace,
    Retarget,
    Wrapping,
)
from migrate.plan.tapes import Use

_KEYWORDS = {"ys": "target", "xs": "sources"}
_WITHOUT_EFFECT = {
    "name": "the backward ops lose their name scope",
    "gate_gradients": "it only orders reads of ref variables",
    "aggregation_method": "sums may be rounded differently",
    "colocate_gradients_with_ops": "the backward ops go on the device in force at the call",
}


def expressions(site: Site) -> dict[str, ast.expr]:
    """The call's arguments, by the names that tf.gradients has for them."""
    named = {keyword.arg: keyword.value for keyword in site.call.keywords if keyword.arg}
    return dict(zip(site.executions[0].parameters, site.call.args, strict=False)) | named


def refuse(site: Site) -> None:
    call = site.call
    spread = [keyword.value for keyword in call.keywords if keyword.arg is None]
    if (
        any(isinstance(arg, ast.Starred) for arg in call.args)
        or not all(map(syntax.dotted, spread))
        or not _spread_names(site) <= {*_WITHOUT_EFFECT, ANY_TEXT}
    ):
        raise Refusal("RT215", "the arguments are passed with * or **")
    given = expressions(site)
    known = {*site.executions[0].parameters}
    written = len(call.args) + len(call.keywords) - len(spread)
    if len(given) < written or not {"ys", "xs"} <= given.keys() <= known:
        raise Refusal("RT215", "the arguments do not fit the function's signature")
    if any(isinstance(node, ast.JoinedStr) for node in site.source.index.ancestors(call)):
        raise Refusal("RT218", "the call is inside an f-string")
    for name in (*_WITHOUT_EFFECT, "stop_gradients"):
        if name in given and not _can_drop(given[name]):
            raise Refusal("RT215", f"`{name}` has no place on a tape, and computing it may matter")
    if all(nested := [_nested_list(execution) for execution in site.executions]):
        raise Refusal("RT215", f"`{nested[0]}` is a nested list, which tf.gradients would stack")
    for execution in site.executions:
        for name in ("ys", "xs"):
            boxes = [box for box in present(execution.arguments[name]) if isinstance(box, Box)]
            members = [item for box in boxes for item in box.slot.at(execution.time).values]  # type: ignore[attr-defined]
            if any(box.kind is dict for box in boxes) or (
                any(map(is_data, members)) and all(box.items.exact for box in boxes)
            ):
                raise Refusal("RT215", f"`{name}` holds something that is not a tensor")
        for weights in present(execution.arguments.get("grad_ys", NONE)):
            if isinstance(weights, Box) and any(isinstance(w, Box) for w in weights.items.values):
                raise Refusal("RT215", "`grad_ys` is a nested list, which a tape would flatten")


def _spread_names(site: Site) -> set[str]:
    """The keywords that come with **, and ANY_TEXT if not all of them are known."""
    return {name for call in site.executions for name in call.arguments} - {*expressions(site)}


def assumptions(site: Site) -> Iterator[Finding]:
    if ANY_TEXT in _spread_names(site):
        yield Finding(
            "RT112", "assumes that ** passes only options that do not affect the gradient"
        )
    for name in filter(None, map(_nested_list, site.executions)):
        yield Finding("RT112", f"assumes that `{name}` is never a nested list")


def _nested_list(call: GradientCall) -> str | None:
    for name in ("ys", "xs"):
        boxes = [box for box in present(call.arguments[name]) if isinstance(box, Box)]
        members = (item for box in boxes for item in box.slot.at(call.time).values)  # type: ignore[attr-defined]
        if any(isinstance(member, Box) for member in members) and all(b.items.exact for b in boxes):
            return name
    return None


def _can_drop(node: ast.expr) -> bool:
    calls = [part for part in ast.walk(node) if isinstance(part, ast.Call)]
    harmless = {"format", "list", "tuple", "values", "str", "len", "flatten"}
    return all(getattr(c.func, "attr", getattr(c.func, "id", "")) in harmless for c in calls)


def stopped_nodes(use: Use) -> list[Node]:
    """The tensors in stop_gradients= that do cut a path."""
    flow = use.flow
    stops = nodes_in([flow.call.arguments.get("stop_gradients", NONE)], flow.call.time)
    return [stop for stop in stops if any(node in flow.path for node in aliases([stop]))]


def needs_own_tape(use: Use) -> bool:
    return use.site.function == "hessians" or bool(stopped_nodes(use))


def notes(site: Site, gated: bool) -> Iterator[Finding]:
    given = (*expressions(site), *sorted(_spread_names(site)))
    dropped = [name for name in given if name in _WITHOUT_EFFECT]
    dropped = [name for name in dropped if not (gated and name == "gate_gradients")]
    if dropped:
        yield Finding("RT301", "; ".join(f"dropped {n}: {_WITHOUT_EFFECT[n]}" for n in dropped))


def _shapes(site: Site, name: str) -> set[object]:
    """What the argument is in each execution: one tensor, a list, a tuple, or None if unknown."""

    def shape(value: Value) -> object:
        if isinstance(value, Node):
            return Node if value.kind in SINGLE else None
        return value.kind if isinstance(value, Box) else None

    values = (o for call in site.executions for o in present(call.arguments[name]))
    return {shape(value) for value in values if not is_data(value)}


def _first_item(site: Site) -> ast.Subscript | None:
    parent = site.source.index.parent[site.call]
    if isinstance(parent, ast.Subscript) and parent.value is site.call:
        is_zero = isinstance(parent.slice, ast.Constant) and parent.slice.value == 0
        document = site.source.document
        has_comment = "#" in document.text[document.span(site.call)[1] : document.span(parent)[1]]
        return parent if is_zero and not has_comment and isinstance(parent.ctx, ast.Load) else None
    return None


def _as_list(site: Site, name: str, tensorflow: str) -> Wrapping:
    shapes = _shapes(site, name)
    if isinstance(expressions(site)[name], (ast.List, ast.ListComp)) or shapes == {list}:
        return AS_IT_IS
    if shapes == {Node}:
        return "[", "]"
    return ("list(", ")") if shapes <= {list, tuple} else (f"{tensorflow}.nest.flatten(", ")")


def translate(
    site: Site, tape: str, tensorflow: str, target: str | None, gated: bool
) -> list[Edit]:
    """The edits to the call. `target` names the variable that its target was moved to."""
    given = expressions(site)
    keywords = {keyword.value for keyword in site.call.keywords}
    edits: list[Edit] = [Replace(given["ys"], (target,))] if target else []
    subscript = _first_item(site) if _shapes(site, "xs") == {Node} else None
    is_display = isinstance(given["xs"], ast.Tuple)
    wrapping = AS_IT_IS if subscript or is_display else _as_list(site, "xs", tensorflow)
    changes = {
        given[name]: Argument(_KEYWORDS[name] if given[name] in keywords else None, *how)
        for name, how in (("ys", (AS_IT_IS, False)), ("xs", (wrapping, is_display)))
    }
    if "grad_ys" in given:
        wrapping, fills = _fill_missing_weights(site, tensorflow, target)
        changes[given["grad_ys"]] = Argument("output_gradients", wrapping)
        edits += fills + _convert_plain_weights(site, tensorflow)
    if "unconnected_gradients" in given:
        changes[given["unconnected_gradients"]] = Argument("unconnected_gradients")
    outer = (f"{tensorflow}.tuple(", ")") if gated and not subscript else AS_IT_IS
    return [*edits, Retarget(site.call, f"{tape}.gradient", changes, outer, subscript)]


def _convert_plain_weights(site: Site, tensorflow: str) -> list[Edit]:
    """An entry of grad_ys that is plain data may be a list, which a tape would flatten."""
    weights = expressions(site)["grad_ys"]
    boxes = [
        box
        for call in site.executions
        for box in present(call.arguments["grad_ys"])
        if isinstance(box, Box)
    ]
    positions = {
        position
        for box in boxes
        for position, item in enumerate(box.items.values)
        if DATA in options(item)
    }
    if not isinstance(weights, (ast.List, ast.Tuple)) or not all(box.items.exact for box in boxes):
        if any(DATA in box.items.values and box.items.exact for box in boxes):
            raise Refusal("RT215", "`grad_ys` is a list of plain data, which a tape may flatten")
        return []
    entries = (
        weights.elts[position] for position in sorted(positions) if position < len(weights.elts)
    )
    return [
        Replace(entry, (f"{tensorflow}.convert_to_tensor(", entry, ")"))
        for entry in entries
        if not isinstance(entry, (ast.Constant, ast.UnaryOp))
    ]


def asks_for_gating(call: GradientCall) -> bool:
    return call.arguments.get("gate_gradients", NONE) not in (NONE, Const(False), Const(0))


def _fill_missing_weights(
    site: Site, tensorflow: str, target: str | None
) -> tuple[Wrapping, list[Edit]]:
    """A None in grad_ys means ones to tf.gradients, but not to a tape."""
    given = expressions(site)
    ys, weights = given["ys"], given["grad_ys"]
    values = [
        (option, call) for call in site.executions for option in options(call.arguments["grad_ys"])
    ]
    has_one_target = _shapes(site, "ys") == {Node}
    if not any(_may_hold_none(value, call.time, has_one_target) for value, call in values):
        return AS_IT_IS, []
    if isinstance(ys, (ast.List, ast.Tuple)) and isinstance(weights, (ast.List, ast.Tuple)):
        nones = [isinstance(w, ast.Constant) and w.value is None for w in weights.elts]
        only_those = all(
            isinstance(value, Box)
            and [_is_maybe_none(item) for item in value.items.values] == nones
            for value, _ in values
        )
        if only_those and len(ys.elts) == len(nones) and (target or syntax.is_plain(ys)):
            fills: list[Edit] = []
            for position in (position for position, is_none in enumerate(nones) if is_none):
                own: Code = (f"{target}[{position}]",) if target else (ys.elts[position],)
                fills.append(
                    Replace(weights.elts[position], (f"{tensorflow}.ones_like(", *own, ")"))
                )
            return AS_IT_IS, fills
    may_be_absent = any(not isinstance(value, Box) for value, _ in values)
    if not (target or syntax.is_plain(ys)) or (may_be_absent and not syntax.is_plain(weights)):
        raise Refusal(
            "RT215", "`grad_ys` may hold None, and filling it in would repeat a computation"
        )
    flatten = f"{tensorflow}.nest.flatten"
    targets = target or ast.unparse(ys)
    used = {node.id for node in ast.walk(site.call) if isinstance(node, ast.Name)} | {tensorflow}
    y, g = ("y_", "g_") if {"y", "g"} & used else ("y", "g")
    filled = f"{tensorflow}.ones_like({y}) if {g} is None else {g}"
    before = f"[{filled} for {y}, {g} in zip({flatten}({targets}), "
    if may_be_absent:
        return (f"None if {ast.unparse(weights)} is None else {before}{flatten}(", "))]"), []
    return (before, ")]"), []


def _is_maybe_none(value: Value) -> bool:
    found = list(leaves([value]))
    unknown = (n for n in aliases(nodes_in(found)) if n.foreign_since is not None)
    return (
        NONE in found
        or any(n.may_be_none for n in nodes_in(found))
        or any(n.kind is Kind.UNKNOWN for n in unknown)
    )


def _may_hold_none(value: Value, time: int, has_one_target: bool) -> bool:
    if isinstance(value, Box):
        return any(map(_is_maybe_none, leaves([value], time)))
    if not isinstance(value, Node) or value.kind in SINGLE:
        return False
    return any(n.may_be_none for n in aliases([value])) or (
        not has_one_target and _is_maybe_none(value)
    )


def hessians(
    site: Site, tape: str, tensorflow: str, slopes: str, may_be_sparse: bool
) -> tuple[Code, Edit]:
    """The line that ends the block, and what replaces the call."""
    given = expressions(site)
    if not syntax.is_plain(given["xs"]):
        raise Refusal("RT215", "the sources of the Hessian are computed in the call")
    xs = ast.unparse(given["xs"])
    if _shapes(site, "xs") == {Node}:
        jacobian, subscript = f"{tape}.jacobian({slopes}, {xs})", _first_item(site)
        edit = (
            Replace(subscript, (jacobian,)) if subscript else Replace(site.call, (f"[{jacobian}]",))
        )
    else:
        xs = xs.join(_as_list(site, "xs", tensorflow))
        edit = Replace(site.call, (f"[{tape}.jacobian(g, x) for g, x in zip({slopes}, {xs})]",))
    before, after = AS_IT_IS
    if may_be_sparse:  # on TF 1.15, jacobian() does not take an IndexedSlices
        before, after = f"{tensorflow}.nest.map_structure({tensorflow}.convert_to_tensor, ", ")"
    return (f"{slopes} = {before}{tape}.gradient(", given["ys"], f", {xs}){after}"), edit
