"""Lets a port build a call for each value of `training`, where Keras was fed a learning phase.

The two builds count as one call, and a run is checked on whichever of them it uses.
"""

from __future__ import annotations

from types import FrameType
from typing import Any

from .journal import Journal
from .origins import Origin
from .recording import Call
from .rosters import FED, is_learning_phase


class Phases:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._waiting: dict[Any, Call] = {}
        """Built for one value, by where it was built and by the other value."""

    def call_for(self, origin: Origin, facts: dict[str, Any], caller: FrameType) -> Call:
        journal = self._journal
        frames = journal.project.frames(caller) if journal.replaying else []
        values = (f.f_locals.get("training") for f in frames if "training" in _names(f))
        training = next((value for value in values if isinstance(value, bool)), None)
        other = self._waiting.pop((origin.stack, origin.positions, training), None)
        if other is not None and self._was_fed_a_phase():
            return other
        call = journal.add_call(origin, facts)
        if training is not None:
            self._waiting[origin.stack, origin.positions, not training] = call
        return call

    def _was_fed_a_phase(self) -> bool:
        steps = self._journal.reference.steps
        return any(is_learning_phase(name) for step in steps for name in step.rosters[FED])


def _names(frame: FrameType) -> tuple[str, ...]:
    return frame.f_code.co_varnames + frame.f_code.co_freevars
