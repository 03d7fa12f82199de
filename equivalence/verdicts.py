"""What a verification found, as frozen records."""

import enum
from dataclasses import dataclass


class Outcome(enum.Enum):
    """Listed from worst to best: a site takes the worst outcome among its calls."""

    MISMATCH = "mismatch"
    ORIGINAL_FAILS = "original fails"
    NEW_FAILS = "new version fails"
    NOISY = "noisy"
    NOT_REACHED = "not reached"
    MATCH = "match"
    # Last, because one call that returns zeros takes nothing from another that matched.
    VACUOUS = "vacuous"


@dataclass(frozen=True, order=True)
class SiteRef:
    """The span of a call in the original. 1-based; the column is 0 where it is not known."""

    path: str
    line: int
    end_line: int
    column: int
    migrated: bool
    cell: int = 0
    """Of a notebook, in which the lines count from the cell's start."""

    def __str__(self) -> str:
        cell = f":cell {self.cell}" if self.cell else ""
        return f"{self.path}{cell}:{self.line}" + (f":{self.column}" if self.column else "")


@dataclass(frozen=True, order=True)
class Tape:
    """A `with` statement in the new version."""

    path: str
    line: int
    function: str


@dataclass(frozen=True)
class Verdict:
    site: SiteRef
    outcome: Outcome
    detail: str = ""
    error: float | None = None
    """The absolute error of the tensor that came closest to its tolerance, or passed it most."""
    tolerance: float | None = None
    device: str = ""
    """Where the new version's gradient ops ran, and which of them ran elsewhere."""
    evaluations: int = 0
    cause: str = ""


@dataclass(frozen=True)
class Verification:
    verdicts: tuple[Verdict, ...]
    """One for each legacy call site."""
    weight_gradients: tuple[Verdict, ...] = ()
    """Gradients taken by optimizers, and by tapes that the original already had."""
    upgrade: tuple[Verdict, ...] = ()
    """One version of the code on two interpreters: what the TensorFlow upgrade changes."""
    doubted: frozenset[SiteRef] = frozenset()
    """Sites that matched, but feed a gradient that did not."""
    notes: tuple[str, ...] = ()
    old_runtime: str = ""
    """The TensorFlow of each of the two runs that `verdicts` compare, where it is known."""
    new_runtime: str = ""
    unopened: tuple[Tape, ...] = ()
    """Added tapes that never ran although every migrated site matched: those of other callers."""

    @property
    def proved(self) -> frozenset[SiteRef]:
        matched = {verdict.site for verdict in self.verdicts if verdict.outcome is Outcome.MATCH}
        return frozenset(site for site in matched if site.migrated) - self.doubted

    @property
    def ok(self) -> bool:
        """Something was migrated, all of it is proved, and nothing else broke."""
        migrated = {verdict.site for verdict in self.verdicts if verdict.site.migrated}
        broken = any(
            verdict.outcome in (Outcome.MISMATCH, Outcome.NEW_FAILS)
            for verdict in (*self.verdicts, *self.weight_gradients, *self.upgrade)
        )
        return bool(migrated) and migrated == self.proved and not broken
