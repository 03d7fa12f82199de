"""Which statement is sure to have set a name before it is read. Judged on the text alone."""

import ast
from collections.abc import Iterator
from functools import cache

from migrate.analysis import syntax

LOOPS = (ast.For, ast.While)
LAPS = (ast.For, ast.comprehension)
COMPREHENSIONS = (ast.ListComp, ast.SetComp, ast.DictComp, ast.GeneratorExp)


def path_of(node: ast.AST) -> str:
    """`a.b` for that expression; empty if it is not a dotted name."""
    return ".".join(syntax.dotted(node) or ())


def stored_by(binder: ast.AST) -> Iterator[ast.expr]:
    pending: list[ast.expr] = [
        *getattr(binder, "targets", ()),
        *filter(None, [getattr(binder, "target", None)]),
        *filter(None, (item.optional_vars for item in getattr(binder, "items", ()))),
    ]
    for target in pending:
        if isinstance(target, (ast.Tuple, ast.List)):
            pending += target.elts
        elif isinstance(target, ast.Starred):
            pending.append(target.value)
        else:
            yield target


def _stores(binder: ast.AST, path: str) -> bool:
    return any(path_of(target) == path for target in stored_by(binder))


def always_sets(statement: ast.stmt, path: str) -> bool:
    """Whether nothing of the earlier value is left, however the statement runs."""
    if isinstance(statement, ast.If):
        arms = (statement.body, statement.orelse)
        return all(
            any(isinstance(s, ast.Raise) or always_sets(s, path) for s in arm) for arm in arms
        )
    if isinstance(statement, ast.With):
        return _stores(statement, path) or any(always_sets(s, path) for s in statement.body)
    return isinstance(statement, (ast.Assign, ast.AnnAssign)) and _stores(statement, path)


def tests_that_set(statement: ast.stmt, path: str) -> list[ast.expr]:
    """The tests of an `if` and its `elif`s, if there is no `else` and each arm sets the name."""
    tests, rest = [], [statement]
    while len(rest) == 1 and isinstance(arm := rest[0], ast.If):
        if not any(always_sets(own, path) for own in arm.body):
            return []
        tests.append(arm.test)
        rest = arm.orelse
    return [] if rest else tests


def lineage(index: syntax.Index, node: ast.AST) -> Iterator[tuple[ast.AST, ast.AST]]:
    """Each node from this one up to its function or module, with its parent."""
    for parent in index.ancestors(node):
        yield node, parent
        if isinstance(parent, (syntax.Definition, ast.ClassDef)):
            return
        node = parent


@cache
def setter(index: syntax.Index, read: ast.AST) -> ast.stmt | ast.comprehension | None:
    """The nearest binding in the same body that every way to the read passes."""
    path = path_of(read)
    for child, parent in lineage(index, read):
        if isinstance(parent, COMPREHENSIONS) and read not in ast.walk(parent.generators[0].iter):
            for clause in (clause for clause in parent.generators if _stores(clause, path)):
                return clause
        if not isinstance(child, ast.stmt):
            continue
        siblings = index.siblings(child)
        for earlier in reversed(siblings[: siblings.index(child)]):
            if always_sets(earlier, path):
                return earlier
        if (
            isinstance(parent, (ast.For, ast.With))
            and child in parent.body
            and _stores(parent, path)
        ):
            return parent
    return None


def is_within(index: syntax.Index, node: ast.AST, outer: ast.AST) -> bool:
    return node is outer or outer in index.ancestors(node)


def hides(index: syntax.Index, read: ast.expr, statement: ast.stmt) -> bool:
    """Whether the read cannot see what the statement stored, as another binding comes between."""
    found = setter(index, read)
    if found is None or isinstance(found, ast.comprehension):
        return found is not None
    if index.function(statement) is not index.function(read):
        return True
    if found.lineno > statement.lineno and not is_within(index, found, statement):
        return True
    shared = (n for n in index.ancestors(read) if isinstance(n, LOOPS))
    return statement.lineno > read.lineno and all(
        is_within(index, found, loop) for loop in shared if is_within(index, statement, loop)
    )


def bound_arguments(
    function: syntax.Callable, call: ast.Call, has_receiver: bool
) -> dict[str, ast.expr] | None:
    """What the call writes for each parameter, with "" for `**more`. None if it has a `*more`."""
    if any(isinstance(argument, ast.Starred) for argument in call.args):
        return None
    names = [arg.arg for arg in (*function.args.posonlyargs, *function.args.args)][has_receiver:]
    return dict(zip(names, call.args, strict=False)) | {k.arg or "": k.value for k in call.keywords}
