"""Compares two recordings call by call."""

import itertools
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from equivalence import causes
from equivalence.effects import EffectsComparison
from equivalence.lockstep import Departure, departures
from equivalence.probe.pairing import reordered
from equivalence.probe.recording import Call, Evaluation, Recording, process_directory
from equivalence.probe.settings import RUNTIME
from equivalence.probe.values import Comparison, compare
from equivalence.verdicts import Outcome

CallKey = tuple[int, int]
"""The process, and the call's number in it."""


@dataclass(frozen=True)
class Finding:
    """How one call of the original fared."""

    key: CallKey
    call: Call
    outcome: Outcome
    detail: str = ""
    cause: str = ""
    worst: Comparison | None = None
    evaluations: int = 0
    device: str = ""
    original_device: str = ""
    still_legacy: bool = False
    discarded: bool = False
    """Built in a loop or function whose result can never be seen."""
    upstream: frozenset[CallKey] | None = None
    """The calls that this one differentiates through. None where that is not known."""
    against_twin: Comparison | None = None
    changed_constants: frozenset[int] | None = None
    """None unless the two graphs are known to hold the same ops around this call."""
    departure: Departure | None = None
    """Where the program's Python code did something else."""
    gap: str = ""
    """What the program makes of the result, and could not be compared."""


def compare_recordings(original: Path, new: Path, failure: str) -> list[Finding]:
    """`failure` says how the new version's run failed, if it did."""
    findings: list[Finding] = []
    runtimes = {
        (side / RUNTIME).read_bytes() for side in (original, new) if (side / RUNTIME).exists()
    }
    for process in itertools.count():
        directory = process_directory(original, process)
        if not directory.exists():
            break
        sides = Recording(directory), Recording(process_directory(new, process))
        pair = _Pair(*sides, process, on_one_runtime=len(runtimes) == 1)
        findings += (pair.judge(call, failure) for call in pair.old.calls.values())
    return findings


