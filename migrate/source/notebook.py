"""Read a notebook as one program, and write back only the cell sources that changed."""

import ast
import json
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from migrate.source.document import Cell, Document, Unreadable, parse, split_lines, syntax_problem
from migrate.source.python2 import as_python_3

MAX_NOTEBOOK_BYTES = 200 * 2**20

_CELL_MAGIC = re.compile(r"\s*%%(\w+)")
_MAGICS_THAT_RUN_THE_CELL = {"time", "capture", "prun"}
_TIMED_STATEMENT = re.compile(r"(\s*)(%time +)(?=\S)")
_ASSIGNED_MAGIC = re.compile(r"(\s*[\w., ]+=\s*)[%!]")
_RUNS_A_FILE = re.compile(r"(\s*)%(?:run|load) +\S")
_MAGIC = re.compile(r"(\s*)(?:[%!?]|[\w.]+\?\??\s*$|(?:pip|conda|cd|ls|cat|mkdir|run) +[^\s=(])")
_TIMED_CODE = re.compile(
    r"\A\s*%%(?:timeit|writefile|file)(?s:.*)|%(?:timeit|prun|debug) .*|= *%.*"
)
_PUNCTUATION = re.compile(r"[\s,:]*")
_DECODER = json.JSONDecoder()


def read_notebook(path: Path, raw: bytes) -> Document:
    if len(raw) > MAX_NOTEBOOK_BYTES:
        raise Unreadable("RT404", f"it is larger than {MAX_NOTEBOOK_BYTES // 2**20} MiB")
    try:
        stored = raw.decode("utf-8")
        notebook = json.loads(stored.removeprefix("\ufeff"))
        if "worksheets" in notebook:
            raise Unreadable("RT403", "it is in notebook format 3")
        sources = {
            index: "".join(cell["source"])
            for index, cell in enumerate(notebook["cells"])
            if cell["cell_type"] == "code"
        }
        "".join(sources.values()).encode()
    except (ValueError, KeyError, TypeError, RecursionError) as error:
        cause = f"it is not a valid notebook ({type(error).__name__}: {error})"
        raise Unreadable("RT403", cause, getattr(error, "lineno", 1)) from None

    cells: list[Cell] = []
    body: list[ast.stmt] = []
    texts: list[str] = []
    hidden: set[str] = set()
    python_2: Unreadable | None = None
    line = 1
    for index, source in sources.items():
        cells.append(Cell(line, index + 1))
        try:
            tree = _parse_cell(source, index + 1)
        except Unreadable as problem:
            python_2, source = python_2 or problem, as_python_3(source)
            try:
                tree = _parse_cell(source, index + 1)
            except Unreadable:
                raise problem from None
        body += ast.increment_lineno(tree, line - 1).body
        hidden.update(re.findall(r"\w+", " ".join(_TIMED_CODE.findall(source))))
        texts.append(source + ("\r\n" if "\r" in source else "\n"))
        line += len(split_lines(texts[-1]))

    def encode(new_texts: Sequence[str]) -> bytes:
        if python_2:
            raise ValueError("it is Python 2")
        changed = {
            index: new.removesuffix("\n").removesuffix("\r")
            for index, old, new in zip(sources, texts, new_texts, strict=True)
            if new != old
        }
        return _replace_sources(stored, changed).encode("utf-8")

    return Document(
        path,
        "".join(texts),
        ast.Module(body, []),
        tuple(cells),
        encode,
        frozenset(hidden),
        python_2,
    )


def _parse_cell(source: str, number: int) -> ast.Module:
    """Mask IPython's syntax one rejected line at a time, so that strings are never touched."""
    magic = _CELL_MAGIC.match(source)
    if magic and magic[1] not in _MAGICS_THAT_RUN_THE_CELL:
        if re.search(r"\.(gradients|hessians)\(", source):
            raise Unreadable("RT403", f"a call is inside a %%{magic[1]} cell", 1, number)
        return ast.Module([], [])
    lines = split_lines(source)
    while True:
        try:
            return parse("".join(lines))
        except SyntaxError as error:
            index = (error.lineno or 1) - 1
            masked = _mask(lines[index]) if index < len(lines) else None
            if masked is None:
                raise syntax_problem(error, source, number) from None
            if re.search(r"\.(gradients|hessians)\(", lines[index]) and "0;" not in masked:
                cause = "a call is inside a line magic"
                raise Unreadable("RT403", cause, index + 1, number) from None
            # A shell line that ends in a backslash goes on in the next.
            for below in range(index + 1, len(lines)):
                if not split_lines(source)[below - 1].rstrip().endswith("\\"):
                    break
                lines[below] = "#" + lines[below]
            lines[index] = masked


def _mask(line: str) -> str | None:
    """Python that ends in the same column as the magic does."""
    content = line.rstrip("\r\n")
    if match := _TIMED_STATEMENT.match(line):
        return match[1] + "0;".ljust(len(match[2])) + line[match.end() :]
    if match := _RUNS_A_FILE.match(line):
        padding = " " * (len(content[match.end(1) :].encode()) - len("exec()"))
        return f"{match[1]}exec({padding}){line[len(content) :]}"
    if match := _ASSIGNED_MAGIC.match(line) or _MAGIC.match(line):
        return match[1] + "0" * len(content[match.end(1) :].encode()) + line[len(content) :]
    return None


def _children(stored: str, start: int) -> Iterator[tuple[Any, int, int]]:
    """Each key and value of the JSON array or object at `start`, with its span."""
    position = start + 1
    while True:
        gap = _PUNCTUATION.match(stored, position)
        assert gap is not None
        if stored[gap.end()] in "]}":
            return
        value, position = _DECODER.raw_decode(stored, gap.end())
        yield value, gap.end(), position


def _member(stored: str, start: int, name: str) -> tuple[Any, int, int]:
    children = list(_children(stored, start))
    return {key[0]: value for key, value in zip(children[::2], children[1::2], strict=True)}[name]


def _replace_sources(stored: str, changed: dict[int, str]) -> str:
    _, cells_start, _ = _member(stored, stored.index("{"), "cells")
    only_ascii = stored.removeprefix("\ufeff").isascii()
    pieces, copied = [], 0
    for index, (_, cell_start, _) in enumerate(_children(stored, cells_start)):
        if index not in changed:
            continue
        old, start, end = _member(stored, cell_start, "source")
        if isinstance(old, str):
            new = json.dumps(changed[index], ensure_ascii=only_ascii)
        else:
            items = list(_children(stored, start))
            spelled = {line: stored[left:right] for line, left, right in items}
            opening, closing = stored[start : items[0][1]], stored[items[-1][2] : end]
            separator = stored[items[0][2] : items[1][1]] if items[1:] else "," + opening[1:]
            lines = [
                spelled.get(line) or json.dumps(line, ensure_ascii=only_ascii)
                for line in split_lines(changed[index])
            ]
            new = opening + separator.join(lines) + closing
        pieces += [stored[copied:start], new]
        copied = end
    return "".join([*pieces, stored[copied:]])
