"""A unified diff that `git apply` takes, whatever the files' encodings and line ends."""

import difflib
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from migrate.report.console import is_terminal, paint, printable
from migrate.source.write import FileChange

_STYLES = {"--- ": "bold", "+++ ": "bold", "@@": "cyan", "-": "red", "+": "green"}


def show(changes: Sequence[FileChange], base: Path) -> None:
    """A pipe gets the exact bytes. A terminal gets colour, and no control characters."""
    if all(change.path.is_relative_to(Path.cwd()) for change in changes):
        base = Path.cwd()  # where `git apply` looks, also inside a repository
    if not is_terminal(sys.stdout):
        sys.stdout.buffer.writelines(unified(changes, base))
    else:
        for raw in unified(changes, base):
            line = printable(raw.decode(errors="backslashreplace").rstrip("\r\n"), keep="\t\n")
            style = next((s for start, s in _STYLES.items() if line.startswith(start)), None)
            print(paint(line, style, sys.stdout) if style else line)
    sys.stdout.flush()


def unified(changes: Iterable[FileChange], base: Path) -> Iterator[bytes]:
    for change in changes:
        name = os.fsencode(change.path.relative_to(base).as_posix())
        before, after = (io.BytesIO(side).readlines() for side in (change.before, change.after))
        names = _quoted(b"a/" + name), _quoted(b"b/" + name)
        for line in difflib.diff_bytes(difflib.unified_diff, before, after, *names):
            yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(name: bytes) -> bytes:
    escaped = re.sub(rb'[\x00-\x1f"\\\x7f]', lambda match: b"\\%03o" % match[0][0], name)
    if escaped != name:
        return b'"%s"' % escaped
    return name + b"\t" if b" " in name else name
