"""The findings as a linter prints them: a line each, and the source below it."""

from collections.abc import Iterator
from typing import TextIO

from migrate.checks.results import Excerpt, Inspection, Mistake
from migrate.report.console import count, paint, printable, where

_WIDEST_EXCERPT = 160


def findings(inspection: Inspection, stream: TextIO) -> Iterator[str]:
    for mistake in inspection.mistakes:
        mark = " [fixed]" if mistake.fixed else " [fixable]" if mistake.fixable else ""
        code = paint(mistake.code, "green" if mistake.fixed else "red", stream)
        yield _encodable(
            f"{where(mistake.location)}: {code} {printable(mistake.text)}{mark}", stream
        )
        if not mistake.fixed:  # or the lines would no longer be those of the file
            yield from (_encodable(line, stream) for line in _excerpts(mistake))
            yield ""
    for problem in inspection.unreadable:
        assert problem.location is not None
        text = f"{where(problem.location)}: {problem.code} not read: {printable(problem.text)}"
        yield _encodable(text, stream)


def _encodable(text: str, stream: TextIO) -> str:
    encoding = stream.encoding or "utf-8"
    return text.encode(encoding, "backslashreplace").decode(encoding)


def _excerpts(mistake: Mistake) -> Iterator[str]:
    at, cause = mistake.at, mistake.cause
    if cause is None:
        yield from _excerpt(at, "")
    elif (cause.location.path, cause.location.cell) != (at.location.path, at.location.cell):
        yield from (*_excerpt(at, ""), f"    --> {where(cause.location)}")
        yield from _excerpt(cause, mistake.cause_text)
    elif cause.location.line == at.location.line:
        yield from _excerpt(cause, mistake.cause_text)
    else:
        parts = sorted([(at, ""), (cause, mistake.cause_text)], key=lambda p: p[0].location.line)
        yield from (line for part in parts for line in _excerpt(*part))


def _excerpt(excerpt: Excerpt, remark: str) -> Iterator[str]:
    start = excerpt.location.column - 1
    end = start + min(excerpt.width, _WIDEST_EXCERPT)
    pieces = (
        excerpt.line[:start][-_WIDEST_EXCERPT:],
        excerpt.line[start:end],
        excerpt.line[end:][:_WIDEST_EXCERPT],
    )
    before, meant, after = (printable(piece.replace("\t", "    ")) for piece in pieces)
    yield f"{excerpt.location.line:5} | {before}{meant}{after}"
    yield f"      | {' ' * len(before)}{'^' * len(meant)} {remark}".rstrip()


def summary(inspection: Inspection) -> str:
    mistakes, files = inspection.mistakes, count(inspection.files, "file")
    fixed, fixable = sum(m.fixed for m in mistakes), sum(m.fixable for m in mistakes)
    lines = [f"{count(len(mistakes), 'finding') if mistakes else 'Nothing found'} in {files}."]
    if fixed:
        lines.append(f"Fixed {fixed}, in {count(len(inspection.changes), 'file')}.")
    elif fixable:
        lines.append(f"--fix would fix {fixable}, and --diff shows how.")
    if left := [mistake.code for mistake in mistakes if not mistake.fixable]:
        lines.append(
            f"For the rest, see `retape explain {left[0]}` and the like."
            if fixable
            else f"See `retape explain {left[0]}`."
        )
    if inspection.unreadable:
        lines.append(f"{count(len(inspection.unreadable), 'file')} could not be read.")
    return " ".join(lines)
