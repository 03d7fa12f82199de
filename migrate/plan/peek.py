"""What an expression would have given at an earlier point of a run, without running anything."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass

from migrate.analysis import syntax
from migrate.analysis.heap import UNSET, Scope, Value
from migrate.analysis.trace import Environment
from migrate.analysis.values import (
    Box,
    Const,
    Instance,
    Items,
    Module,
    Node,
    candidates,
    leaves,
    options,
)


@dataclass(frozen=True)
class Moment:
    environment: Environment
    time: int

    def contents(self, box: Box) -> Items:
        items = box.slot.at(self.time)
        assert isinstance(items, Items)
        return items


def look(node: ast.expr, moment: Moment) -> list[Value] | None:
    """The values that the expression may give, or hold. None if evaluating it could do more."""
    if isinstance(node, ast.Name):
        scope = moment.environment.scope_of(node.id, moment.time)
        return list(options(scope.get(node.id, moment.time)))
    if isinstance(node, (ast.List, ast.Tuple, ast.BinOp)):
        found = [look(part, moment) for part in parts(node)]
        values = [value for part in found for value in part or ()]
        is_list = not isinstance(node, ast.BinOp) or all(isinstance(v, Box) for v in values)
        return values if found and all(found) and is_list else None
    if isinstance(node, ast.Call):
        inner = _viewed(node)
        return look(inner, moment) if inner else None
    if not isinstance(node, (ast.Attribute, ast.Subscript)):
        return None
    members = [_member(holder, node, moment) for holder in look(node.value, moment) or [UNSET]]
    return [v for member in members for v in member or ()] if all(members) else None


def _viewed(call: ast.Call) -> ast.expr | None:
    """x in list(x), tuple(x) and list(x.values())."""
    if syntax.dotted(call.func) not in (["list"], ["tuple"]) or len(call.args) != 1:
        return None
    inner = call.args[0]
    if isinstance(inner, ast.Call) and isinstance(inner.func, ast.Attribute):
        return inner.func.value if inner.func.attr == "values" and not inner.args else None
    return inner


def _member(
    holder: Value, node: ast.Attribute | ast.Subscript, moment: Moment
) -> list[Value] | None:
    if isinstance(node, ast.Attribute):
        scopes: list[Scope | None] = [None]
        if isinstance(holder, (Instance, Module)):
            scopes = [holder.scope]
        elif isinstance(holder, Node):
            scopes = [member.state for member in candidates(holder)]
        found = [scope.get(node.attr, moment.time) if scope else UNSET for scope in scopes]
        return None if UNSET in found else [option for value in found for option in options(value)]
    if not isinstance(holder, Box) or not isinstance(node.slice, ast.Constant):
        return None
    items, key = moment.contents(holder), node.slice.value
    keys = items.keys if holder.kind is dict else tuple(map(Const, range(len(items.values))))
    if not items.exact or not isinstance(key, (str, int)) or Const(key) not in keys:
        return None
    return list(options(items.values[keys.index(Const(key))]))


def parts(node: ast.expr) -> list[ast.expr]:
    """The expressions that a display or a sum of lists is made of."""
    if isinstance(node, (ast.List, ast.Tuple)):
        return [part.value if isinstance(part, ast.Starred) else part for part in node.elts]
    if isinstance(node, ast.BinOp) and isinstance(node.op, ast.Add):
        return [node.left, node.right]
    return []


def snapshot(values: list[Value], time: int) -> list[Value]:
    return list(leaves(values, time, keys=False))


def named(moment: Moment, depth: int = 3) -> Iterator[tuple[str, Value]]:
    """Every value that a short expression reaches, the shortest expressions first."""
    names = {n: None for outer in moment.environment.chain() for n in outer.scope.slots}
    level = [
        (name, moment.environment.scope_of(name, moment.time).get(name, moment.time))
        for name in names
        if name.isidentifier()
    ]
    seen: set[Value] = set()
    for _ in range(depth):
        yield from level
        holders = [(text, value) for text, value in level if not (value in seen or seen.add(value))]  # type: ignore[func-returns-value]
        level = [member for text, value in holders for member in _members(text, value, moment)]


def _members(text: str, value: Value, moment: Moment) -> Iterator[tuple[str, Value]]:
    if isinstance(value, (Instance, Module)):
        for name in value.scope.slots:
            if name.isidentifier() and not name.startswith("__"):
                yield f"{text}.{name}", value.scope.get(name, moment.time)
    elif isinstance(value, Box) and (items := moment.contents(value)).exact and not value.lazy:
        keys = [getattr(key, "value", None) for key in items.keys] or range(len(items.values))
        if value.kind is dict or len(items.values) <= 8:
            for key, item in zip(keys, items.values, strict=True):
                yield f"{text}[{_literal(key)}]", item


def _literal(key: object) -> str:
    text = repr(key)
    return text.replace("'", '"') if text.count("'") == 2 and '"' not in text else text
