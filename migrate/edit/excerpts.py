"""Statements on the move: their lines with edits made, and the gap that they leave."""

import ast
import re
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from migrate.edit.splice import Change, Splicer
from migrate.plan.records import AddArgument, Code
from migrate.source.document import Document, first_line, last_line, split_lines

_FOR_THE_FILE = re.compile(r"#!|#.*coding[:=]|#\s*(%%|In\[)")


class Excerpts:
    def __init__(
        self, document: Document, replaced: Mapping[ast.expr, Code], added: Iterable[AddArgument]
    ) -> None:
        self.document = document
        changes = [
            Change(*document.span(node), partial(self._replace, code))
            for node, code in replaced.items()
        ]
        changes += [Change(*document.span(edit.call), partial(_add, edit)) for edit in added]
        self.splicer = Splicer(document.text, changes)

    def _replace(self, code: Code, _: object) -> str:
        return "".join(part if isinstance(part, str) else self._text(part) for part in code)

    def _text(self, node: ast.expr | ast.stmt) -> str:
        return self.splicer.render(*self.document.span(node))

    def statement(self, statement: ast.stmt, with_comment: bool) -> list[str]:
        """Its lines, without their ends and without the statement's own indentation."""
        document = self.document
        first = _comment_start(document, statement) if with_comment else first_line(statement)
        starts = document.line_starts
        text = self.splicer.render(starts[first - 1], starts[last_line(statement)])
        own = document.indentation(statement)
        return [line.rstrip().removeprefix(own) for line in split_lines(text)]

    def expression(self, lead: str, code: Code) -> list[str]:
        """The lines of a new statement: `lead`, and then code that may have stood in brackets."""
        first, *rest = (line.strip() for line in split_lines(self._replace(code, None)))
        try:
            ast.parse("\n".join([first, *rest]), mode="eval")
        except SyntaxError:
            return [f"{lead}(", *(f"\t{line}" for line in (first, *rest)), ")"]
        return [lead + first, *(line if line in ")]}" else f"\t{line}" for line in rest)]


def _add(edit: AddArgument, inside: Callable[[], str]) -> str:
    from migrate.edit import calls  # LibCST is slow to import

    return calls.add_argument(inside(), edit)


def _comment_start(document: Document, statement: ast.stmt) -> int:
    """The first line of the comment that stands right above the statement."""
    line = first_line(statement)
    top, lead = document.cell_at(line).first_line, document.indentation(statement) + "#"
    while line > top and (above := document.lines[line - 2]).startswith(lead):
        # The end of a long string can look like a comment.
        if _FOR_THE_FILE.match(above.strip()) or re.search("'''|\"\"\"", above):
            break
        line -= 1
    return line


def lines_to_remove(document: Document, statements: Iterable[ast.stmt]) -> list[int]:
    """The statements' lines, and the blank lines that would then follow another."""
    gone = {
        line
        for statement in statements
        for line in range(_comment_start(document, statement), last_line(statement) + 1)
    }
    lines = document.lines
    for first in sorted(line for line in gone if line - 1 not in gone):
        above = first - 1
        while above in gone:
            above -= 1
        below, cell = first, document.cell_at(first)
        if (
            above < cell.first_line
            or not lines[above - 1].strip()
            or lines[above - 1].rstrip().endswith(":")
        ):
            while below <= len(lines) and document.cell_at(below) == cell:
                if below not in gone and lines[below - 1].strip():
                    break
                gone.add(below)
                below += 1
    return sorted(gone)
