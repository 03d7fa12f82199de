"""A parsed source file: its text, its syntax tree, and the way back to bytes."""

import ast
import io
import re
import tokenize
import warnings
from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import accumulate
from pathlib import Path

from migrate.source.python2 import as_python_3

MAX_SCRIPT_BYTES = 10 * 2**20
MAX_DEPTH = 900

# str.splitlines also breaks at form feeds and U+2028, which Python's parser does not.
_LINE = re.compile(r"[^\r\n]*(?:\r\n|\r|\n)|[^\r\n]+")
_PYTHON_2 = re.compile(
    r"^\s*(?:print\s+[^\s(=]|exec\s+[\w'\"]|raise\s+\w+\s*,|except\s+(?:[\w.]+|\([^()]*\))\s*,)",
    re.MULTILINE,
)
_NAMES_THE_ERROR = re.compile(r"except\b[^:]{0,200},\s*\w+\s*:")

Positioned = ast.stmt | ast.expr | ast.keyword | ast.arg


class Unreadable(Exception):
    """A file that cannot be handled, with the diagnostic code that says what to do."""

    def __init__(self, code: str, cause: str, line: int = 1, cell: int | None = None) -> None:
        super().__init__(cause)
        self.code, self.cause, self.line, self.cell = code, cause, line, cell


@dataclass(frozen=True)
class Location:
    """A place as an editor shows it. Everything counts from 1."""

    path: Path
    line: int
    column: int = 1
    cell: int | None = None


@dataclass(frozen=True)
class Cell:
    """A run of lines that is stored on its own. A script is one cell with no number."""

    first_line: int
    number: int | None = None


@dataclass(frozen=True, eq=False)
class Document:
    """One program text. A notebook's code cells are laid end to end."""

    path: Path
    text: str
    tree: ast.Module
    cells: tuple[Cell, ...]
    encode: Callable[[Sequence[str]], bytes]
    """Takes the new text of every cell."""
    hidden_words: frozenset[str] = frozenset()
    """The words in magics, which may name code but are not in the tree."""
    python_2: Unreadable | None = None
    """Set if the text is a translation, which can be analysed but not edited."""

    @cached_property
    def lines(self) -> list[str]:
        return split_lines(self.text)

    @cached_property
    def line_starts(self) -> list[int]:
        return [0, *accumulate(map(len, self.lines))]

    def cell_at(self, line: int) -> Cell:
        return self.cells[bisect_right(self.cells, line, key=lambda cell: cell.first_line) - 1]

    def _column(self, line: int, byte_offset: int) -> int:
        return len(self.lines[line - 1].encode()[:byte_offset].decode())

    def span(self, node: Positioned) -> tuple[int, int]:
        last = last_line(node)
        return (
            self.line_starts[node.lineno - 1] + self._column(node.lineno, node.col_offset),
            self.line_starts[last - 1] + self._column(last, node.end_col_offset or 0),
        )

    def source(self, node: Positioned) -> str:
        start, end = self.span(node)
        return self.text[start:end]

    def locate(self, node: Positioned) -> Location:
        cell = self.cell_at(node.lineno)
        column = self._column(node.lineno, node.col_offset) + 1
        return Location(self.path, node.lineno - cell.first_line + 1, column, cell.number)

    def indentation(self, statement: ast.stmt) -> str:
        line = self.lines[first_line(statement) - 1]
        return line[: len(line) - len(line.lstrip(" \t\f"))].rpartition("\f")[2]

    def starts_line(self, statement: ast.stmt) -> bool:
        """False after `;`, after a `:` on the same line, and for an `elif`."""
        line = self.lines[statement.lineno - 1]
        column = self._column(statement.lineno, statement.col_offset)
        is_elif = isinstance(statement, ast.If) and line.startswith("elif", column)
        return not line[:column].strip() and not is_elif

    def ends_line(self, statement: ast.stmt) -> bool:
        rest = self.text[self.span(statement)[1] : self.line_starts[last_line(statement)]]
        return rest.strip(" \t\f\r\n;")[:1] in ("", "#")


def split_lines(text: str) -> list[str]:
    return _LINE.findall(text)


def first_line(statement: ast.stmt) -> int:
    decorators: list[ast.expr] = getattr(statement, "decorator_list", [])
    return (decorators[0] if decorators else statement).lineno


def last_line(node: Positioned) -> int:
    return node.end_lineno or node.lineno


def parse(code: str) -> ast.Module:
    """Parse without the warnings that old escapes such as "\\d" draw."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        try:
            tree = ast.parse(code)
        except RecursionError, MemoryError:
            raise _too_deep() from None
        except ValueError as error:
            raise SyntaxError(str(error)) from None
    _refuse_python_2_handlers(tree, code)
    # Each level takes a character, so only a long statement can be too deep.
    for statement in _long_statements(tree.body):
        level: list[ast.AST] = [statement]
        for _ in range(MAX_DEPTH):
            if not (level := [child for node in level for child in ast.iter_child_nodes(node)]):
                break
        else:
            raise _too_deep()
    return tree


def _refuse_python_2_handlers(tree: ast.Module, code: str) -> None:
    """`except E, e:` parses as a handler of two classes, but a name like that binds the error."""
    for node in ast.walk(tree) if _NAMES_THE_ERROR.search(code) else ():
        match node:
            case ast.ExceptHandler(ast.Tuple([_, ast.Name(name) as last]) as both) if (
                both.end_col_offset == last.end_col_offset and (name.islower() or len(name) == 1)
            ):
                raise SyntaxError("a comma stands for `as`", (None, node.lineno, 1, None))


def _long_statements(statements: list[ast.stmt]) -> Iterator[ast.stmt]:
    for statement in statements:
        if isinstance(statement, (ast.FunctionDef, ast.ClassDef)):
            yield from _long_statements(statement.body)
        elif (
            last_line(statement) - statement.lineno > 50
            or (statement.end_col_offset or 0) > MAX_DEPTH
        ):
            yield statement


def _too_deep() -> Unreadable:
    return Unreadable("RT404", f"it nests more than {MAX_DEPTH} levels deep")


def syntax_problem(error: SyntaxError, code: str, cell: int | None = None) -> Unreadable:
    line = error.lineno or 1
    if _PYTHON_2.search(code) or isinstance(error, TabError):
        return Unreadable("RT401", f"it is Python 2 ({error.msg})", line, cell)
    return Unreadable("RT402", f"it has a syntax error ({error.msg})", line, cell)


def read_script(path: Path, raw: bytes) -> Document:
    if len(raw) > MAX_SCRIPT_BYTES:
        raise Unreadable("RT404", f"it is larger than {MAX_SCRIPT_BYTES // 2**20} MiB")
    try:
        encoding, _ = tokenize.detect_encoding(io.BytesIO(raw).readline)
        text = raw.decode(encoding)
    except SyntaxError, UnicodeError, LookupError:
        raise Unreadable("RT405", "it is not in UTF-8 or in the encoding it declares") from None
    if "\0" in text:
        raise Unreadable("RT405", "it holds null bytes, as a UTF-16 file does")
    if text.encode(encoding) != raw:
        raise Unreadable("RT405", f"saving it again as {encoding} would change other bytes")
    try:
        tree = parse(text)
    except SyntaxError as error:
        problem, text = syntax_problem(error, text), as_python_3(text)
        try:
            return Document(path, text, parse(text), (Cell(1),), _never, python_2=problem)
        except SyntaxError:
            raise problem from None
    return Document(path, text, tree, (Cell(1),), lambda cells: cells[0].encode(encoding))


def _never(cells: Sequence[str]) -> bytes:
    raise ValueError("it is Python 2")
