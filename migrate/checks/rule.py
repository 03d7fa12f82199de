"""What a rule declares, what it is given, and what it finds."""

import ast
import re
import textwrap
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import TYPE_CHECKING

from migrate.analysis.trace import Place
from migrate.checks.patches import Fix, NoFix, Patch

if TYPE_CHECKING:
    from migrate.checks.evidence import Evidence

_LONGEST_QUOTE = 48


@dataclass(frozen=True)
class Finding:
    text: str
    place: Place
    """Where it is reported: for a lost gradient, the call that asks for it."""
    cause: Place | None = None
    cause_text: str = ""
    fix: Fix = ()
    skews: bool = False
    """While it stands, the gradient is a wrong number and not None."""


Search = Callable[["Evidence"], Iterable[Finding]]


@dataclass(frozen=True)
class Rule:
    code: str
    title: str
    why: str
    next_step: str
    example: str
    """A program as a diff: a line that starts with "-" is wrong, and one with "+" is right."""
    search: Search
    fixes: bool = False
    """Whether --fix turns the wrong example into the right one."""

    def program(self, sign: str) -> str:
        lines = _trimmed(self.example).splitlines()
        return "".join(line[2:] + "\n" for line in lines if line[:1] in ("", " ", sign))

    @property
    def text(self) -> str:
        remedy = " `retape check --fix` does so where it is sure." * self.fixes
        example = f"```diff\n{_trimmed(self.example)}\n```"
        return f"{_trimmed(self.why)}\n\nNext: {self.next_step}.{remedy}\n\n{example}"


def _trimmed(text: str) -> str:
    return textwrap.dedent(text).strip("\n")


def attempt(*ways: Callable[[], Iterable[Patch]]) -> Fix:
    """The patches of the first way that does not give up."""
    for way in ways:
        try:
            return tuple(way())
        except NoFix:
            continue
    return ()


def quote(node: ast.AST) -> str:
    text = re.sub(r"\s+", " ", ast.unparse(node))
    return f"`{text if len(text) <= _LONGEST_QUOTE else text[: _LONGEST_QUOTE - 3] + '...'}`"
