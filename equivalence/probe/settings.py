"""What the harness tells a probe, and the marker files through which a probe answers."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import NoReturn

SETTINGS_VARIABLE = "RETAPE_PROBE_SETTINGS"

# Markers in a recording's directory.
LOADED = "loaded"
RUNTIME = "runtime"
REFUSED = "refused"
STOPPED = "stopped"
COMPLETE = "complete"
EAGER = "eager"
TAPES = "tapes"


@dataclass(frozen=True)
class Settings:
    root: str
    trees: list[str]
    """The user's own trees, for which the root stands."""
    recording: str
    reference: str | None
    """The recording to replay. None in the run that makes it."""
    steps: int
    device: str
    seed: int
    deterministic: bool
    awaited: list[tuple[str, int]]
    """Path and line of each site that the run should reach before it is stopped."""
    harness: int
    """Its process id."""
    keras_seeds_apart: bool
    follows_all_updates: bool
    """Also an optimizer's, and those that need no gradient. Needless while the code is the same."""

    def save(self, path: Path) -> None:
        path.write_text(json.dumps(asdict(self)), encoding="utf-8")

    @classmethod
    def load(cls) -> Settings:
        return cls(**json.loads(Path(os.environ[SETTINGS_VARIABLE]).read_text(encoding="utf-8")))

    def mark(self, marker: str, text: str = "") -> None:
        # The harness polls for markers, and must not read half of one.
        draft = Path(self.recording, f"{marker}.{os.getpid()}")
        draft.write_text(text, encoding="utf-8")
        draft.replace(draft.with_name(marker))

    def end_if_abandoned(self) -> None:
        """A harness that was killed outright could not end this run."""
        try:
            if os.name == "posix":
                os.kill(self.harness, 0)
        except ProcessLookupError:
            os._exit(1)

    def refuse(self, reason: str) -> NoReturn:
        """End the run, and have the harness report the reason as its own error."""
        self.mark(REFUSED, reason)
        os._exit(2)
