"""grad_ys as a tape needs it: one tensor for each target."""

import ast

from migrate.analysis import syntax
from migrate.analysis.entries import Site
from migrate.analysis.heap import Value
from migrate.analysis.machine import SINGLE
from migrate.analysis.values import (
    DATA,
    NONE,
    Box,
    Kind,
    Node,
    aliases,
    leaves,
    nodes_in,
    options,
    present,
)
from migrate.plan.arguments import expressions, shapes
from migrate.plan.records import (
    AS_IT_IS,
    Code,
    Edit,
    Refusal,
    Replace,
    Wrapping,
)


def convert_plain_data(site: Site, tensorflow: str) -> list[Edit]:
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


def fill_in_ones(site: Site, tensorflow: str, target: str | None) -> tuple[Wrapping, list[Edit]]:
    """A None in grad_ys means ones to tf.gradients, but not to a tape."""
    given = expressions(site)
    ys, weights = given["ys"], given["grad_ys"]
    values = [
        (option, call) for call in site.executions for option in options(call.arguments["grad_ys"])
    ]
    has_one_target = shapes(site, "ys") == {Node}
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
