"""Turn one file's edits into its new bytes."""

import ast
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise

from migrate.analysis import syntax
from migrate.analysis.project import Source
from migrate.edit import calls, docstrings, excerpts
from migrate.edit.layout import Layout, continued_strings
from migrate.edit.splice import Change, Splicer, insertion
from migrate.plan.records import (
    AddArgument,
    AddParameter,
    Block,
    Code,
    Edit,
    Insert,
    Remove,
    Replace,
    Retarget,
)
from migrate.source.document import first_line, split_lines


def apply(source: Source, edits: Sequence[Edit]) -> bytes:
    return _Editor(source, edits).run()


class _Editor:
    def __init__(self, source: Source, edits: Sequence[Edit]) -> None:
        self.document = document = source.document
        blocks = [edit for edit in edits if isinstance(edit, Block)]
        self.layout = Layout(source, blocks, [edit for edit in edits if isinstance(edit, Insert)])
        self.replacements: dict[ast.expr, Change] = {}
        self.changes = [insertion(*pair) for pair in self.layout.indentation()]
        removed = [edit.statement for edit in edits if isinstance(edit, Remove)]
        self.changes += [
            Change(document.line_starts[line - 1], document.line_starts[line], lambda _: "")
            for line in excerpts.lines_to_remove(document, removed)
        ]
        # A replaced expression may itself be a call that changes: the replacement goes outside.
        edits = sorted(edits, key=lambda edit: not isinstance(edit, Replace))
        self.changes += [change for edit in edits for change in self._changes(edit)]
        self.splicer = Splicer(document.text, self.changes)

    def run(self) -> bytes:
        document = self.document
        starts = document.line_starts
        # One character of margin, as a span leaves out insertions at its very start.
        changes = [Change(c.start + 1, c.end + 1, c.produce) for c in self.changes]
        new_lines = []
        for (number, after), lines in sorted(self.layout.new_lines(self._render_moved).items()):
            line = document.lines[number - 1]
            newline = _line_end(line) or _line_end(document.lines[0]) or "\n"
            if after:
                end = starts[number - 1] + len(line) - len(_line_end(line))
                new_lines.append(insertion(end + 1, "".join(newline + new for new in lines)))
            else:
                new_lines.append(
                    insertion(starts[number - 1] + 1, "".join(new + newline for new in lines))
                )
        splicer = Splicer(f" {document.text} ", [*new_lines, *changes])
        bounds = [starts[cell.first_line - 1] for cell in document.cells] + [len(document.text)]
        cells = []
        for start, end in pairwise(bounds):
            is_last = end == len(document.text)
            cells.append(splicer.render(start, end + 1 + is_last)[1 : -1 if is_last else None])
        return document.encode(cells)

    def _changes(self, edit: Edit) -> Iterator[Change]:
        span = self.document.span
        if isinstance(edit, Replace):
            change = Change(*span(edit.node), lambda _: self._render(edit.code))
            self.replacements[edit.node] = change
            yield change
        elif isinstance(edit, Retarget):
            yield Change(*span(edit.call), lambda inside: self._retarget(inside(), edit))
            if edit.subscript:
                start, end = span(edit.call)[1], span(edit.subscript)[1]
                closing = self.document.text[start:end].rpartition("[")[0].rstrip(" ")
                yield Change(start, end, lambda _: closing)
        elif isinstance(edit, AddArgument):
            yield Change(*span(edit.call), lambda inside: calls.add_argument(inside(), edit))
        elif isinstance(edit, AddParameter):
            yield from self._add_parameter(edit)

    def _retarget(self, text: str, edit: Retarget) -> str:
        """Arguments that were aligned with the opening bracket stay aligned."""
        new = calls.retarget(text, edit)
        function_end = self.document.span(edit.call.func)[1]
        column = function_end - self.document.line_starts[edit.call.lineno - 1] + 1
        written = split_lines(self.document.source(edit.call))[1:]
        if not written or any(len(line) - len(line.lstrip(" ")) < column for line in written):
            return new
        shift = len(edit.wrapping[0] + edit.function) - len(self.document.source(edit.call.func))
        return _reindent(
            new, lambda line: " " * shift + line if shift > 0 else line.removeprefix(" " * -shift)
        )

    def _add_parameter(self, edit: AddParameter) -> Iterator[Change]:
        document, function = self.document, edit.function
        start, body = document.span(function)[0], function.body[0]
        # Up to the bracket that closes the parameters, so that the body's own edits lie outside.
        end = (
            document.line_starts[first_line(body) - 1]
            if document.starts_line(body)
            else document.span(body)[0]
        )
        header = re.sub(r"(\s*#[^\r\n]*)*\s*\Z", "", document.text[start:end])

        def produce(inside: Callable[[], str]) -> str:
            return calls.add_parameter(inside() + " ", edit).removesuffix(" ")

        yield Change(start, start + len(header), produce)
        if ast.get_docstring(function):
            known = [
                arg.arg for arg in syntax.parameters(function) if arg is not function.args.kwarg
            ]
            if entry := docstrings.entry_for(document.source(body), known, edit.name):
                yield insertion(document.span(body)[0] + entry[0], entry[1])

    def _render(self, code: Code) -> str:
        def piece(part: str | ast.expr) -> str:
            if isinstance(part, str):
                return part
            own = self.replacements.get(part)
            return self.splicer.render(*self.document.span(part), lambda change: change is own)

        return "".join(map(piece, code))

    def _render_moved(self, code: Code, extra: str) -> str:
        """A line made of an expression that used to sit inside brackets, further out."""
        text = self._render(code)
        if len(split_lines(text)) > 1:
            try:
                ast.parse(text)
            except SyntaxError:
                text = self._render((code[0], "(", *code[1:], ")"))
        return _reindent(text, lambda line: extra + line)


def _reindent(text: str, change: Callable[[str], str]) -> str:
    """Change every line but the first, outside strings."""
    fixed = continued_strings(text) | {0}
    lines = split_lines(text)
    return "".join(
        line if row in fixed or not line.strip() else change(line) for row, line in enumerate(lines)
    )


def _line_end(line: str) -> str:
    return line[len(line.rstrip("\r\n")) :]
