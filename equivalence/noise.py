"""Judges the calls on which the original differs from itself, with the twin where it can.

A twin stands for the original only where both graphs hold the same ops, from the inputs through
the call to whatever was computed from it. So a port that is right in another way is never blamed.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from equivalence import causes
from equivalence.findings import CallKey, Finding
from equivalence.verdicts import Outcome

_CONFIRMED = (
    "decided by the twin: the graph has the original's ops, and tf.gradients on it agrees. "
    "What could not be replayed was not compared"
)


@dataclass(frozen=True)
class Instability:
    """How a call differed between two runs of the original. Plain data, for a manifest."""

    key: Sequence[int]
    detail: str
    constants: Sequence[int]
    """Those that changed, by their place in the call's structure."""


def could_be_noise(finding: Finding) -> bool:
    is_in_value = finding.evaluations > 0 and finding.cause != causes.DORMANT
    return finding.outcome is Outcome.MISMATCH and is_in_value


def instabilities(repeated: list[Finding]) -> list[Instability]:
    """From a replay of the original into itself."""
    return [
        Instability(finding.key, finding.detail, sorted(finding.changed_constants or ()))
        for finding in repeated
        if finding.outcome is Outcome.MISMATCH
    ]


def settle(
    findings: list[Finding], unstable: Sequence[Instability], same_code: bool
) -> list[Finding]:
    """`same_code` says that the versions differ only in their gradient calls and tapes."""
    by_key = {tuple(instability.key): instability for instability in unstable}
    settled: dict[CallKey, Finding] = {}
    for finding in findings:  # in order of creation, so a call follows those behind it
        instability = by_key.get(finding.key)
        if instability is not None and could_be_noise(finding):
            finding = replace(
                finding,
                outcome=Outcome.NOISY,
                detail=f"the original differs from itself: {instability.detail}",
                cause="a constant or an op that changes from run to run and cannot be replayed",
            )
        changed, excused = finding.changed_constants, instability.constants if instability else ()
        if finding.outcome is Outcome.NOISY and changed is not None and changed <= set(excused):
            finding = _ask_twin(finding, settled, may_confirm=same_code or not changed)
        settled[finding.key] = finding
    return list(settled.values())


def _ask_twin(finding: Finding, earlier: dict[CallKey, Finding], may_confirm: bool) -> Finding:
    """A constant that varies may hide a change to the code that computes it."""
    twin = finding.against_twin
    if twin is None:
        return finding
    if twin.problem:
        detail, cause = f"with the twin for the original: {twin.problem}", causes.TAPE_DIFFERS
        return replace(finding, outcome=Outcome.MISMATCH, worst=twin, detail=detail, cause=cause)
    # The twin differentiates through the earlier tapes, and so shares their faults.
    behind = (earlier.get(key) for key in finding.upstream or ())
    if may_confirm and all(
        found is not None and found.outcome is Outcome.MATCH for found in behind
    ):
        return replace(finding, outcome=Outcome.MATCH, worst=twin, detail=_CONFIRMED, cause="")
    return finding
