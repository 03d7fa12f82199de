"""The report as the description of a pull request, most important first and never too long."""

import re
from collections.abc import Iterator
from dataclasses import dataclass

from migrate.report import wording
from migrate.report.console import count, printable
from migrate.report.output import MARK
from migrate.report.records import FAILURES, Hunk, Reason, Report, Site, Verdict

MAX_BYTES = 60_000
"""A pull request takes 65,536 characters. The rest is for its author."""

_PLACES_SHOWN = 5
_FRAME_BYTES = 400
_PLAIN_WORD = re.compile(
    r"(\(?[A-Za-z0-9]+(?:[-'][a-z]+)*|\d+(?:[,.]\d+)*(?:e[-+]\d+)?|)([,.:;)]*)"
)
_WORD = re.compile(r"`([^`]+)`(\S*)|\S+")


@dataclass
class _Section:
    title: str
    items: list[str]
    intro: str = ""
    folded: bool = False


def render(report: Report) -> str:
    totals = report.totals
    head = [
        f"<!-- {MARK} -->\n## {text(wording.title(report))}",
        " ".join(wording.summary(report)),
        f"| {' | '.join(totals)} |\n{'|--:' * len(totals)}|\n"
        f"| {' | '.join(f'{number:,}' for number in totals.values())} |",
    ]
    foot = f"Made by retape {report.retape_version}. Lines are those before the change.\n"
    sections = [section for section in _sections(report) if section.items or section.intro]
    frames = sum(_size(section.intro) + _FRAME_BYTES for section in sections)
    kept = _share(sections, MAX_BYTES - frames - sum(map(_size, (*head, foot))))
    return "\n\n".join([*head, *map(_section, sections, kept, strict=False), foot])


def _size(item: str) -> int:
    return len(item.encode()) + 2


def _share(sections: list[_Section], room: int) -> list[list[str]]:
    """Short sections are kept whole, and long ones share the rest equally."""
    kept: list[list[str]] = [[] for _ in sections]
    by_size = sorted(range(len(sections)), key=lambda i: sum(map(_size, sections[i].items)))
    for done, index in enumerate(by_size):
        allowance = room // (len(sections) - done)
        for item in sections[index].items:
            if _size(item) <= allowance:
                kept[index].append(item)
                allowance -= _size(item)
                room -= _size(item)
    return kept


def _section(section: _Section, items: list[str]) -> str:
    parts = [section.intro, "\n".join(items)]
    if omitted := len(section.items) - len(items):
        parts.append(f"_{omitted:,} more did not fit. The HTML and JSON reports have them all._")
    body = "\n\n".join(filter(None, parts))
    if section.folded:
        return f"<details><summary>{section.title}</summary>\n\n{body}\n\n</details>"
    return f"### {section.title}\n\n{body}"


