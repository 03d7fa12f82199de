"""Finds the tapes that the new version adds and that a run never opened.

A call in a helper matches as soon as one caller has run, but each caller has a tape of its own.
"""

import ast
import json
from collections import defaultdict
from pathlib import Path

from equivalence.probe.settings import TAPES
from equivalence.sameness import changed_names, holds_tape
from equivalence.scratch import Tree
from equivalence.verdicts import Tape


def added_tapes(old: Tree, new: Tree, links: dict[Path, Path]) -> set[Tape]:
    """Every tape of the functions that have more of them than before."""
    added = set()
    for name in changed_names(old, new, links):
        before, after = (_by_function(tree, name) for tree in (old, new))
        for function, lines in after.items():
            if len(lines) > len(before[function]):
                added |= {Tape(name.as_posix(), line, function) for line in lines}
    return added


def unopened(tapes: set[Tape], recording: Path) -> tuple[Tape, ...]:
    log = recording / TAPES
    lines = log.read_text(encoding="utf-8").split("\n")[:-1] if log.exists() else []
    opened = {tuple(json.loads(line)) for line in lines}
    return tuple(sorted(tape for tape in tapes if (tape.path, tape.line) not in opened))


def _by_function(tree: Tree, name: Path) -> dict[str, list[int]]:
    found: dict[str, list[int]] = defaultdict(list)
    pending: list[tuple[str, ast.AST]]
    try:
        pending = [("", ast.parse(tree.read(name)))] if tree.is_python(name) else []
    except OSError, SyntaxError, ValueError, RecursionError:
        return found
    for scope, node in pending:
        if isinstance(node, ast.With) and any(holds_tape(i.context_expr) for i in node.items):
            found[scope].append(node.lineno)
        inner = (
            f"{scope}.{node.name}" if isinstance(node, ast.FunctionDef | ast.ClassDef) else scope
        )
        pending += ((inner, child) for child in ast.iter_child_nodes(node))
    return found
