"""Mutable state that can be rewound, merged across branches, and read as of an earlier time."""

from bisect import bisect_right
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import ClassVar


class Value:
    """What an expression may evaluate to."""

    __slots__ = ()


UNSET = Value()


class Slot:
    """One name, attribute or container's contents."""

    __slots__ = ("born", "dead", "past", "times", "value")

    def __init__(self, born: int, value: Value = UNSET) -> None:
        self.born = born
        self.value = value
        self.dead = False
        self.times = [-1]
        self.past = [value]

    def at(self, time: int) -> Value:
        return self.past[bisect_right(self.times, time) - 1]

    def since(self, time: int) -> list[Value]:
        return self.past[bisect_right(self.times, time) - 1 :]


class Scope:
    """The names of a frame, a module, a class or an object."""

    __slots__ = ("born", "slots")
    reads: ClassVar[list[Read] | None] = None
    """While this is a list, every look-up is added to it."""

    def __init__(self, born: int) -> None:
        self.born = born
        self.slots: dict[str, Slot] = {}

    def slot(self, name: str) -> Slot:
        if name not in self.slots:
            self.slots[name] = Slot(self.born)
        return self.slots[name]

    def get(self, name: str, time: int | None = None) -> Value:
        slot = self.slots.get(name)
        value = UNSET if slot is None else slot.value if time is None else slot.at(time)
        if Scope.reads is not None:
            Scope.reads.append((self, name, value))
        return value


Read = tuple[Scope, str, Value]


@dataclass(slots=True)
class Mark:
    position: int
    time: int


@dataclass(slots=True)
class Outcome:
    """What one way through a piece of code changed, and when that way was being run."""

    changes: dict[Slot, Value]
    start: int
    end: int


class Heap:
    def __init__(self) -> None:
        self.time = 0
        self.journal: list[tuple[Slot, Value]] = []
        self.idle_writes: list[Slot] = []
        """The slots that were given the value that they had."""

    def tick(self) -> int:
        self.time += 1
        return self.time

    def write(self, slot: Slot, value: Value) -> None:
        if value is not slot.value:
            self.journal.append((slot, slot.value))
            self._set(slot, value)
        else:
            self.idle_writes.append(slot)

    def _set(self, slot: Slot, value: Value) -> None:
        slot.value = value
        self.time += 1
        slot.times.append(self.time)
        slot.past.append(value)

    def mark(self) -> Mark:
        return Mark(len(self.journal), self.tick())

    def capture(self, mark: Mark, start: int | None = None) -> Outcome:
        changes = {slot: slot.value for slot, _ in self.journal[mark.position :]}
        return Outcome(changes, mark.time if start is None else start, self.time)

    def rewind(self, mark: Mark) -> None:
        if mark.position >= len(self.journal):
            return
        oldest = dict(reversed(self.journal[mark.position :]))
        del self.journal[mark.position :]
        for slot, value in oldest.items():
            self._set(slot, value)

    def merge(
        self, mark: Mark, outcomes: Sequence[Outcome], join: Callable[[list[Value]], Value]
    ) -> None:
        """Continue from a state that stands for all of the outcomes."""
        self.rewind(mark)
        if len(outcomes) == 1:
            for slot, value in outcomes[0].changes.items():
                self.write(slot, value)
            return
        for slot in {slot: None for outcome in outcomes for slot in outcome.changes}:
            # An object made in one branch does not exist in the others.
            values = [
                outcome.changes.get(slot, slot.value)
                for outcome in outcomes
                if slot in outcome.changes
                or slot.born < mark.time
                or outcome.start <= slot.born <= outcome.end
            ]
            self.write(slot, join(values))

    def forget(self, mark: Mark, scope: Scope) -> None:
        """Spare later merges the locals of a frame that has returned."""
        for slot in scope.slots.values():
            slot.dead = True
        kept = [entry for entry in self.journal[mark.position :] if not entry[0].dead]
        self.journal[mark.position :] = kept
