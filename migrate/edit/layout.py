"""New lines and new indentation, in the file's own style."""

import ast
import io
import tokenize
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

from migrate.analysis.project import Source
from migrate.analysis.syntax import INTERPOLATED
from migrate.plan.records import Block, Code, Insert
from migrate.source.document import Document, first_line, last_line, split_lines

_FALLBACK_UNIT = "    "


@dataclass(frozen=True)
class _Span:
    """A block's lines. Half a line before a statement is the place for lines that lead up to it."""

    block: Block
    start: float
    end: float
    indentation: str
    unit: str


class Layout:
    def __init__(self, source: Source, blocks: Sequence[Block], inserts: Sequence[Insert]) -> None:
        self.document, self.ancestors = source.document, source.index.ancestors
        self.inserts = inserts
        self._headers = list(_headers_and_bodies(self.document.tree))
        spans = [self._span(block) for block in blocks]
        self.spans = sorted(spans, key=lambda span: (span.start, -span.end, len(span.indentation)))
        self.covering: dict[int, list[_Span]] = defaultdict(list)
        for span in self.spans:
            for line in range(int(span.start), int(span.end) + 2):
                self.covering[line].append(span)

    def _span(self, block: Block) -> _Span:
        opener = block.statements[block.first]
        start = first_line(opener) - 0.5
        if block.closing or block.end == block.first:
            end = first_line(block.statements[block.end]) - 0.5
        else:
            end = last_line(block.statements[block.end - 1])
        return _Span(block, start, end, self.document.indentation(opener), self.unit_near(opener))

    def unit_near(self, statement: ast.stmt) -> str:
        """One level of indentation, as the code around the statement has it."""
        document = self.document
        holders = [node for node in self.ancestors(statement) if isinstance(node, ast.stmt)]
        pairs = [(holder, statement) for holder in holders[:1]]
        for outer, inner in chain(pairs, self._headers):
            short, long = document.indentation(outer), document.indentation(inner)
            if long != short and long.startswith(short):
                return long[len(short) :]
        return _FALLBACK_UNIT

    def _enclosing(self, line: float, before: _Span | None = None) -> list[_Span]:
        spans = self.covering[int(line)]
        spans = spans[: spans.index(before)] if before else spans
        return [span for span in spans if span.start <= line <= span.end]

    def indentation(self) -> Iterator[tuple[int, str]]:
        """Where to insert what, to indent the existing lines."""
        document = self.document
        in_strings = {n for span in self.spans for n in _inside_strings(document, span.block)}
        for number in [n for n in self.covering if 0 < n <= len(document.lines)]:
            line = document.lines[number - 1]
            if not line.strip() or number in in_strings:
                continue
            for span in self._enclosing(number):
                if span.block.closing and number > self._last_own_line(span.block):
                    continue  # a comment that belongs to the statement after the block
                leading = len(line) - len(line.lstrip("\f"))
                shared = len(span.indentation) if line.startswith(span.indentation, leading) else 0
                yield document.line_starts[number - 1] + leading + shared, span.unit

    def _last_own_line(self, block: Block) -> int:
        return last_line(block.statements[block.end - 1]) if block.end > block.first else 0

    def new_lines(self, render: Callable[[Code, str], str]) -> dict[tuple[int, bool], list[str]]:
        """The lines to put before (False) and after (True) each line, without their ends."""
        found: list[tuple[tuple[int, bool], tuple[float, ...], list[str]]] = []
        for order, insert in enumerate(self.inserts):
            statement = insert.statement
            own = self.document.indentation(statement)
            if insert.after:
                spans = [
                    s for s in self._enclosing(statement.lineno) if len(s.indentation) <= len(own)
                ]
                place, rank = (last_line(statement), True), (-len(own), 0, order)
            else:
                line = first_line(statement)
                spans = [s for s in self._enclosing(line) if s.start < line - 0.5]
                place, rank = (line, False), (0, order, 0)
            found.append(
                (place, rank, _indented(insert.lines, own, spans, self.unit_near(statement)))
            )
        for order, span in enumerate(self.spans):
            block, outer = span.block, self._enclosing(span.start, before=span)
            lines = [*block.prelude, block.header, *(f"\t{line}" for line in block.opening)]
            start = (int(span.start + 0.5), False)
            found.append(
                (start, (1, order, 0), _indented(lines, span.indentation, outer, span.unit))
            )
            if block.following:
                lines = _indented(block.following, span.indentation, outer, span.unit)
                found.append(((int(span.end), True), (-len(span.indentation), -1, -order), lines))
            if block.closing:
                inner = span.indentation + "".join(s.unit for s in (*outer, span))
                extra = "".join(
                    s.unit for s in (*outer, span) if s not in self._enclosing(span.end + 0.5)
                )
                closing = [inner + render(code, extra) for code in block.closing]
                last = self._last_own_line(block)
                if last:
                    found.append(((last, True), (-len(span.indentation), 1, -order), closing))
                else:
                    found.append((start, (1, order, 1), closing))
        result: dict[tuple[int, bool], list[str]] = defaultdict(list)
        for place, _, lines in sorted(found, key=lambda entry: entry[:2]):
            result[place] += lines
        return result


def _headers_and_bodies(tree: ast.Module) -> Iterator[tuple[ast.stmt, ast.stmt]]:
    for statement in tree.body:
        for first in getattr(statement, "body", [])[:1]:
            yield statement, first


def _indented(lines: Sequence[str], own: str, spans: list[_Span], unit: str) -> list[str]:
    prefix = own
    for span in reversed(spans):
        cut = len(span.indentation)
        prefix = prefix[:cut] + span.unit + prefix[cut:]
    return [
        line and prefix + unit * (len(line) - len(line.lstrip("\t"))) + line.lstrip("\t")
        for line in lines
    ]


def _inside_strings(document: Document, block: Block) -> Iterator[int]:
    """The lines that begin inside a string literal."""
    for statement in block.statements[block.first : block.end]:
        for node in ast.walk(statement):
            if isinstance(node, (ast.Constant, *INTERPOLATED)) and last_line(node) > node.lineno:
                yield from (node.lineno + row for row in continued_strings(document.source(node)))


def continued_strings(expression: str) -> set[int]:
    """The lines of an expression, counted from 0, that begin inside a string literal."""
    text = "\n".join(line.rstrip("\r\n") for line in split_lines(expression))
    rows: set[int] = set()
    opened: list[int] = []
    try:
        for token in tokenize.generate_tokens(io.StringIO(f"({text})").readline):
            kind = tokenize.tok_name[token.type]
            if kind == "STRING" or kind.endswith("STRING_START"):
                opened.append(token.start[0])
            if kind == "STRING" or kind.endswith("STRING_END"):
                rows.update(range(opened.pop(), token.end[0]))
    except tokenize.TokenError, SyntaxError:
        pass  # a piece of an f-string; the whole of it is seen as well
    return rows
