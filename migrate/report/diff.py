"""A unified diff that `git apply` takes, whatever the files' encodings and line ends."""

from __future__ import annotations

import difflib
import io
import os
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from migrate.source.write import FileChange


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