class _Pair:
    def __init__(self, old: Recording, new: Recording, process: int, on_one_runtime: bool) -> None:
        self.old, self.new, self._process = old, new, process
        self._partners = {
            notes["partner"]: new.calls[number]
            for number, notes in new.notes.items()
            if "partner" in notes
        }
        originals = {call.id: number for number, call in self._partners.items()}
        self._effects = EffectsComparison(old, new, originals)
        self._departures = {
            number: departure
            for departure in (departures(old, new) if on_one_runtime else ())
            for number in departure.calls
        }

    def judge(self, call: Call, failure: str) -> Finding:
        notes, partner = self.old.notes[call.id], self._partners.get(call.id)
        upstream = notes.get("upstream")
        finding = Finding(
            (self._process, call.id),
            call,
            Outcome.NOT_REACHED,
            "the new version makes no call that corresponds to this one",
            discarded="discarded" in notes,
            departure=self._departures.get(call.id),
            original_device=notes.get("device", ""),
            upstream=None if upstream is None else frozenset((self._process, n) for n in upstream),
        )
        if partner is not None:
            device = self.new.notes[partner.id].get("device", "")
            finding = replace(finding, device=device, still_legacy=partner.legacy)
            finding = self._compare_results(finding, partner)
            if finding.outcome in (Outcome.MATCH, Outcome.VACUOUS):
                finding = self._compare_use(finding, partner, failure)
            if finding.outcome is Outcome.MISMATCH:
                finding = self._discount_misalignment(finding, partner)
            finding = self._with_twin(finding, partner)
        if failure and finding.outcome is not Outcome.MISMATCH:
            return replace(finding, outcome=Outcome.NEW_FAILS, detail=failure)
        return finding

    def _discount_misalignment(self, finding: Finding, partner: Call) -> Finding:
        """A difference shows nothing if like may not have been compared with like."""
        old, new = (_sizes_beside(finding.call, side) for side in (self.old, self.new))
        if finding.call.direct and len(old) != len(new) and sum(old) == sum(new):
            detail = "the new version merges or splits this function's calls, so they do not pair"
            return replace(
                finding, outcome=Outcome.NOT_REACHED, detail=detail, cause="", worst=None
            )
        notes = self.new.notes[partner.id]
        if not finding.evaluations or finding.cause in (causes.LEFTOVER_INDEX, causes.DORMANT):
            return finding
        if "unreplayed" in notes:
            cause = f"the new version cannot be given what the Session had: {notes['unreplayed']}"
            return replace(finding, outcome=Outcome.NOISY, cause=cause)
        if moved := notes.get("reordered"):
            cause = f"{moved} is created in another order; give it a name in both versions"
            return replace(finding, outcome=Outcome.NOISY, cause=cause)
        return finding

    def _with_twin(self, finding: Finding, partner: Call) -> Finding:
        old_notes, new_notes = self.old.notes[finding.call.id], self.new.notes[partner.id]
        old, new = old_notes.get("structure"), new_notes.get("structure")
        if not old or not new or old["ops"] != new["ops"]:
            return finding
        constants = enumerate(zip(old["constants"], new["constants"], strict=True))
        changed = frozenset(number for number, (a, b) in constants if a != b)
        twin = new_notes.get("against twin")
        indexed = causes.has_leftover_index(finding.call, partner, old_notes, new_notes)
        if indexed or old_notes.get("used") != new_notes.get("used"):
            twin = None  # what Python does with the result does not show in the graph
        return replace(finding, changed_constants=changed, against_twin=twin and Comparison(**twin))

    def _compare_results(self, finding: Finding, partner: Call) -> Finding:
        call = finding.call
        old_notes, new_notes = self.old.notes[call.id], self.new.notes[partner.id]
        if difference := causes.structural_difference(call, partner):
            detail, cause = difference
            return replace(finding, outcome=Outcome.MISMATCH, detail=detail, cause=cause)
        expected, actual = self.old.evaluations[call.id], self.new.evaluations[partner.id]
        compared = [key for key in expected if key in actual]
        comparisons: list[Comparison] = []
        unstable, silent = "", {n for n, is_there in enumerate(call.connected) if is_there}
        for key in compared:
            old, new = expected[key], _in_order_of(call, partner, actual[key])
            for number, comparison in enumerate(self._compare(old, new)):
                comparisons.append(comparison)
                silent -= {number} if comparison.informative else set()
                if not comparison.problem:
                    continue
                detail = f"{_when(key)}, {causes.name_result(call, number)}: {comparison.problem}"
                targets = self._compare_targets(old, new)
                if excuse := _excuse(comparison, new, number, targets):
                    unstable = unstable or f"{detail}, but {excuse}"
                    continue
                moved = any(target.problem for target in targets)
                cause = causes.likely_cause(call, partner, old_notes, new_notes, moved)
                finding = replace(finding, worst=comparison, evaluations=len(compared), cause=cause)
                return replace(finding, outcome=Outcome.MISMATCH, detail=detail)
        measured = (c for c in comparisons if c.informative or c.problem)
        worst = max(measured, key=lambda comparison: comparison.severity, default=None)
        finding = replace(finding, worst=worst, evaluations=len(compared))
        if unstable:
            return replace(finding, outcome=Outcome.NOISY, detail=unstable)
        if len(compared) < len(expected):
            if "problem" in new_notes:
                return replace(finding, outcome=Outcome.NEW_FAILS, detail=new_notes["problem"])
            count = f"the new version made {len(compared)} of the {len(expected)} evaluations"
            return replace(
                finding, detail=new_notes.get("blind") or old_notes.get("problem", count)
            )
        if not expected and any(call.connected):
            reason = old_notes.get("blind") or old_notes.get("problem") or "it never executed"
            return replace(finding, detail=f"built, but could not be evaluated: {reason}")
        if lost := new_notes.get("lost ops"):
            detail = "the tape misses ops that the original and the twin differentiate: "
            detail += ", ".join(lost)
            return replace(
                finding, outcome=Outcome.MISMATCH, detail=detail, cause=causes.DORMANT, worst=None
            )
        if worst is None:
            detail = "both versions give only None, zeros or NaN"
            return replace(finding, outcome=Outcome.VACUOUS, detail=detail)
        finding = replace(finding, outcome=Outcome.MATCH, gap=self._gap(call))
        return replace(finding, detail=self._reservations(call, new_notes, silent))

    def _gap(self, call: Call) -> str:
        problem = self.old.notes[call.id].get("effects problem")
        is_unfollowed = problem or call.id in self._effects.unfollowed
        if call.direct and is_unfollowed and call.id not in self._effects.followed:
            reason = f" ({problem})" if problem else ""
            return f"what the program computes from the result could not be compared{reason}"
        return self._effects.gaps.get(call.id, "")

    def _reservations(self, call: Call, new_notes: dict[str, Any], silent: set[int]) -> str:
        """`silent` has the results that held only zeros or NaN."""
        notes, remarks = self.old.notes[call.id], []
        if silent and call.direct:
            more = f" and {len(silent) - 1} more" if len(silent) > 1 else ""
            remarks.append(f"only zeros in the {causes.name_result(call, min(silent))}{more}")
        if "made up" in notes:
            remarks.append("on made-up values for inputs that the command never supplied")
        if "other feed" in new_notes:
            remarks.append(
                f"on the original's feed; the new version's {new_notes['other feed']} differs"
            )
        if gap := self._gap(call):
            remarks.append(gap)
        elif "used" not in notes and call.direct:
            remarks.append("the command never ran it, so only the result itself was compared")
        return "; ".join(remarks)

    def _compare(self, expected: Evaluation, actual: Evaluation) -> list[Comparison]:
        if len(expected.results) != len(actual.results):
            return [Comparison(causes.count_results(len(expected.results), len(actual.results)))]
        each = zip(expected.results, actual.results, expected.slack, actual.slack, strict=True)
        return [compare(self.old.load(a), self.new.load(b), max(slacks)) for a, b, *slacks in each]

    def _compare_targets(self, expected: Evaluation, actual: Evaluation) -> list[Comparison]:
        pairs = zip(expected.targets, actual.targets, strict=False)
        return [compare(self.old.load(old), self.new.load(new)) for old, new in pairs]

    def _compare_use(self, finding: Finding, partner: Call, failure: str) -> Finding:
        """The result is right. Does the program go on to do the same with it?"""
        call = finding.call
        old_notes, new_notes = self.old.notes[call.id], self.new.notes[partner.id]
        if causes.has_leftover_index(call, partner, old_notes, new_notes):
            detail, cause = "the new version takes row 0 of the gradient", causes.LEFTOVER_INDEX
        elif call.id in self._effects.problems:
            detail = self._effects.problems[call.id]
            if "effects problem" in new_notes:
                detail += f" ({new_notes['effects problem']})"
            cause = causes.USE
        elif "used" in old_notes and "used" not in new_notes and not failure:
            detail, cause = (
                "the original runs this gradient and the new version never does",
                causes.USE,
            )
        elif _is_reordered(call, partner) and call.id not in self._effects.followed:
            detail = "the sources come in another order, and no run shows how they are used"
            return replace(finding, outcome=Outcome.NOISY, detail=detail)
        elif latent := causes.latent_fault(old_notes, new_notes):
            detail = f"these steps match, but later ones may not: {latent}"
            return replace(finding, outcome=Outcome.NOT_REACHED, detail=detail)
        else:
            return finding
        return replace(finding, outcome=Outcome.MISMATCH, detail=detail, cause=cause, worst=None)