def _sections(report: Report) -> Iterator[_Section]:
    sites = report.sites
    if run := report.run:
        # Failures first, so that they are the last to be cut.
        found = [("", site.verdict) for site in sites if site.verdict]
        found += [(" (weight gradient)", verdict) for verdict in run.weight_gradients]
        found += [(" (TensorFlow upgrade)", verdict) for verdict in run.upgrade]
        found.sort(key=lambda pair: (pair[1].result not in FAILURES, pair[1].proved))
        notes = [f"\n{fenced(note)}" for note in run.notes]
        yield _Section(
            "What the run showed",
            [*(_verdict(verdict, kind) for kind, verdict in found), *notes],
            f"Command: {code(wording.command(run)[:500])}",
        )
    changes = [
        f"- {code(str(change.place))}: {text(wording.api_change(change))}"
        for change in sorted(report.api_changes, key=lambda c: (not c.applied, not c.public))
    ]
    yield _Section("API changes", changes, wording.API_CHANGE if changes else "")
    switches = [f"- {code(str(s.place))}: {code(s.call)}" for s in report.switches]
    yield _Section("Switches added", switches, wording.SWITCHES if switches else "")
    yield _Section(
        "Files that could not be read",
        [f"- {code(str(p.place))} {_reason(p, report, False)}" for p in report.unreadable],
    )
    manual = {index: None for step in report.steps for index in step.sites}
    waiting = [s for i, s in enumerate(sites) if i not in manual and not s.applied]
    unproved = [s for s in sites if s.applied and wording.is_open(s)]
    unproved.sort(key=lambda site: not wording.has_failed(site))
    changed = "Changed" if report.written or "ported" in report.totals else "In the diff"
    yield _Section(f"{changed}, but not proved", [_site(site, report) for site in unproved])
    assumed = [_site(s, report) for s in sites if wording.is_proved(s) and s.reasons]
    yield _Section("Proved, with an assumption", assumed, wording.PROVED_FOR_SOME * bool(assumed))
    yield _Section("Not applied", [_site(site, report) for site in waiting])
    yield _Section("Left to do, in order", [_site(sites[i], report) for i in manual])
    if report.graph_code:
        kinds = []
        for found_code in report.graph_code:
            places = found_code.places
            shown = ", ".join(code(str(place)) for place in places[:_PLACES_SHOWN])
            more = f" and {len(places) - _PLACES_SHOWN:,} more" * (len(places) > _PLACES_SHOWN)
            heading = f"**{found_code.kind}**, {count(len(places), 'use')}"
            kinds.append(f"- {heading}: {shown}{more}. {text(found_code.remedy)}")
        yield _Section("What still keeps this from running eagerly", kinds, wording.UPGRADE_SCRIPT)
    done = [_site(s, report) for s in sites if _is_done(s)]
    yield _Section(f"Done: {count(len(done), wording.noun(report))}", done, folded=True)
    for title, applied in (("The diff", True), ("The diff of what is not applied", False)):
        hunks = [_hunk(hunk) for hunk in report.hunks if hunk.applied is applied]
        yield _Section(title, hunks, folded=True)
    recipes = [f"#### {name}: {c.title}\n\n{c.recipe}\n" for name, c in report.codes.items()]
    yield _Section("Recipes", recipes, folded=True)


def _is_done(site: Site) -> bool:
    return not wording.is_open(site) and not (wording.is_proved(site) and site.reasons)


def _verdict(verdict: Verdict, kind: str) -> str:
    facts = text(wording.facts(verdict))
    return f"- **{wording.result(verdict)}** {code(str(verdict.place))}{kind}" + (
        f": {facts}" if facts else ""
    )


def _site(site: Site, report: Report) -> str:
    lines = [f"- {code(str(site.place))} {wording.status(site, report)}: {code(site.source[:120])}"]
    is_settled = not wording.is_open(site)
    if site.verdict and not site.verdict.proved:
        lines.append(f"  - Verdict: {wording.result(site.verdict)}.")
    lines += [f"  - {_reason(reason, report, is_settled)}" for reason in site.reasons]
    lines += [f"  - {_reason(note, report, True)}" for note in site.notes]
    if hint := wording.hint(site, report):
        lines.append(f"  - {text(hint)}")
    return "\n".join(lines)


def _reason(reason: Reason, report: Report, is_settled: bool) -> str:
    at = f" ({code(str(reason.place))})" if reason.excerpt else ""
    next_step = "" if is_settled else f" Next: {text(report.codes[reason.code].next_step)}."
    return f"{reason.code}: {text(reason.message)}{at}.{next_step}"


def _hunk(hunk: Hunk) -> str:
    name = hunk.path + (f", cell {hunk.cell}" if hunk.cell else "")
    return f"{code(name)}\n\n{fenced(hunk.diff, 'diff')}\n"


def text(words: str) -> str:
    """Whatever is more than a plain word goes in a code span.

    A backslash would stop Markdown, but not the mentions, links and emoji of a code host.
    """

    def safe(match: re.Match[str]) -> str:
        if match[1] and _PLAIN_WORD.fullmatch(match[2]):
            return code(match[1]) + match[2]
        word = match[0].rstrip(",.:;")
        return match[0] if _PLAIN_WORD.fullmatch(match[0]) else code(word) + match[0][len(word) :]

    return _WORD.sub(safe, printable(words))


def code(content: str) -> str:
    content = printable(content)
    ticks = "`" * (_longest_run_of_ticks(content) + 1)
    padding = " " * (len(ticks) > 1 or content != content.strip())
    return f"{ticks}{padding}{content}{padding}{ticks}"


def fenced(content: str, language: str = "") -> str:
    content = printable(content, keep="\t\n")
    ticks = "`" * max(3, _longest_run_of_ticks(content) + 1)
    return f"{ticks}{language}\n{content}\n{ticks}"


def _longest_run_of_ticks(content: str) -> int:
    return max(map(len, re.findall("`+", content)), default=0)
