"""The state of one probed process: its recording, the one it replays, and when to stop."""

from __future__ import annotations

import contextlib
import json
import threading
import time
from collections import Counter
from pathlib import Path
from types import FrameType
from typing import TYPE_CHECKING, Any, Callable, Iterable, Iterator, Sequence

from .messages import describe
from .origins import Origin, Project
from .pairing import CallPairing, reordered
from .recording import Call, Evaluation, Note, Recording, Writer, process_directory
from .settings import COMPLETE, EAGER, STOPPED, TAPES, Settings
from .values import own_tolerance

if TYPE_CHECKING:
    from .values import Array, Value

# How long a program may go on repeating itself before it is stopped.
PATIENCE_SECONDS = 1.0
PATIENCE_WITH_SITES_LEFT_SECONDS = 20.0


class Journal:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.project = Project(settings.root)
        self.replaying = settings.reference is not None
        self.lock = threading.RLock()
        self.calls: list[Call] = []
        self._tapes: set[tuple[str, int]] = set()
        self._stacks: list[Any] = []
        self._notes: dict[tuple[int, str], Any] = {}
        self._writer: Writer | None = None
        self._reference: Recording | None = None
        self._in_sessions: list[Recording | None] = []
        self._pairing = CallPairing([])
        self._partners: list[Call | None] = []
        self._owed: set[tuple[int, int, int]] = set()
        self._evaluated: Counter[Any] = Counter()
        self._sites_left = {(path, line) for path, line in settings.awaited}
        self._ticks = self._last_news_tick = 0
        self._last_news_time = time.monotonic()
        self._ticks_of_stopped_original: int | None = None

    @property
    def writer(self) -> Writer:
        if self._writer is None:
            self._writer = Writer(Path(self.settings.recording))
        return self._writer

    @property
    def reference(self) -> Recording:
        """Waits for the original to end. Until then the two runs start up side by side."""
        if self._reference is None:
            directory = Path(self.settings.reference or "")
            own = process_directory(directory, self.writer.number)
            self._await_any(directory / COMPLETE, own / COMPLETE)
            self._reference = Recording(own)
            self._pairing = CallPairing(self._reference.calls.values())
            for call, evaluations in self._reference.evaluations.items():
                self._owed.update((call, *key) for key in evaluations if key[0])
            # A process that ended by itself is followed by the one that was stopped.
            if (directory / STOPPED).exists() and not (own / COMPLETE).exists():
                self._ticks_of_stopped_original = int((directory / STOPPED).read_text() or 0)
        return self._reference

    def original_in_sessions(self) -> Recording | None:
        """Asked by eager code, perhaps before any gradient call has given this process a number.

        None if the original runs eagerly as well, which is known without waiting for it to end.
        """
        if not self._in_sessions:
            self._in_sessions = [None]
            if not self.replaying:
                self.settings.mark(EAGER)
                return None
            directory = Path(self.settings.reference or "")
            number = len(list(Path(self.settings.recording).glob("process-*")))
            own = process_directory(directory, self._writer.number if self._writer else number)
            self._await_any(directory / COMPLETE, own / COMPLETE, directory / EAGER)
            if not (directory / EAGER).exists():
                self._in_sessions = [Recording(own)]
        return self._in_sessions[0]

    def reserve(self, originals: set[int]) -> None:
        """Keep these from being paired, other than by add_call."""
        self._pairing.reserve(originals)

    def add_call(self, origin: Origin, facts: dict[str, Any], partner: Call | None = None) -> Call:
        with self.lock:
            if partner is not None:
                self.partner(self.calls[-1])
                self._partners.append(partner)
            call = Call(id=len(self.calls), **vars(origin.place), **facts)
            if origin.stack not in self._evaluated:
                self._evaluated[origin.stack] = 0
                self._hear_news()
            self.calls.append(call)
            self._stacks.append(origin.stack)
            self.writer.write(call)
            if partner is not None:
                self.note(call, "partner", partner.id)
        return call

    def note(self, call: Call, topic: str, value: Any = True) -> None:
        if self._notes.get((call.id, topic)) != value:
            self._notes[call.id, topic] = value
            self.writer.write(Note(call.id, topic, value))

    def note_tape(self, frame: FrameType) -> None:
        """Outside this process's directory, which only a gradient call may claim."""
        place = self.project.origin(frame).place
        statement = place.path, place.statement[0]
        if statement not in self._tapes:
            self._tapes.add(statement)
            with open(Path(self.settings.recording, TAPES), "a", encoding="utf-8") as log:
                log.write(json.dumps(statement) + "\n")

    def index_noter(self, call: Call) -> Callable[[int], None]:
        """Notes the longest chain of `[0]` on the call's result."""
        key = call.id, "indexed"
        return lambda depth: self.note(call, "indexed", max(depth, self._notes.get(key, 0)))

    @contextlib.contextmanager
    def shielding(self, calls: Iterable[Call]) -> Iterator[None]:
        """A failure of ours must not break the program. It leaves these calls unchecked."""
        try:
            yield
        except Exception as error:
            for call in calls:
                self.note(call, "problem", describe(error))

    def partner(self, call: Call) -> Call | None:
        """The original's call that this one replaces."""
        if not self.replaying:
            return None
        if call.id >= len(self._partners) and self.reference is not None:
            for waiting in self.calls[len(self._partners) :]:
                partner = self._pairing.take(waiting)
                self._partners.append(partner)
                if partner is not None:
                    self.note(waiting, "partner", partner.id)
        return self._partners[call.id]

    def recorded(self, call: Call, number: int, iteration: int = 0) -> list[Value] | None:
        """What the original got at this evaluation."""
        partner = self.partner(call)
        if partner is None:
            return None
        evaluation = self.reference.evaluations[partner.id].get((number, iteration))
        if evaluation is None:
            return None
        results = list(map(self.reference.load, evaluation.results))
        return reordered(results, partner.sources, call.sources)

    def has_targets(self, call: Call, number: int, targets: list[Value]) -> bool:
        """Whether the original had exactly these at this evaluation."""
        partner = self.partner(call)
        if partner is None:
            return True
        stored = self.reference.evaluations[partner.id][number, 0].targets
        return bool(stored == [self.writer.store(target) for target in targets])

    def add_evaluation(
        self,
        call: Call,
        key: tuple[int, int],
        results: list[Value],
        slack: list[float],
        noise: list[float],
        targets: Sequence[Value] = (),
        adrift: bool = False,
    ) -> None:
        stored, forward = ([self.writer.store(v) for v in group] for group in (results, targets))
        self.writer.write(Evaluation(call.id, *key, stored, slack, noise, forward, adrift))
        partner = self.partner(call)
        if partner is not None:
            self._owed.discard((partner.id, *key))
        elif key[1] == 0:
            self._count(call)

    def effect(
        self, name: str, value: Array, calls: list[int], slack: float = 0.0, **flags: bool
    ) -> Any:
        """An entry of an Effects event. It may be `racy`, or `optional` for the new version."""
        stored, slack = self.writer.store(value), max(slack, own_tolerance(value))
        return {"name": name, "value": stored, "slack": slack, "calls": calls, **flags}

    def original_id(self, call: Call) -> int:
        """-1 for a call that only the new version makes."""
        partner = self.partner(call) if self.replaying else call
        return -1 if partner is None else partner.id

    def _count(self, call: Call) -> None:
        stack = self._stacks[call.id]
        self._evaluated[stack] += 1
        if self._evaluated[stack] <= self.settings.steps:
            self._hear_news()
        if self._evaluated[stack] == self.settings.steps:
            first, last = call.statement
            self._sites_left -= {(call.path, line) for line in range(first, last + 1)}

    def _hear_news(self) -> None:
        self._last_news_tick, self._last_news_time = self._ticks, time.monotonic()

    def tick(self) -> bool:
        """Count one step of the program, and say whether there is no point in going on."""
        self._ticks += 1
        self.settings.end_if_abandoned()
        if self.replaying:
            if self._ticks > self.settings.steps:
                self.partner(self.calls[-1])  # also where no run uses a gradient
            limit = self._ticks_of_stopped_original
            done = not self._owed and not self._pairing.unpaired
            return limit is not None and (done or self._ticks > 2 * limit + 100)
        finished = self.settings.awaited and not self._sites_left
        patience = PATIENCE_SECONDS if finished else PATIENCE_WITH_SITES_LEFT_SECONDS
        return (
            self._ticks - self._last_news_tick > self.settings.steps
            and time.monotonic() - self._last_news_time > patience
        )

    def mark_complete(self) -> None:
        """Lets the replay begin while TensorFlow is still shutting down."""
        if self._writer is not None:
            (self._writer.directory / COMPLETE).touch()

    def mark_stopped(self) -> None:
        self.settings.mark(STOPPED, str(self._ticks))

    def _await_any(self, *markers: Path) -> None:
        while not any(marker.exists() for marker in markers):
            self.settings.end_if_abandoned()
            time.sleep(0.02)
