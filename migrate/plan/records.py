"""What the planner decides: the edits to make, and what to say about each site."""

import ast
from dataclasses import dataclass, field

from migrate.analysis import syntax
from migrate.analysis.entries import Site
from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Place, Switch


@dataclass(frozen=True)
class Finding:
    code: str
    message: str
    place: Place | None = None
    """The line that is the obstacle, if it is not the call."""


class Refusal(Exception):
    """No rewrite of this kind is right."""

    def __init__(self, code: str, message: str, place: Place | None = None) -> None:
        super().__init__(message)
        self.finding = Finding(code, message, place)


def require_changeable(project: Project, source: Source) -> None:
    if not project.may_change(source):
        name = source.path.relative_to(project.tree.root)
        if source.path in project.tree.selected:
            raise Refusal("RT401", f"{name} has to change too, and is Python 2")
        raise Refusal("RT219", f"{name} has to change too, and is not among the given paths")


Hazard = tuple[str, Place | None]
"""What the program does that a switch would change, and where."""

Code = tuple[str | ast.expr, ...]
"""New text, with pieces of the user's own."""

Wrapping = tuple[str, str]
"""Text to put before and after an expression."""

AS_IT_IS: Wrapping = ("", "")


@dataclass(frozen=True)
class Block:
    """A `with` or a `def` around statements[first:end]. A leading tab is one indentation."""

    statements: list[ast.stmt]
    first: int
    end: int
    header: str
    prelude: tuple[str, ...] = ()
    opening: tuple[str, ...] = ()
    closing: tuple[Code, ...] = ()
    """Lines that end the block, just before statements[end]."""
    following: tuple[str, ...] = ()


@dataclass(frozen=True)
class Insert:
    statement: ast.stmt
    lines: tuple[str, ...]
    after: bool


@dataclass(frozen=True)
class Remove:
    """A statement that has its lines to itself goes, with the comment above it."""

    statement: ast.stmt


@dataclass(frozen=True)
class Replace:
    node: ast.expr
    code: Code


@dataclass(frozen=True)
class Argument:
    """What becomes of one argument of the legacy call."""

    keyword: str | None
    wrapping: Wrapping = AS_IT_IS
    as_list: bool = False
    """Spell a tuple display as a list."""


@dataclass(frozen=True)
class Retarget:
    """Turn the legacy call into another. Arguments that are not listed are dropped."""

    call: ast.Call
    function: str
    arguments: dict[ast.expr, Argument]
    wrapping: Wrapping = AS_IT_IS
    subscript: ast.Subscript | None = None
    """A `[0]` that goes away."""


@dataclass(frozen=True)
class AddArgument:
    call: ast.Call
    keyword: str
    value: str


@dataclass(frozen=True)
class AddParameter:
    function: syntax.Definition
    name: str
    optional: bool


Edit = Block | Insert | Remove | Replace | Retarget | AddArgument | AddParameter


@dataclass(frozen=True)
class AddedSwitch:
    switch: Switch
    place: Place


@dataclass
class Plan:
    edits: dict[Source, list[Edit]] = field(default_factory=dict)
    rewritten: frozenset[Site] = frozenset()
    refusals: dict[Site, Finding] = field(default_factory=dict)
    assumptions: dict[Site, list[Finding]] = field(default_factory=dict)
    notes: dict[Site, list[Finding]] = field(default_factory=dict)
    switches: list[AddedSwitch] = field(default_factory=list)

    def add(self, source: Source, edit: Edit) -> None:
        self.edits.setdefault(source, []).append(edit)

    def add_once(self, source: Source, edit: Edit) -> None:
        if edit not in self.edits.get(source, []):
            self.add(source, edit)

    def assume(self, site: Site, finding: Finding) -> None:
        _add_once(self.assumptions.setdefault(site, []), finding)

    def note(self, site: Site, finding: Finding) -> None:
        _add_once(self.notes.setdefault(site, []), finding)


def _add_once(findings: list[Finding], finding: Finding) -> None:
    if all(known.code != finding.code for known in findings):
        findings.append(finding)