def _sizes_beside(call: Call, recording: Recording) -> list[int]:
    """The number of sources of each call that the same function makes."""
    home = call.path, call.function
    calls = recording.calls.values()
    return [len(c.sources) for c in calls if c.direct and (c.path, c.function) == home]


def _in_order_of(call: Call, partner: Call, evaluation: Evaluation) -> Evaluation:
    results, slack, noise = (
        reordered(items, partner.sources, call.sources)
        for items in (evaluation.results, evaluation.slack, evaluation.noise)
    )
    return replace(evaluation, results=results, slack=slack, noise=noise)


def _is_reordered(call: Call, partner: Call) -> bool:
    """Whether the project's own code gets the results in another order."""
    moved = reordered(partner.sources, partner.sources, call.sources) != partner.sources
    return moved and call.direct and not call.internal


def _excuse(found: Comparison, new: Evaluation, number: int, targets: list[Comparison]) -> str:
    """Why a difference in value shows nothing either way, if it does not."""
    if found.error is None:
        return ""
    if found.error <= new.noise[number]:
        return "rounding, or a random op that cannot be replayed, moves it that much"
    if new.adrift and any(target.error for target in targets):
        return (
            "the runs had drifted apart over unchecked steps; a larger --steps keeps them together"
        )
    return ""


def _when(key: tuple[int, int]) -> str:
    number, iteration = key
    step = f"step {number}" if number else "on the final state"
    return f"{step}, iteration {iteration + 1}" if iteration else step
