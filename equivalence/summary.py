"""A verification as text for the terminal."""

from collections import Counter
from collections.abc import Iterator

from equivalence.verdicts import Outcome, Verdict, Verification

_WIDTH = max(len(outcome.value) for outcome in Outcome) + 2


def render(verification: Verification) -> str:
    sections = {
        "Gradient calls": verification.verdicts,
        "Weight gradients (optimizers, and tapes that were already there)": (
            verification.weight_gradients
        ),
        "TensorFlow upgrade (the same code on both interpreters)": tuple(
            verdict
            for verdict in verification.upgrade
            if verdict.outcome is not Outcome.NOT_REACHED
        ),
    }
    blocks = []
    for title, verdicts in sections.items():
        own = verdicts is verification.verdicts
        lines = [line for v in verdicts for line in _lines(v, verification if own else None)]
        if lines:
            blocks.append("\n".join([title, *lines]))
    return "\n\n".join([*blocks, *verification.notes, _conclusion(verification)])


def _lines(verdict: Verdict, verification: Verification | None) -> Iterator[str]:
    facts = []
    if verification is not None and not verdict.site.migrated:
        facts.append("not migrated")
    if verdict.evaluations:
        facts.append(f"{verdict.evaluations} evaluation{'s' * (verdict.evaluations > 1)}")
    if verdict.error is not None:
        facts.append(f"error {verdict.error:.2g}, tolerance {verdict.tolerance:.2g}")
    if verdict.device:
        facts.append(f"on {verdict.device}")
    yield f"  {verdict.outcome.value:{_WIDTH}}{verdict.site}  {'; '.join(facts)}".rstrip()
    remarks = [verdict.detail, verdict.cause and f"likely cause: {verdict.cause}"]
    if verification is not None and verdict.site in verification.doubted:
        remarks.append("not proved: a gradient that may depend on this call did not match")
    yield from (f"  {'':{_WIDTH}}{remark}" for remark in remarks if remark)


def _conclusion(verification: Verification) -> str:
    migrated = [verdict for verdict in verification.verdicts if verdict.site.migrated]
    if not migrated:
        return "Nothing was proved: there is no migrated call to check."
    counts = Counter(verdict.outcome for verdict in migrated)
    tally = ", ".join(
        f"{counts[outcome]} {outcome.value}" for outcome in Outcome if counts[outcome]
    )
    text = f"Proved {len(verification.proved)} of {len(migrated)} migrated calls ({tally})."
    if not verification.ok and len(verification.proved) == len(migrated):
        text += " Another gradient above did not match."
    return text
