"""The files that --report names: checked before the long work, and written after it."""

import os
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

from migrate.errors import RetapeError
from migrate.report.console import printable, progress
from migrate.report.model import Migration
from migrate.stack import with_room_to_recurse

if TYPE_CHECKING:
    from migrate.checks.results import Inspection
    from migrate.report.records import Report
    from migrate.report.verdicts import Evidence

MARK = "retape-report"
"""Every format has this near its start, so that a later run knows what it may replace."""

_SIGNATURES = f"<!-- {MARK} -->".encode(), f'"format": "{MARK}"'.encode()
_MARK_WITHIN = 400
_RENDERERS = {".html": "html", ".md": "markdown", ".json": "json", ".sarif": "sarif"}


class Reports:
    def __init__(self, paths: Sequence[Path]) -> None:
        self.paths = list(dict.fromkeys(paths))
        for path in self.paths:
            with _explained(path):
                _check(path)

    def of_migration(
        self,
        command: str,
        migration: Migration,
        written: bool = False,
        evidence: Evidence | None = None,
        port: Path | None = None,
    ) -> None:
        if self.paths:
            from migrate.report import build

            self._write(lambda: build.of_migration(command, migration, written, evidence, port))

    def of_inspection(self, inspection: Inspection, root: Path) -> None:
        if self.paths:
            from migrate.report import build

            self._write(lambda: build.of_inspection(inspection, root))

    def _write(self, make: Callable[[], Report]) -> None:
        with progress("Writing the report"):
            report = with_room_to_recurse(make)
            for path in self.paths:
                renderer = import_module(f"migrate.report.{_RENDERERS[path.suffix.lower()]}")
                # A file name that is not UTF-8 comes out as an escape, in JSON as a valid one.
                content = renderer.render(report).encode(errors="backslashreplace")
                with _explained(path):
                    _replace(path, content)
        print(f"Report: {printable(', '.join(map(str, self.paths)))}", file=sys.stderr)


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        problem = error.strerror or str(error)
        raise RetapeError(f"cannot write the report {printable(str(path))}: {problem}") from None


def _check(path: Path) -> None:
    if path.suffix.lower() not in _RENDERERS:
        raise OSError(f"its name must end in one of {', '.join(_RENDERERS)}")
    target = Path(os.path.realpath(path))
    if target.exists():
        if not target.is_file():
            raise OSError("it is not a file")
        with target.open("rb") as file:
            start = file.read(_MARK_WITHIN)
        is_ours = not start or any(signature in start for signature in _SIGNATURES)
        if target.suffix.lower() not in _RENDERERS or not is_ours:
            raise OSError("it exists and is not a retape report; remove it, or give another name")
    tempfile.TemporaryFile(dir=next(f for f in target.parents if f.exists())).close()


def _replace(path: Path, content: bytes) -> None:
    _check(path)  # --out may have put a file there since
    target = Path(os.path.realpath(path))
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=target.parent, prefix=".retape-") as scratch:
        staged = Path(scratch, "report")
        staged.write_bytes(content)
        if target.exists():
            staged.chmod(target.stat().st_mode)
        os.replace(staged, target)
