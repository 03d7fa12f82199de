"""Edits that cannot be made together, and functions that cannot change."""

import ast
from collections.abc import Iterable

from migrate.analysis import syntax
from migrate.analysis.entries import Analysis
from migrate.analysis.trace import Place
from migrate.plan.records import (
    AddArgument,
    AddParameter,
    Block,
    Edit,
    Insert,
    Refusal,
    Remove,
    Replace,
)
from migrate.source.document import last_line
from migrate.symbolic.facts import Facts


def clash(edit: Edit, other: Edit) -> bool:
    """For two different edits of symbolic sites, which may otherwise lie one inside the other."""
    match edit, other:
        case Replace(), Replace():
            return edit.node is other.node
        case AddArgument(), AddArgument():
            return edit.call is other.call and edit.keyword == other.keyword
        case Block(), (Block() | Insert() | Remove()):
            return overlap(edit, other)
    return False


def overlap(edit: Edit, other: Edit) -> bool:
    (first, last), (start, end) = _lines(edit), _lines(other)
    return start <= last and first <= end


def _lines(edit: Edit) -> tuple[int, int]:
    if isinstance(edit, Block):
        last = edit.statements[max(edit.first, edit.end - (not edit.closing))]
        return edit.statements[edit.first].lineno, last_line(last)
    if isinstance(edit, AddParameter):
        return edit.function.lineno, edit.function.lineno
    if isinstance(edit, (Insert, Remove)):
        line = edit.statement.lineno
        is_import = isinstance(edit.statement, (ast.Import, ast.ImportFrom))
        return (0, -1) if is_import else (line, last_line(edit.statement))
    node = edit.node if isinstance(edit, Replace) else edit.call
    return node.lineno, last_line(node)


def require_only_callers(
    analysis: Analysis, facts: Facts, place: Place, ours: Iterable[ast.expr]
) -> None:
    """Every call of a function whose use changes has to be one that changes with it."""
    (source, function), trace = place, analysis.trace
    assert isinstance(function, syntax.Definition)
    partials = {frame: made.node for frame, made in facts.losses.items() if made}
    passing = {c for c in ours if c in partials.values() or trace.callees[c] == {function}}
    owner = source.index.parent[function]
    is_constructor = function.name == "__init__" and isinstance(owner, ast.ClassDef)
    name = getattr(owner, "name", "") if is_constructor else function.name
    mentions = (
        (user, node)
        for user in analysis.project.importers_with(source, name)
        for node in (user.index.reads.get(name, []) if user.parsed else ())
        if isinstance(node, ast.expr)
    )
    message = f"`{name}` has to change, and has other callers"
    for user, node in mentions:
        parent = user.index.parent[node]
        is_called = getattr(parent, "func", None) is node
        callees = trace.callees.get(parent, {function}) if is_called else {function}
        if parent not in passing and function in callees:
            raise Refusal("RT234", message, Place(user, node))
    calls = {partials.get(frame, frame.call) for frame in trace.frames[function]}
    if function in analysis.open_functions or function.decorator_list or calls - passing:
        raise Refusal("RT234", message, place)
