"""Judges the calls whose results match by what the program around them did."""

from dataclasses import replace

from equivalence import causes
from equivalence.findings import Finding
from equivalence.verdicts import Outcome


def has_departed(finding: Finding, same_code: bool) -> bool:
    """Unchanged code can go astray only by mistaking the form of a result."""
    found = finding.departure
    if found is None or finding.outcome not in (Outcome.MATCH, Outcome.VACUOUS):
        return False
    return not same_code or (found.follows_a_gradient and found.is_certain)


def settle(findings: list[Finding], repeated: list[Finding], same_code: bool) -> list[Finding]:
    """`repeated` comes from a replay of the original into itself, if there was one."""
    erratic = {(f.key[0], f.departure.scope) for f in repeated if f.departure is not None}
    settled = []
    for finding in findings:
        found = finding.departure if has_departed(finding, same_code) else None
        if found is not None and (finding.key[0], found.scope) not in erratic:
            outcome = Outcome.MISMATCH if found.is_certain else Outcome.NOISY
            finding = replace(
                finding, outcome=outcome, detail=found.detail, cause=causes.PYTHON, worst=None
            )
        elif finding.outcome is Outcome.MATCH and finding.gap and not same_code:
            detail = f"the result matches, but the code has changed and {finding.gap}"
            finding = replace(finding, outcome=Outcome.NOT_REACHED, detail=detail)
        elif found is not None and finding.outcome is Outcome.MATCH:
            remark = "what Python feeds or prints varies from run to run, and was not compared"
            finding = replace(finding, detail="; ".join(filter(None, [finding.detail, remark])))
        settled.append(finding)
    return settled
