"""The one model behind every report format. report.schema.json describes its JSON form."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import groupby

FORMAT_VERSION = 1
FAILURES = ("mismatch", "new version fails")
"""The results that speak against the new version."""


@dataclass(frozen=True)
class Place:
    """In the code as it was before any change. The path is relative to the project."""

    path: str
    line: int
    column: int
    cell: int | None = None

    def __str__(self) -> str:
        return self.path + (f":cell {self.cell}" if self.cell else "") + f":{self.line}"


@dataclass(frozen=True)
class Reason:
    code: str
    message: str
    place: Place | None = None
    excerpt: str = ""


Row = tuple[str | None, str | None]
"""A line before and after. None where that side has none."""


@dataclass(frozen=True)
class Hunk:
    path: str
    cell: int | None
    old_start: int
    new_start: int
    rows: tuple[Row, ...]
    applied: bool
    """False if it only shows what a rewrite that is held back would do."""

    @property
    def diff(self) -> str:
        return "\n".join(self._lines())

    def _lines(self) -> Iterator[str]:
        sides = []
        for side, start in enumerate((self.old_start, self.new_start)):
            length = sum(row[side] is not None for row in self.rows)
            sides.append(f"{start - (not length)},{length}")
        yield "@@ -{} +{} @@".format(*sides)
        for is_same, run in groupby(self.rows, key=lambda row: row[0] == row[1]):
            rows = list(run)
            yield from (f"{' ' if is_same else '-'}{old}" for old, _ in rows if old is not None)
            yield from (f"+{new}" for _, new in rows if new is not None and not is_same)


@dataclass(frozen=True)
class Verdict:
    place: Place
    result: str
    proved: bool
    error: float | None
    tolerance: float | None
    evaluations: int
    device: str
    old_runtime: str
    new_runtime: str
    detail: str
    cause: str


@dataclass(frozen=True)
class Site:
    place: Place
    source: str
    outcome: str
    applied: bool
    reasons: tuple[Reason, ...] = ()
    notes: tuple[Reason, ...] = ()
    hunks: tuple[int, ...] = ()
    verdict: Verdict | None = None
    wrap_in_tf_function: str | None = None

    @property
    def codes(self) -> list[str]:
        return list(dict.fromkeys(reason.code for reason in (*self.reasons, *self.notes)))


@dataclass(frozen=True)
class Step:
    code: str
    sites: tuple[int, ...]


@dataclass(frozen=True)
class ApiChange:
    place: Place
    function: str
    parameter: str
    optional: bool
    public: bool
    applied: bool


@dataclass(frozen=True)
class Switch:
    place: Place
    call: str


@dataclass(frozen=True)
class GraphCode:
    kind: str
    remedy: str
    places: tuple[Place, ...]


@dataclass(frozen=True)
class Run:
    command: tuple[str, ...]
    ok: bool
    failed: bool
    weight_gradients: tuple[Verdict, ...]
    upgrade: tuple[Verdict, ...]
    notes: tuple[str, ...]


@dataclass(frozen=True)
class Code:
    title: str
    next_step: str
    recipe: str


@dataclass(frozen=True)
class Report:
    retape_version: str
    command: str
    project: str
    project_path: str
    """From the top of its git repository. "." if it is the top, or there is none."""
    written: bool
    totals: dict[str, int]
    sites: tuple[Site, ...]
    hunks: tuple[Hunk, ...]
    steps: tuple[Step, ...]
    unreadable: tuple[Reason, ...]
    codes: dict[str, Code] = field(default_factory=dict)
    api_changes: tuple[ApiChange, ...] = ()
    switches: tuple[Switch, ...] = ()
    graph_code: tuple[GraphCode, ...] | None = None
    """None if the command does not look for it."""
    run: Run | None = None
