"""Which way a test goes.

Only tests of what sort a value is are decided. A flag or a constant is taken to go both ways,
since users change them, and the rewrite has to stay right when they do.
"""

import ast
from collections.abc import Callable

from migrate.analysis import attributes, expressions, operators, stdlib, syntax, variables
from migrate.analysis.heap import UNSET, Slot, Value
from migrate.analysis.machine import SINGLE, Machine
from migrate.analysis.values import (
    ANY_TEXT,
    DATA,
    NONE,
    Box,
    Const,
    External,
    Instance,
    Node,
    leaves,
    options,
    text_of,
)

_Test = Callable[[Value], bool | None]
_CONTAINERS: dict[str, type] = {
    "builtins.list": list,
    "builtins.tuple": tuple,
    "builtins.dict": dict,
}


def branch(
    m: Machine, test: ast.expr, then: Callable[[], object], otherwise: Callable[[], object]
) -> None:
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return branch(m, test.operand, otherwise, then)
    if _is_main_guard(test):
        is_main = m.environment.module.scope.get("__name__") == Const("__main__")
        (then if is_main else otherwise)()
        return None
    if isinstance(test, ast.BoolOp) and not m.follows_dead_branches:
        is_or = isinstance(test.op, ast.Or)
        if _verdict(m, test.values[0]) is is_or:
            (then if is_or else otherwise)()
            return None
    subject, holds = _understand(m, test)
    value = expressions.evaluate(m, subject)
    if subject is test:
        operators.test(m, value)
        variables.note_tested(m, value, test)
    slot = _slot(m, subject)

    def arm(verdict: bool, body: Callable[[], object]) -> Callable[[], object] | None:
        possible = [option for option in options(value) if holds(option) in (verdict, None)]
        if not possible and not m.follows_dead_branches:
            return None

        def narrowed() -> None:
            if slot and len(possible) < len(options(value)):
                m.store(slot, m.join(possible) if possible else m.foreign(ast.unparse(subject)))
            body()

        return narrowed

    arms = [found for found in (arm(True, then), arm(False, otherwise)) if found]
    if len(arms) == 1:
        arms[0]()
        return None
    before = slot.value if slot else UNSET
    m.either(*arms)
    # Narrowing alone must not make the name look reassigned.
    if slot and m.live and set(options(slot.value)) == set(options(before)):
        m.store(slot, before)
    return None


def _verdict(m: Machine, test: ast.expr) -> bool | None:
    """The outcome of a test of a plain name, if it is certain."""
    if isinstance(test, ast.UnaryOp) and isinstance(test.op, ast.Not):
        return _negated(_verdict(m, test.operand), True)
    if isinstance(test, ast.Call):
        return None
    subject, holds = _understand(m, test)
    if not isinstance(subject, ast.Name):
        return None
    verdicts = set(map(holds, options(expressions.evaluate(m, subject))))
    return verdicts.pop() if len(verdicts) == 1 else None


def _is_main_guard(test: ast.expr) -> bool:
    return (
        isinstance(test, ast.Compare)
        and isinstance(test.ops[0], ast.Eq)
        and {
            getattr(side, "id", getattr(side, "value", None))
            for side in (test.left, *test.comparators)
        }
        == {"__name__", "__main__"}
    )


def _understand(m: Machine, test: ast.expr) -> tuple[ast.expr, _Test]:
    """The expression that is tested, and the test on one value of it."""
    if isinstance(test, ast.Compare) and isinstance(test.ops[0], (ast.Is, ast.IsNot)):
        other, wanted = test.comparators[0], isinstance(test.ops[0], ast.Is)
        if len(test.ops) == 1 and isinstance(other, ast.Constant) and other.value is None:
            return test.left, lambda value: _negated(_is_none(value), not wanted)
    is_instance = isinstance(test, ast.Call) and syntax.dotted(test.func) == ["isinstance"]
    if isinstance(test, ast.Call) and is_instance and len(test.args) == 2:
        classes = list(leaves([expressions.evaluate(m, test.args[1])]))
        kinds = [_CONTAINERS.get(c.name) if isinstance(c, External) else None for c in classes]
        if all(kinds):
            return test.args[0], lambda value: _is_container(value, kinds)
    if isinstance(test, ast.Call) and syntax.dotted(test.func) == ["hasattr"] and test.args[1:]:
        name = text_of(expressions.evaluate(m, test.args[1]))
        if isinstance(test.args[0], ast.Name):
            stdlib.probe(m, expressions.evaluate(m, test.args[0]), name)
        return test.args[0], lambda value: _has_attribute(m, value, name)
    return test, lambda value: False if value == NONE and syntax.dotted(test) else None


def _negated(verdict: bool | None, negate: bool) -> bool | None:
    return None if verdict is None else verdict != negate


def _is_none(value: Value) -> bool | None:
    if isinstance(value, Node):
        return False if value.kind in SINGLE and not value.may_be_none else None
    return None if value is DATA or isinstance(value, External) else value == NONE


def _has_attribute(m: Machine, value: Value, name: str) -> bool | None:
    if not isinstance(value, Instance):
        return None
    if UNSET not in options(value.scope.get(name)):
        return True
    if value.cls is None or value.base or value.is_open or value.scope in m.leaky:
        return None
    # Only an object whose every attribute is accounted for is known to lack one.
    scopes = [value.scope, m.stray, *(cls.scope for cls in value.cls.lineage)]
    names = (name, attributes.ANY_NAME, "__getattr__", "__getattribute__", "__setattr__")
    is_plain = ANY_TEXT not in name and "__" not in name and not m.run.skimmed
    is_plain &= not m.run.unseen_code and value.cls.node not in m.trace.inspected_classes
    return False if is_plain and all(s.get(n) is UNSET for s in scopes for n in names) else None


def _is_container(value: Value, kinds: list[type | None]) -> bool | None:
    if isinstance(value, Box) and value.kind is tuple:
        # One of unknown length may stand for a list that a library gives.
        return tuple in kinds if value.items.exact or (tuple in kinds) == (list in kinds) else None
    if isinstance(value, Box):  # dict views and iterators are kept as lists too
        return True if value.kind in kinds and value.view_of is None else None
    return False if isinstance(value, Node) and value.kind in SINGLE else None


def _slot(m: Machine, subject: ast.expr) -> Slot | None:
    """Where a plain name, or an attribute of one object, is stored."""
    parts = syntax.dotted(subject) or []
    if len(parts) not in (1, 2):
        return None
    scope = m.environment.scope_of(parts[0])
    if len(parts) == 2:
        holder = scope.get(parts[0])
        if not isinstance(holder, Instance) or holder.scope.get(attributes.ANY_NAME) is not UNSET:
            return None
        scope = holder.scope
    return scope.slots[parts[-1]] if scope.get(parts[-1]) is not UNSET else None
