"""Line up two versions of a file for a reader, and find the hunks that touch given lines."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby, pairwise
from math import ceil
from pathlib import Path

from rapidfuzz.distance import Indel, Levenshtein

from migrate.analysis.project import Source
from migrate.report.model import Line
from migrate.report.records import Hunk, Row
from migrate.source.write import FileChange

_CONTEXT = 3
_LONGEST = 60
_LOOK_AHEAD = 12


class Hunks:
    """The hunks of one report, each held once however many sites share it."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.all: list[Hunk] = []
        self._changing: dict[tuple[Line, bool], set[int]] = defaultdict(set)

    def add(self, changes: Iterable[FileChange], applied: bool) -> None:
        for change in changes:
            name = change.path.relative_to(self.root).as_posix()
            before, after = (_cells(change.path, raw) for raw in (change.before, change.after))
            for cell in before:
                if cell in after and before[cell] != after[cell]:
                    for old, new, rows in _cut(list(align(before[cell], after[cell]))):
                        self._keep(change.path, Hunk(name, cell, old, new, rows, applied))

    def _keep(self, path: Path, hunk: Hunk) -> None:
        line = hunk.old_start
        for old, new in hunk.rows:
            # A new line belongs with the lines on either side of it.
            for changed in () if old == new else (line - 1, line) if old is None else (line,):
                self._changing[(path, hunk.cell, changed), hunk.applied].add(len(self.all))
            line += old is not None
        self.all.append(hunk)

    def touching(self, lines: Iterable[Line], applied: bool) -> tuple[int, ...]:
        found = {index for line in lines for index in self._changing.get((line, applied), ())}
        return tuple(sorted(found))

    def nearest(self, lines: Sequence[Line], applied: bool) -> tuple[int, ...]:
        """For a fix that may leave the reported lines as they are, and change others close by."""
        for distance in range(_LONGEST):
            around = [(p, cell, n + s * distance) for p, cell, n in lines for s in (-1, 1)]
            if found := self.touching(around, applied):
                return found
        return ()


def _cells(path: Path, raw: bytes) -> dict[int | None, list[str]]:
    document = Source(path, raw).parsed
    if document is None:
        return {}
    lines = [line.rstrip("\r\n") for line in document.lines]
    bounds = pairwise([*(cell.first_line - 1 for cell in document.cells), len(lines)])
    return {
        cell.number: lines[start:end]
        for cell, (start, end) in zip(document.cells, bounds, strict=True)
    }


def align(before: list[str], after: list[str]) -> Iterator[Row]:
    """A line that only moved into a block stays opposite itself."""
    numbers: dict[str, int] = {}
    keys = [[numbers.setdefault(t.strip(), len(numbers)) for t in side] for side in (before, after)]
    for is_equal, run in groupby(Levenshtein.opcodes(*keys), key=lambda op: op.tag == "equal"):
        ops = list(run)
        old = before[ops[0].src_start : ops[-1].src_end]
        new = after[ops[0].dest_start : ops[-1].dest_end]
        yield from zip(old, new, strict=True) if is_equal else _pair(old, new)


def _pair(old: list[str], new: list[str]) -> Iterator[Row]:
    """Put each old line opposite the new one that it most resembles."""
    position = 0
    for line in old:
        ahead = new[position : position + _LOOK_AHEAD]
        scores = [Indel.normalized_similarity(line.strip(), other.strip()) for other in ahead]
        if max(scores, default=0) < 0.5:
            yield line, None
            continue
        best = scores.index(max(scores))
        yield from ((None, other) for other in ahead[:best])
        yield line, ahead[best]
        position += best + 1
    yield from ((None, other) for other in new[position:])


def _cut(rows: list[Row]) -> Iterator[tuple[int, int, tuple[Row, ...]]]:
    """The changed rows with their context, in pieces that fit a screen or two."""
    changed = (index for index, (old, new) in enumerate(rows) if old != new)
    shown = {near for index in changed for near in range(index - _CONTEXT, index + _CONTEXT + 1)}
    old_line = new_line = 1
    for is_shown, run in groupby(range(len(rows)), key=shown.__contains__):
        stretch = [rows[index] for index in run]
        size = ceil(len(stretch) / ceil(len(stretch) / _LONGEST))  # even pieces, with no stub
        for start in range(0, len(stretch), size):
            piece = tuple(stretch[start : start + size])
            if is_shown:
                yield old_line, new_line, piece
            old_line += sum(old is not None for old, _ in piece)
            new_line += sum(new is not None for _, new in piece)
