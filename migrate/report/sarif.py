"""The report as SARIF 2.1.0, for code scanning and editors.

It offers no `fixes`: a viewer applies one at a time, and half a rewrite is a wrong gradient.
"""

import os
from collections import Counter
from hashlib import sha256
from pathlib import PurePosixPath
from typing import Any
from urllib.parse import quote

from migrate.report import wording
from migrate.report.json import dumps
from migrate.report.output import MARK
from migrate.report.records import FAILURES, Code, Place, Report, Site, Verdict

Json = dict[str, Any]

_SCHEMA = (
    "https://docs.oasis-open.org/sarif/sarif/v2.1.0/errata01/os/schemas/sarif-schema-2.1.0.json"
)
_LEGACY, _UNPROVED = "legacy-call", "not-proved"
_OWN_RULES = {
    _LEGACY: Code(
        "a legacy gradient call that can be rewritten", "", "Run retape migrate --write."
    ),
    _UNPROVED: Code("a run did not prove this gradient", "", "The message gives the verdict."),
}


def render(report: Report) -> str:
    results = []
    seen: Counter[str] = Counter()
    for site in report.sites:
        # The same call in the same file keeps its identity when lines move.
        identity = sha256(ascii((site.place.path, site.source)).encode()).hexdigest()[:16]
        seen[identity] += 1
        fingerprint = {"partialFingerprints": {"call/v1": f"{identity}:{seen[identity]}"}}
        results.append(_site(site, report) | fingerprint)
    others = (*report.run.weight_gradients, *report.run.upgrade) if report.run else ()
    results += [
        _result(report, _UNPROVED, "error", _verdict(verdict), verdict.place)
        for verdict in others
        if verdict.result in FAILURES
    ]
    results += [
        _result(report, problem.code, "warning", f"Not read: {problem.message}.", problem.place)
        for problem in report.unreadable
        if problem.place
    ]
    used = {result["ruleId"] for result in results}
    rules = [_rule(name, c) for name, c in (report.codes | _OWN_RULES).items() if name in used]
    shared = "totals", "steps", "api_changes", "switches", "graph_code", "run", "hunks"
    run = {
        "tool": {"driver": {"name": "retape", "version": report.retape_version, "rules": rules}},
        "columnKind": "unicodeCodePoints",
        "results": results,
        "properties": {name: getattr(report, name) for name in shared},
    }
    top = {"version": "2.1.0", "$schema": _SCHEMA, "properties": {"format": MARK}}
    return dumps(top | {"runs": [run]})


def _rule(name: str, code: Code) -> Json:
    return {
        "id": name,
        "shortDescription": _message(code.title),
        "help": _message(code.recipe) | {"markdown": code.recipe},
    }


def _site(site: Site, report: Report) -> Json:
    sentences = [f"{wording.status(site, report).capitalize()}."]
    sentences += [f"{reason.code}: {reason.message}." for reason in (*site.reasons, *site.notes)]
    is_unproved = site.verdict is not None and not site.verdict.proved
    rule = site.reasons[0].code if site.reasons else _UNPROVED if is_unproved else _LEGACY
    if site.verdict:
        sentences.append(_verdict(site.verdict))
    if wording.is_open(site):
        level = "error" if wording.has_failed(site) else "warning"
        sentences += [f"Next: {report.codes[rule].next_step}."] if site.reasons else []
    elif report.written or site.outcome == "ported":
        level = "none"
    else:
        level, sentences[0] = "note", "retape can rewrite this call."
    if hint := wording.hint(site, report):
        sentences.append(hint)
    result = _result(report, rule, level, " ".join(sentences), site.place)
    result["relatedLocations"] = [
        {"id": number, **_location(report, reason.place), "message": _message(reason.message)}
        for number, reason in enumerate(site.reasons)
        if reason.place
    ]
    names = "outcome", "applied", "hunks", "verdict"
    return result | {"properties": {name: getattr(site, name) for name in names}}


def _verdict(verdict: Verdict) -> str:
    facts = wording.facts(verdict)
    return f"Verdict: {wording.result(verdict)}" + (f" ({facts})." if facts else ".")


def _result(report: Report, rule: str, level: str, text: str, place: Place) -> Json:
    cell = f"Cell {place.cell}, line {place.line}: " if place.cell else ""
    return {
        "ruleId": rule,
        "kind": "pass" if level == "none" else "fail",
        "level": level,
        "message": _message(cell + text),
        "locations": [_location(report, place)],
    }


def _location(report: Report, place: Place) -> Json:
    # Code scanning looks for a file from the top of the repository.
    path = PurePosixPath(report.project_path, place.path)
    artifact = {"uri": quote(os.fsencode(path)), "uriBaseId": "%SRCROOT%"}
    # A line of a cell is not a line of the notebook's file.
    region = {"startLine": place.line, "startColumn": place.column}
    return {
        "physicalLocation": {
            "artifactLocation": artifact,
            "region": {"startLine": 1} if place.cell else region,
        }
    }


def _message(text: str) -> Json:
    """In a SARIF message, braces mark placeholders and brackets mark links."""
    text = text.replace("{", "{{").replace("}", "}}")
    if "](" in text:
        text = text.replace("\\", "\\\\").replace("[", "\\[").replace("]", "\\]")
    return {"text": text}
