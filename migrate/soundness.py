"""The checks that every edited file has to pass before it is written."""

import ast
import warnings

from migrate.analysis.project import Source
from migrate.source.document import last_line


def fault_of(before: Source, after: Source) -> str | None:
    if after.parsed is None:
        return str(after.problem)
    if not _compiles(after.document.tree) and _compiles(before.document.tree):
        return "it does not compile"
    if (strings := _multiline_strings(before)) and strings - _multiline_strings(after):
        return "a string would change"
    return None


def _compiles(tree: ast.Module) -> bool:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            compile(tree, "<migrated>", "exec", dont_inherit=True)
        except SyntaxError, ValueError, RecursionError:
            return False
    return True


def _multiline_strings(source: Source) -> set[object]:
    index = source.index
    found = (node for node in index.strings if last_line(node) > node.lineno)
    return {node.value for node in found if not isinstance(index.parent[node], ast.Expr)}
