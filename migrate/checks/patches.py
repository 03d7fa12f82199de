"""Fixes as replacements of stretches of text, so that every other byte stays."""

import ast
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

from migrate.analysis.project import Source
from migrate.analysis.syntax import INTERPOLATED
from migrate.edit.layout import Layout, continued_strings
from migrate.source.document import Positioned, first_line, last_line


class NoFix(Exception):
    """No change is sure to be right here."""


@dataclass(frozen=True)
class Patch:
    source: Source
    start: int
    end: int
    text: str
    is_shared: bool = False
    """A whole line that may go in at the same place as others like it."""


Fix = tuple[Patch, ...]


def replace(source: Source, node: Positioned, text: str) -> Patch:
    return Patch(source, *source.document.span(node), text)


def _newline(source: Source, line: int) -> str:
    lines = source.document.lines
    ends = (text[len(text.rstrip("\r\n")) :] for text in (lines[line - 1], lines[0]))
    return next(filter(None, ends), "\n")


def lines_before(
    source: Source, statement: ast.stmt, lines: Iterable[str], is_shared: bool = False
) -> Patch:
    document, line = source.document, first_line(statement)
    if not document.starts_line(statement):
        raise NoFix
    margin, end = document.indentation(statement), _newline(source, line)
    start = document.line_starts[line - 1]
    return Patch(source, start, start, "".join(margin + text + end for text in lines), is_shared)


def line_after(source: Source, statement: ast.stmt, text: str, margin: str | None = None) -> Patch:
    document, line = source.document, last_line(statement)
    if not (document.starts_line(statement) and document.ends_line(statement)):
        raise NoFix
    end = document.line_starts[line - 1] + len(document.lines[line - 1].rstrip("\r\n"))
    margin = document.indentation(statement) if margin is None else margin
    return Patch(source, end, end, _newline(source, line) + margin + text)


def whole_lines(source: Source, first: ast.stmt, last: ast.stmt) -> tuple[int, int]:
    """The span of the lines that the statements have to themselves, in one cell."""
    document = source.document
    if not (document.starts_line(first) and document.ends_line(last)):
        raise NoFix
    if document.cell_at(first.lineno) != document.cell_at(last.lineno):
        raise NoFix
    return document.line_starts[first_line(first) - 1], document.line_starts[last_line(last)]


def deeper(source: Source, statement: ast.stmt) -> str:
    """The margin of a body that took the statement's place."""
    return source.document.indentation(statement) + Layout(source, [], []).unit_near(statement)


def reindent(
    source: Source, statements: Sequence[ast.stmt], margin: str, since: ast.stmt | None = None
) -> Fix:
    """Give the statements a new margin, along with the comments that follow `since`."""
    document = source.document
    whole_lines(source, since or statements[0], statements[-1])
    old = document.indentation(statements[0])
    in_strings = {
        node.lineno + row
        for statement in statements
        for node in ast.walk(statement)
        if isinstance(node, (ast.Constant, *INTERPOLATED)) and last_line(node) > node.lineno
        for row in continued_strings(document.source(node))
    }
    first = last_line(since) + 1 if since else first_line(statements[0])
    return tuple(
        Patch(source, start := document.line_starts[number - 1], start + len(old), margin)
        for number in range(first, last_line(statements[-1]) + 1)
        if number not in in_strings
        if (line := document.lines[number - 1]).strip() and line.startswith(old)
    )


def in_order(patches: Iterable[Patch]) -> list[Patch]:
    return sorted(dict.fromkeys(patches), key=lambda patch: (patch.start, patch.end))


def apply(source: Source, patches: Sequence[Patch]) -> bytes:
    """The patches are in order, and none overlaps another or the end of a cell."""
    document = source.document
    bounds = [document.line_starts[cell.first_line - 1] for cell in document.cells]
    cells, pending = [], list(reversed(patches))
    for position, end in pairwise([*bounds, len(document.text) + 1]):
        pieces = []
        while pending and pending[-1].start < end:
            patch = pending.pop()
            pieces += [document.text[position : patch.start], patch.text]
            position = patch.end
        cells.append("".join(pieces) + document.text[position:end])
    return document.encode(cells)


def before(patches: Sequence[Patch], offset: int) -> int:
    """Where a place in the patched text was before. New text counts as what it replaces."""
    shift = 0
    for patch in patches:
        if offset < patch.start + shift:
            break
        if offset < patch.start + shift + len(patch.text):
            return patch.start
        shift += len(patch.text) - (patch.end - patch.start)
    return offset - shift
