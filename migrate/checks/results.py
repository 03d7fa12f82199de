"""The outcome of `retape check`, as frozen records that hold no syntax trees."""

from dataclasses import dataclass

from migrate.report.model import Message
from migrate.source.document import Location
from migrate.source.write import FileChange


@dataclass(frozen=True)
class Excerpt:
    """A stretch of one line of the file as it was before any fix."""

    location: Location
    line: str
    """The whole line, without its line end."""
    width: int
    """How many characters are meant, from the location's column on."""


@dataclass(frozen=True)
class Mistake:
    code: str
    text: str
    at: Excerpt
    cause: Excerpt | None = None
    """The line that breaks the chain, where that is another one."""
    cause_text: str = ""
    """A few words on what happens there."""
    fixable: bool = False
    fixed: bool = False

    @property
    def location(self) -> Location:
        return self.at.location


@dataclass(frozen=True)
class Inspection:
    mistakes: tuple[Mistake, ...]
    changes: tuple[FileChange, ...]
    """What --fix does to the files. They were written if any mistake is `fixed`."""
    unreadable: tuple[Message, ...]
    files: int = 0
    """How many files were looked at."""

    @property
    def is_clean(self) -> bool:
        """Whether nothing is left to do."""
        return all(mistake.fixed for mistake in self.mistakes) and not self.unreadable
