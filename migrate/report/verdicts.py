"""Turn the harness's verdicts into a report's, without secrets or the paths of the machine."""

import math
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from equivalence import verdicts as harness
from migrate.report.model import SiteResult
from migrate.report.records import FAILURES, Place, Run, Verdict
from migrate.source.document import Location

# The folders of an absolute path. A colon rules out device names such as /job:localhost/.
_FOLDERS = re.compile(r"""(?<![^\s"'=(\[,])(?:/|[A-Za-z]:\\)(?:[^\s"':/\\]+[/\\])+""")
_SECRET = r"[\w-]*(?:[_-]key|apikey|token|secret|passw(?:or)?d|credentials?)"
_SECRET_VALUES = re.compile(rf"(?i)(?<![\w-])({_SECRET}=|-{_SECRET} )\S+|(://)[^\s/@]+(?=@)")
_HIDDEN = "***"


def only_news(run: harness.Verification) -> harness.Verification:
    """Without the calls that stayed as they were, unless they differ."""
    kept = (v for v in run.verdicts if v.site.migrated or v.outcome is harness.Outcome.MISMATCH)
    return replace(run, verdicts=tuple(kept))


@dataclass(frozen=True)
class Evidence:
    """The runs of a command, with the one that speaks for the result last."""

    folder: Path
    command: Sequence[str]
    runs: Sequence[harness.Verification]

    @property
    def original_fails(self) -> bool:
        outcomes = (verdict.outcome for run in self.runs for verdict in run.verdicts)
        return harness.Outcome.ORIGINAL_FAILS in outcomes

    @property
    def found_nothing_wrong(self) -> bool:
        """Whatever was not proved was only out of the runs' reach."""
        found = (
            v for run in self.runs for v in (*run.verdicts, *run.weight_gradients, *run.upgrade)
        )
        return not self.original_fails and not any(v.outcome.value in FAILURES for v in found)


class Verdicts:
    def __init__(self, evidence: Evidence, root: Path) -> None:
        self.evidence, self.root = evidence, root
        self._by_site: dict[Location, Verdict] = {}
        for run in evidence.runs:
            proved = run.proved
            for found in only_news(run).verdicts:
                site = found.site
                if site.migrated or run is evidence.runs[-1]:
                    at = Location(
                        evidence.folder / site.path, site.line, site.column, site.cell or None
                    )
                    self._by_site[at] = self._verdict(found, run, site in proved)

    def of(self, site: SiteResult, place: Place) -> Verdict | None:
        verdict = self._by_site.get(site.location)
        if verdict and verdict.proved and not site.applied:
            detail = "it matched only in a trial that did not pass as a whole"
            verdict = replace(verdict, proved=False, detail=detail)
        return verdict and replace(verdict, place=place)

    def run(self) -> Run | None:
        if not self.evidence.runs:
            return None
        last = self.evidence.runs[-1]

        def others(found: Iterable[harness.Verdict], **runtimes: str) -> tuple[Verdict, ...]:
            return tuple(
                self._verdict(v, last, v.outcome is harness.Outcome.MATCH, **runtimes)
                for v in found
            )

        reached = (v for v in last.upgrade if v.outcome is not harness.Outcome.NOT_REACHED)
        # Why a rewrite was held back is in the notes of the trial that had it.
        crashes = (
            f"In a trial with other rewrites: {note}"
            for run in self.evidence.runs[:-1]
            if any(v.outcome is harness.Outcome.NEW_FAILS for v in run.verdicts)
            for note in run.notes
            if note not in last.notes
        )
        command = self.evidence.command
        return Run(
            tuple(
                _HIDDEN if re.fullmatch(f"(?i)-{_SECRET}", option) else self._scrub(word)
                for option, word in pairwise(("", *command))
            ),
            last.ok,
            not self.evidence.found_nothing_wrong,
            others(last.weight_gradients),
            others(reached, runtime=""),  # a note names the two runtimes
            tuple(dict.fromkeys(map(self._scrub, (*last.notes, *crashes)))),
        )

    def _verdict(
        self,
        found: harness.Verdict,
        run: harness.Verification,
        proved: bool,
        runtime: str | None = None,
    ) -> Verdict:
        path = self.evidence.folder / found.site.path
        name = path.relative_to(self.root).as_posix() if self.root in path.parents else path.name
        doubt = "a gradient that may depend on this call did not match"
        remarks = [found.detail, doubt if found.site in run.doubted else ""]
        return Verdict(
            Place(
                name, max(found.site.line, 1), max(found.site.column, 1), found.site.cell or None
            ),
            found.outcome.value,
            proved,
            _finite(found.error),
            _finite(found.tolerance),
            found.evaluations,
            found.device,
            run.old_runtime if runtime is None else runtime,
            run.new_runtime if runtime is None else runtime,
            self._scrub("; ".join(filter(None, remarks))),
            self._scrub(found.cause),
        )

    def _scrub(self, text: str) -> str:
        text = _SECRET_VALUES.sub(lambda match: (match[1] or match[2]) + _HIDDEN, text)
        if self.root.parent != self.root:
            text = text.replace(f"{self.root}{os.sep}", "")
        return _FOLDERS.sub(".../", text.replace(f"{Path.home()}{os.sep}", "/home/"))


def _finite(number: float | None) -> float | None:
    """JSON has no infinity and no NaN."""
    return float(number) if number is not None and math.isfinite(number) else None
