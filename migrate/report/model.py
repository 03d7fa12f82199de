"""The outcome of a migration, as frozen records that hold no syntax trees."""

from __future__ import annotations

from dataclasses import dataclass
from enum import Enum

from migrate.source.document import Location
from migrate.source.write import FileChange


class Outcome(Enum):
    REWRITTEN = "rewritten"
    NEEDS_PROOF = "needs proof"
    MANUAL = "manual"


@dataclass(frozen=True)
class Message:
    code: str
    text: str
    location: Location | None = None


@dataclass(frozen=True)
class SiteResult:
    location: Location
    last_line: int
    call: str
    """The call's text, in a normal form."""
    outcome: Outcome
    applied: bool
    reasons: tuple[Message, ...] = ()
    """The assumptions, or the obstacle."""
    notes: tuple[Message, ...] = ()


@dataclass(frozen=True)
class SwitchResult:
    call: str
    location: Location


@dataclass(frozen=True)
class Migration:
    sites: tuple[SiteResult, ...]
    changes: tuple[FileChange, ...]
    switches: tuple[SwitchResult, ...]
    unreadable: tuple[Message, ...]

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left once the changes are written."""
        return all(site.applied for site in self.sites) and not self.unreadable
