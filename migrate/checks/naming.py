"""How to spell a value at a given statement, and new names for a fix to use."""

import ast
from collections.abc import Iterator

from migrate.analysis import syntax
from migrate.analysis.heap import UNSET, Value
from migrate.analysis.project import Source
from migrate.analysis.trace import Environment, Step
from migrate.analysis.values import Box, Const, Instance, Module, Node, candidates, options
from migrate.checks import patches
from migrate.checks.observe.tapes import Gradient, Span
from migrate.checks.patches import Fix, NoFix
from migrate.plan.names import EVERYWHERE, Names
from migrate.plan.records import Insert, Plan


def look_up(environment: Environment, parts: list[str], time: int) -> list[Value]:
    """What `a`, `a.b` and so on hold, as far as the objects are followed."""
    found = [environment.scope_of(parts[0], time).get(parts[0], time)]
    for name in parts[1:]:
        holder = found[-1]
        scope = holder.scope if isinstance(holder, (Instance, Module)) else None
        if scope is None or name not in scope.slots:
            break
        found.append(scope.get(name, time))
    return found


def value_at(step: Step, name: str) -> Value:
    parts = name.split(".")
    found = look_up(step.within.environment, parts, step.start)
    return found[-1] if len(found) == len(parts) else UNSET


def means_the_same(expression: ast.expr, step: Step, gradient: Gradient) -> bool:
    """Whether a look-up gives just before the statement what it gives in the gradient call."""
    if isinstance(expression, ast.Constant):
        return True
    if parts := syntax.dotted(expression):
        early = look_up(step.within.environment, parts, step.start)
        late = look_up(gradient.environment, parts, gradient.time)
        last = early[-1]
        times = (step.start, gradient.time)
        is_changed = isinstance(last, Box) and len(set(map(last.slot.at, times))) > 1
        return early == late and UNSET not in options(last) and not is_changed
    look_ups = (ast.Attribute, ast.Subscript, ast.Slice, ast.Tuple, ast.UnaryOp)
    return isinstance(expression, look_ups) and all(
        means_the_same(part, step, gradient)
        for part in ast.iter_child_nodes(expression)
        if isinstance(part, ast.expr)
    )


def names_for(node: Node, step: Step) -> Iterator[str]:
    """The names, attributes and items that hold the very node just before the statement."""

    def search(name: str, value: Value, depth: int) -> Iterator[str]:
        if value is node or (isinstance(value, Node) and candidates(value) == [node]):
            yield name
        elif depth and isinstance(value, Instance):
            for attribute, slot in value.scope.slots.items():
                if attribute.isidentifier():
                    yield from search(f"{name}.{attribute}", slot.at(step.start), depth - 1)
        elif depth and isinstance(value, Box) and value.kind is not set:
            items = value.slot.at(step.start)
            if getattr(items, "exact", False) and value.lazy is None:
                values, keys = getattr(items, "values", ()), getattr(items, "keys", ())
                for key, item in zip(keys or map(Const, range(len(values))), values, strict=True):
                    yield from search(f"{name}[{getattr(key, 'value', 0)!r}]", item, 0)

    names = dict.fromkeys(n for outer in step.within.environment.chain() for n in outer.scope.slots)
    for depth in range(3):
        for name in filter(str.isidentifier, names):
            yield from search(name, value_at(step, name), depth)


def reads(source: Source, name: ast.Name) -> list[ast.Name]:
    """Every read in the file that may be of the variable that the name binds."""
    index = source.index

    def owner(node: ast.AST) -> ast.AST | None:
        around = (n for n in index.ancestors(node) if isinstance(n, syntax.Callable))
        return next((n for n in around if name.id in syntax.bindings(n).local), None)

    found = (read for read in index.reads.get(name.id, []) if isinstance(read, ast.Name))
    return [read for read in found if owner(read) is owner(name)]


def tape_name(block: Span) -> str:
    parts = syntax.dotted(block.item.optional_vars or block.item.context_expr)
    if not parts:
        raise NoFix
    return ".".join(parts)


def fresh(source: Source, at: ast.AST, wish: str) -> str:
    return Names(Plan()).fresh(source, at, [wish], EVERYWHERE)


def tensorflow(step: Step) -> tuple[str, Fix]:
    """TensorFlow's name at the statement, and the import if that takes one."""
    plan = Plan()
    name = Names(plan).tensorflow(step)
    return name, tuple(
        patches.lines_before(source, edit.statement, edit.lines, is_shared=True)
        for source, edits in plan.edits.items()
        for edit in edits
        if isinstance(edit, Insert)
    )
