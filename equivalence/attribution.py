"""Turns findings about calls into verdicts about the places in the source that made them."""

from collections import defaultdict
from collections.abc import Sequence

from equivalence.findings import Finding
from equivalence.probe.recording import Call
from equivalence.verdicts import Outcome, SiteRef, Verdict, Verification

_RANK = list(Outcome)
_SETTLED = (Outcome.MATCH, Outcome.VACUOUS)


def attribute(findings: list[Finding], sites: Sequence[SiteRef]) -> Verification:
    by_site: dict[SiteRef, list[Finding]] = {site: [] for site in sites}
    unlisted: dict[tuple[bool, str, int], list[Finding]] = defaultdict(list)
    for finding in findings:
        call = finding.call
        is_site = call.legacy and call.direct
        candidates = _candidates(call, sites) if is_site else []
        for site in candidates:
            by_site[site].append(finding)
        if not candidates:
            unlisted[is_site, call.path, call.line].append(finding)
    weights: dict[SiteRef, list[Finding]] = {}
    for (is_site, path, line), found in unlisted.items():
        migrated = is_site and not all(finding.still_legacy for finding in found)
        (by_site if is_site else weights)[SiteRef(path, line, line, 0, migrated)] = found
    verdicts = [_site_verdict(site, by_site[site], sites) for site in sorted(by_site)]
    weight_verdicts = [_merge(site, weights[site]) for site in sorted(weights)]
    doubted = _doubted(by_site, [finding for found in weights.values() for finding in found])
    matched = {verdict.site for verdict in verdicts if verdict.outcome is Outcome.MATCH}
    return Verification(
        tuple(verdicts), tuple(weight_verdicts), doubted=frozenset(doubted & matched)
    )


def _candidates(call: Call, sites: Sequence[SiteRef]) -> list[SiteRef]:
    """Python 3.7 and AutoGraph may name another line of the statement, and give no column."""
    first, last = call.statement
    return [site for site in sites if site.path == call.path and first <= site.line <= last]


def _site_verdict(site: SiteRef, findings: list[Finding], sites: Sequence[SiteRef]) -> Verdict:
    if site.cell:
        detail = f"only the command `python {site.path}` reaches a call in this notebook"
        return Verdict(site, Outcome.NOT_REACHED, detail)
    if not findings:
        return Verdict(site, Outcome.NOT_REACHED, "the command never made this call")
    verdict = _merge(site, findings)
    sharing = _candidates(findings[0].call, sites)
    if verdict.outcome is not Outcome.MATCH:
        return verdict
    by_position = defaultdict(list)
    for finding in findings:
        by_position[finding.call.position].append(finding)
    matched = [
        found for found in by_position.values() if _merge(site, found).outcome is Outcome.MATCH
    ]
    if len(matched) < len(sharing):
        detail = f"only {len(matched)} of the {len(sharing)} calls in this statement gave values"
        return Verdict(site, Outcome.NOT_REACHED, f"{detail} to compare")
    taped = sum(not any(finding.still_legacy for finding in found) for found in matched)
    if site.migrated and taped < max(1, sum(other.migrated for other in sharing)):
        detail = "the new version still calls tf.gradients here, so no tape was checked"
        return Verdict(site, Outcome.NOT_REACHED, detail)
    return verdict


def _merge(site: SiteRef, findings: list[Finding]) -> Verdict:
    """One verdict for all the calls that a place made."""
    findings = [finding for finding in findings if not finding.discarded] or findings
    outcome = min((finding.outcome for finding in findings), key=_RANK.index)
    alike = [finding for finding in findings if finding.outcome is outcome]
    shown = alike[0]
    detail = shown.detail
    if outcome is Outcome.MATCH:
        shown = max(alike, key=lambda finding: finding.worst.severity if finding.worst else 0.0)
        detail = max((finding.detail for finding in alike), key=len)
        alike = [finding for finding in alike if finding.detail == detail]
    if detail and len(alike) < len(findings):
        detail += f" ({len(alike)} of {len(findings)} calls)"
    device = " and ".join(sorted({finding.device for finding in findings} - {""}))
    before = {finding.original_device.partition(" ")[0] for finding in findings} - {""}
    if device and any(name not in device for name in before):
        device += f", the original on {' and '.join(sorted(before))}"
    return Verdict(
        site,
        outcome,
        detail,
        error=shown.worst.error if shown.worst else None,
        tolerance=shown.worst.tolerance if shown.worst else None,
        device=device,
        evaluations=sum(finding.evaluations for finding in findings),
        cause=shown.cause,
    )


def _doubted(by_site: dict[SiteRef, list[Finding]], weights: list[Finding]) -> set[SiteRef]:
    """A result can be right and yet be impossible to differentiate again.

    So a gradient that did not match casts doubt on the calls behind it. If it differs although
    nothing that it depends on was rewritten, a global switch did it, and any site may need that.
    """
    migrated = {site: {f.key for f in found} for site, found in by_site.items() if site.migrated}
    own = set().union(*migrated.values())
    doubted: set[SiteRef] = set()
    for finding in (*weights, *(finding for found in by_site.values() for finding in found)):
        if finding.outcome in _SETTLED or finding.discarded:
            continue
        behind = {site for site, keys in migrated.items() if keys & (finding.upstream or set())}
        broken = finding.outcome in (Outcome.MISMATCH, Outcome.NEW_FAILS)
        unexplained = broken and not behind and finding.key not in own
        unknown = finding.upstream is None and (finding.key not in own or broken)
        doubted |= set(migrated) if unexplained or unknown else behind
    return doubted
