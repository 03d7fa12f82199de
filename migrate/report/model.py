"""The outcome of a migration, as frozen records that hold no syntax trees."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from enum import Enum
from pathlib import Path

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
    """The obstacle, or the assumptions. A call that only a run held back has none."""
    notes: tuple[Message, ...] = ()


@dataclass(frozen=True)
class SwitchResult:
    call: str
    location: Location


@dataclass(frozen=True)
class NewParameter:
    location: Location
    function: str
    name: str
    optional: bool
    public: bool
    """Whether the function may have callers that were not changed with it."""
    applied: bool


Line = tuple[Path, int | None, int]
"""A file, a notebook cell, and a line of the original."""


@dataclass(frozen=True)
class Review:
    """What only a report needs. Sites are keyed by their locations."""

    root: Path
    proposed: tuple[FileChange, ...]
    """The files as they would be with every rewrite that is held back."""
    involved: Callable[[Location], set[Line]]
    """The lines of a site's call, its forward pass and its callers."""
    excerpt: Callable[[Location], str]
    parameters: tuple[NewParameter, ...]
    graph_code: Mapping[str, list[Location]]
    wrappable: Mapping[Location, str]
    """For a call that stays, the function on which `@tf.function` would do."""


@dataclass(frozen=True)
class Migration:
    sites: tuple[SiteResult, ...]
    changes: tuple[FileChange, ...]
    switches: tuple[SwitchResult, ...]
    unreadable: tuple[Message, ...]
    review: Callable[[], Review] = field(compare=False, repr=False)

    @property
    def is_complete(self) -> bool:
        """Whether nothing is left once the changes are written."""
        return all(site.applied for site in self.sites) and not self.unreadable
