"""What every command needs from a terminal: safe text, places, colour and a sign of life."""

import os
import sys
from pathlib import Path
from typing import TextIO

from equivalence.progress import is_terminal as is_terminal
from equivalence.progress import progress as progress
from migrate.source.document import Location

_STYLES = {"bold": 1, "dim": 2, "red": 31, "green": 32, "yellow": 33, "cyan": 36}


def printable(text: str, keep: str = "") -> str:
    """Paths and source text must not be able to send commands, or hide what stands beside them."""
    if text.isprintable():
        return text
    return "".join(
        c if c.isprintable() or c in keep else c.encode("unicode_escape").decode() for c in text
    )


def where(location: Location) -> str:
    here = Path.cwd()
    path = location.path.relative_to(here) if location.path.is_relative_to(here) else location.path
    cell = f":cell {location.cell}" if location.cell else ""
    return printable(f"{path}{cell}:{location.line}:{location.column}")


def taken(written: bool) -> str:
    """The word for a rewrite that is part of the migration, which may be only a preview."""
    return "applied" if written else "included"


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def paint(text: str, style: str, stream: TextIO | None = None) -> str:
    """`stream` is where the text will go: by default, standard error."""
    if not text or not is_terminal(stream or sys.stderr) or os.environ.get("NO_COLOR"):
        return text
    return f"\x1b[{_STYLES[style]}m{text}\x1b[0m"
