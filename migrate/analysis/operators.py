"""Arithmetic, which on tensors makes ops and on lists and strings makes lists and strings."""

import ast
import re
from itertools import pairwise

from migrate.analysis import calls, containers, opaque
from migrate.analysis.heap import Value
from migrate.analysis.machine import SINGLE, Machine, samples
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    Box,
    Const,
    Instance,
    Kind,
    Node,
    Trait,
    present,
    text_of,
)

# The method of the left operand, and that of the right one.
_COMPARISONS: dict[type, tuple[str, str]] = {
    **{ast.Lt: ("lt", "gt"), ast.LtE: ("le", "ge"), ast.Gt: ("gt", "lt"), ast.GtE: ("ge", "le")},
    **{ast.Eq: ("eq", "eq"), ast.NotEq: ("ne", "ne")},
    **dict.fromkeys((ast.In, ast.NotIn), ("", "contains")),
}
_UNKNOWN_STRETCH = re.compile(f"{ANY_TEXT}+")
_FORMAT_FIELD = re.compile(r"%(\(\w+\))?[-+ #0-9.]*[a-zA-Z]")


def text(pieces: str) -> Value:
    """A string of which some stretches may be unknown."""
    pieces = _UNKNOWN_STRETCH.sub(ANY_TEXT, pieces)
    return DATA if pieces == ANY_TEXT or len(pieces) > 200 else Const(pieces)


def binary(m: Machine, name: str, left: Value, right: Value) -> Value:
    """`name` is the operator's, as in __add__."""
    if left is DATA and right is DATA:
        return DATA
    lefts, rights = present(left) or [DATA], present(right) or [DATA]
    results: list[Value] = []
    for own, other, method in ((lefts, right, f"__{name}__"), (rights, left, f"__r{name}__")):
        for option in own:
            if isinstance(option, Instance):
                found = calls.special(m, option, method, other)
                results.append(found or m.node(Kind.UNKNOWN, calls.reachable_nodes([left, right])))
    if name == "mod" and text_of(left) != ANY_TEXT:
        return text(_FORMAT_FIELD.sub(ANY_TEXT, text_of(left)))
    nodes = [option for option in (*lefts, *rights) if isinstance(option, Node)]
    boxes = [option for option in (*lefts, *rights) if isinstance(option, Box)]
    is_tensor = any(all(_is_single(option) for option in side) for side in (lefts, rights))
    if boxes and not is_tensor and name in ("add", "mul", "or", "and", "sub", "xor"):
        results.append(_combine(m, name, boxes[0].kind, left, right))
        nodes = [node for node in nodes if node.kind in SINGLE]
    if nodes:
        # Adding or repeating what may be lists gives a list of the very same tensors.
        same = [] if name not in ("add", "mul") else [n for n in nodes if n.kind not in SINGLE]
        if is_tensor or not same or (name == "mul" and len(nodes) > 1):
            results.append(m.node(Kind.TENSOR, [left, right]))
        else:
            held = [value for node in same for value in opaque.kept(node)]
            results.append(m.node(Kind.UNKNOWN, [left, right], may_be=[*same, *held]))
    if results:
        return m.join(results)
    return text(text_of(left) + text_of(right)) if name == "add" else DATA


def _is_single(value: Value) -> bool:
    return isinstance(value, Node) and value.kind in SINGLE


def _combine(m: Machine, name: str, kind: type, left: Value, right: Value) -> Value:
    if kind is dict:
        return containers.mapping(m, left, right)
    if name == "add":
        return m.box(
            kind, containers.concatenate(m, [containers.iterate(m, s) for s in (left, right)])
        )
    boxes = [
        option for side in (left, right) for option in present(side) if isinstance(option, Box)
    ]
    return m.box(kind, samples(value for box in boxes for value in box.items.values))


def unary(m: Machine, name: str, operand: Value) -> Value:
    if isinstance(operand, Const) and isinstance(operand.value, int) and name == "neg":
        return Const(-operand.value)
    results: list[Value] = []
    for option in present(operand):
        if isinstance(option, Node):
            results.append(m.node(Kind.TENSOR, [option]))
        elif isinstance(option, Instance):
            results.append(calls.special(m, option, f"__{name}__") or DATA)
    return m.join(results)


def test(m: Machine, value: Value) -> None:
    """Run what an object's truth or length is computed by."""
    for option in present(value):
        if isinstance(option, Instance):
            _ = calls.special(m, option, "__bool__") or calls.special(m, option, "__len__")


def _is_made_by_tensorflow(node: Node) -> bool:
    """What comes from code out of sight may as well be a number."""
    is_seen = node.is_op and node.foreign_since is None and Trait.UNSEEN not in node.traits
    return node.kind in SINGLE or is_seen


def compare(m: Machine, node: ast.Compare, operands: list[Value]) -> list[Value]:
    """What the project's own comparison methods give, and what a tensor's do."""
    results: list[Value | None] = []
    nodes = [option for value in operands for option in present(value) if isinstance(option, Node)]
    if nodes and isinstance(node.ops[0], (ast.Lt, ast.LtE, ast.Gt, ast.GtE)):
        if m.used_in_body is not None:
            m.used_in_body.append((m.heap.tick(), tuple(nodes)))
        if any(map(_is_made_by_tensorflow, nodes)):
            results.append(m.node(Kind.TENSOR, traits=Trait.FLAG))
    for operator, pair in zip(node.ops, pairwise(operands), strict=True):
        names = _COMPARISONS.get(type(operator), ())
        for name, own, other in zip(names, pair, pair[::-1], strict=False):
            objects = (option for option in present(own) if isinstance(option, Instance))
            results += [calls.special(m, found, f"__{name}__", other) for found in objects]
    return [result for result in results if result]
