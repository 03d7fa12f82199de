"""The arguments of a legacy call: what each is, and which of them no tape can take."""

import ast
from collections.abc import Iterator

from migrate.analysis import syntax
from migrate.analysis.entries import Site
from migrate.analysis.heap import Value
from migrate.analysis.machine import SINGLE
from migrate.analysis.trace import GradientCall
from migrate.analysis.values import (
    ANY_TEXT,
    NONE,
    Box,
    Const,
    Node,
    aliases,
    is_data,
    nodes_in,
    present,
)
from migrate.plan.records import (
    AS_IT_IS,
    Finding,
    Refusal,
    Wrapping,
)
from migrate.plan.tapes import Use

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
    if any(isinstance(node, syntax.INTERPOLATED) for node in site.source.index.ancestors(call)):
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


def shapes(site: Site, name: str) -> set[object]:
    """What the argument is in each execution: one tensor, a list, a tuple, or None if unknown."""

    def shape(value: Value) -> object:
        if isinstance(value, Node):
            return Node if value.kind in SINGLE else None
        return value.kind if isinstance(value, Box) else None

    values = (o for call in site.executions for o in present(call.arguments[name]))
    return {shape(value) for value in values if not is_data(value)}


def first_item(site: Site) -> ast.Subscript | None:
    parent = site.source.index.parent[site.call]
    if isinstance(parent, ast.Subscript) and parent.value is site.call:
        is_zero = isinstance(parent.slice, ast.Constant) and parent.slice.value == 0
        document = site.source.document
        has_comment = "#" in document.text[document.span(site.call)[1] : document.span(parent)[1]]
        return parent if is_zero and not has_comment and isinstance(parent.ctx, ast.Load) else None
    return None


def as_list(site: Site, name: str, tensorflow: str) -> Wrapping:
    found = shapes(site, name)
    if isinstance(expressions(site)[name], (ast.List, ast.ListComp)) or found == {list}:
        return AS_IT_IS
    if found == {Node}:
        return "[", "]"
    return ("list(", ")") if found <= {list, tuple} else (f"{tensorflow}.nest.flatten(", ")")


def asks_for_gating(call: GradientCall) -> bool:
    return call.arguments.get("gate_gradients", NONE) not in (NONE, Const(False), Const(0))
