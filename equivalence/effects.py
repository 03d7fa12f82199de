"""Compares what the two versions computed from the calls' results: fetches and updates."""

from collections import Counter
from typing import Any

from equivalence.probe.recording import Effects, Recording
from equivalence.probe.values import Comparison, compare

Entry = dict[str, Any]


class EffectsComparison:
    """Each attribute is about the original's calls, by their numbers."""

    def __init__(self, old: Recording, new: Recording, originals: dict[int, int]) -> None:
        """`originals` maps the new version's calls to the original's."""
        self._old, self._new = old, new
        self.followed: set[int] = set()
        self.unfollowed: set[int] = set()
        self.problems: dict[int, str] = {}
        self.gaps: dict[int, str] = {}
        """What could not be compared, although other things were."""
        for step, expected in old.effects.items():
            actual = new.effects.get(step)
            for entry in (*expected.fetches, *expected.updates):
                (self.unfollowed if actual is None else self.followed).update(entry["calls"])
            if actual is not None:
                self._compare_fetches(expected, actual)
                self._compare_updates(expected, actual)
        self._find_added_updates(originals)
        self._find_dropped_upkeep(originals)

    def _compare_fetches(self, expected: Effects, actual: Effects) -> None:
        aligned = len(expected.fetches) == len(actual.fetches)
        for number, fetch in enumerate(expected.fetches):
            candidates = [actual.fetches[number]] if aligned else actual.fetches
            name = f"{fetch['name']}, computed from the result"
            if candidates and candidates[0]["value"] is None:
                _note(self.gaps, fetch, f"no function of the new version returns {name}")
            elif problem := self._closest(fetch, candidates):
                if fetch.get("racy"):
                    _note(self.gaps, fetch, f"{name}, may race with an update: {problem}")
                else:
                    _note(self.problems, fetch, f"{name}: {problem}")
        # A port may stop fetching something that it only logged.
        if len(actual.others) >= len(expected.others):
            for fetch in expected.others:
                absent = {"name": fetch["name"], "value": None}
                if not any(absent.items() <= other.items() for other in actual.others):
                    candidates = [other for other in actual.others if other["value"] is not None]
                    if problem := self._closest(fetch, candidates):
                        _note(self.problems, fetch, f"{fetch['name']}, fetched with it: {problem}")

    def _compare_updates(self, expected: Effects, actual: Effects) -> None:
        found = [update for update in actual.updates if update["value"] is not None]
        waived = {u["name"] for u in actual.updates if u["value"] is None and u.get("optional")}
        names = Counter(update["name"] for update in expected.updates)
        for update in (update for update in expected.updates if update["name"] not in waived):
            candidates = [new for new in found if new["name"] == update["name"]]
            # Eagerly, many variables have one name. If one is gone, it may be this one.
            if update.get("optional") and len(candidates) < names[update["name"]]:
                continue
            problem = self._closest(update, candidates)
            if problem and (candidates or self._is_lost(update, found)):
                detail = f"the update of the variable {update['name']}: {problem}"
                _note(self.problems, update, detail)

    def _find_added_updates(self, originals: dict[int, int]) -> None:
        """In a Session, variables that the gradients now train and that the original only reads."""
        for step in self._old.steps:
            expected, actual = (side.effects.get(str(step.id)) for side in (self._old, self._new))
            if expected is None or actual is None or not expected.updates:
                continue
            written = {*expected.written, *(update["name"] for update in expected.updates)}
            only_read = set(step.state) - written
            for update in actual.updates:
                change = self._new.load(update["value"]) if update["name"] in only_read else None
                # Counting steps trains nothing.
                if change is not None and change.dtype.kind != "i" and change.any():
                    calls = [originals[number] for number in update["calls"]]
                    detail = f"only the new version updates the variable {update['name']}"
                    _note(self.problems, {"calls": calls}, detail)

    def _find_dropped_upkeep(self, originals: dict[int, int]) -> None:
        """Updates that need no gradient. A port may move one to another run, or rename it."""
        ported = _upkeep(self._new)
        for old in _upkeep(self._old):
            calls = set(old["calls"])
            graphs = [new for new in ported if calls.intersection(map(originals.get, new["calls"]))]
            kept = [(name, new["shapes"][name]) for new in graphs for name in _kept_up(new, old)]
            in_training: list[str] = old["since" if "since" in old else "updated"]
            wanted = Counter(old["shapes"][name] for name in in_training)
            short, names = wanted - Counter(shape for _, shape in kept), dict(kept)
            # A schedule may depend on chance or on the clock, so the port gets twice as long.
            steps = max((new["steps"] for new in graphs), default=0)
            later = {name: step for name, step in old.get("later", {}).items() if steps > 2 * step}
            for name in (*old["apart"], *later) if graphs else ():
                if name in names or not short[old["shapes"][name]]:
                    continue
                is_there = any(name in new["shapes"] for new in graphs)
                if is_there and name in later:
                    when = f"after step {later[name]}, and the new version not in {steps} steps"
                    _note(self.gaps, old, f"the original updates the variable {name} {when}")
                elif is_there:
                    _note(self.problems, old, f"only the original updates the variable {name}")
                elif name not in later:
                    gone = f"the variable {name}, which the original updates, is gone"
                    _note(self.gaps, old, gone)

    def _is_lost(self, update: Entry, others: list[Entry]) -> bool:
        """A port may rename a variable, and need not touch one that did not change."""
        is_needed = not update.get("optional") and self._old.load(update["value"]).any()
        return bool(is_needed and self._closest(update, others))

    def _closest(self, expected: Entry, candidates: list[Entry]) -> str:
        """Empty if any candidate agrees."""
        old, slack = self._old.load(expected["value"]), expected["slack"]
        found = (compare(old, self._new.load(new["value"]), slack) for new in candidates)
        missing = Comparison("missing in the new version")
        return min(found, key=lambda c: (bool(c.problem), c.severity), default=missing).problem


def _upkeep(recording: Recording) -> list[Entry]:
    """One for each graph."""
    return [notes["upkeep"] for notes in recording.notes.values() if "upkeep" in notes]


def _kept_up(new: Entry, old: Entry) -> set[str]:
    """What both versions do before training, such as restoring a checkpoint, does not count."""
    moved_ahead: Counter[str] = Counter(new["before"]) - Counter(old.get("before", {}))
    return {*new["since"], *moved_ahead}


def _note(notes: dict[int, str], entry: Entry, detail: str) -> None:
    for call in entry["calls"]:
        notes.setdefault(call, detail)
