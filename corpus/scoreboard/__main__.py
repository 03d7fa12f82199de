"""The scoreboard's command line and its table."""

import argparse
import json
import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from statistics import mean
from typing import Any

from corpus.scoreboard import releases, scores
from corpus.scoreboard.releases import CORPUS, CorpusError, Release
from corpus.scoreboard.scores import NOT_READ, Score
from migrate.report.console import printable

_CASES = "cases/"
_CASES_OF_CHECK = "clean", "mistakes"
_COLUMNS = "sites", "rewritten", "needs proof", "manual", NOT_READ, "verified", "seconds"


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="python -m corpus.scoreboard",
        description="Run retape over the cases and the pinned releases, or over some checkouts.",
        epilog="exit status: 0 as in the baseline; 1 something changed; 2 error",
    )
    add = parser.add_argument
    add("folder", nargs="?", type=Path, metavar="FOLDER", help="each folder in it is a project")
    add("--only", action="append", metavar="NAME", help="a row, or the start of some; repeatable")
    add("--verify", metavar="PYTHON", help="also run what has a command, on this interpreter")
    add("--baseline", type=Path, metavar="FILE", help="default without FOLDER: baseline.json")
    add("--update", action="store_true", help="write this run's outcomes to the baseline")
    return parser


def _projects(folder: Path | None, python: str | None) -> dict[str, Callable[[], Score]]:
    if folder:
        checkouts = sorted(p for p in folder.iterdir() if p.is_dir() and p.name[0] != ".")
        return {path.name: partial(scores.of_project, path) for path in checkouts}
    groups = sorted(path for path in (CORPUS / "cases").iterdir() if path.is_dir())
    groups = [group for group in groups if group.name not in _CASES_OF_CHECK]
    cases = {_CASES + group.name: partial(_score_group, group, python) for group in groups}
    pinned = releases.pinned().items()
    return {**cases, **{name: partial(_score_release, r, python) for name, r in pinned}}


def _score_group(group: Path, python: str | None) -> Score:
    cases = (path for path in sorted(group.iterdir()) if path.name != "__pycache__")
    return scores.combined((case.stem, scores.of_case(case, python)) for case in cases)


def _score_release(release: Release, python: str | None) -> Score:
    with tempfile.TemporaryDirectory() as scratch:
        folder = releases.unpack(release, Path(scratch, release.name))
        command = [python, *release.arguments] if python and release.arguments else []
        return scores.of_project(folder, command)


def _line(name: str, width: int, cells: Sequence[object], rest: str) -> str:
    numbers = (f"{cell:>{len(title)}}" for cell, title in zip(cells, _COLUMNS, strict=True))
    return "  ".join([printable(name).ljust(width), *numbers, rest]).rstrip()


def _row(name: str, width: int, score: Score) -> str:
    cells = [
        len(score.outcomes) - score.count(NOT_READ),
        *map(score.count, _COLUMNS[1:5]),
        "-" if score.verified is None else score.verified,
        f"{score.seconds:.1f}",
    ]
    codes = ", ".join(f"{code} {number}" for code, number in score.manual_codes.most_common())
    return _line(name, width, cells, codes)


def _changes(name: str, score: Score, known: Any) -> Iterator[str]:
    if known is None:
        yield f"{name}: not in the baseline"
        return
    for place in sorted(score.outcomes.keys() | known["outcomes"].keys()):
        old, new = (side.get(place, "absent") for side in (known["outcomes"], score.outcomes))
        if old != new:
            yield f"{name}: {place}: {old} -> {new}"
    if None not in (score.verified, known["verified"]) and score.verified != known["verified"]:
        yield f"{name}: verified: {known['verified']} -> {score.verified}"


def _compare(found: dict[str, Score], path: Path, update: bool) -> bool:
    """Whether the baseline now agrees. Rows that were not run stay as they are."""
    baseline = json.loads(path.read_bytes()) if path.exists() else {}
    changes = [
        c for name, score in found.items() for c in _changes(name, score, baseline.get(name))
    ]
    print(f"\nAgainst {path.name}:{'' if changes else ' no change'}")
    for change in changes:
        print(f"  {printable(change)}")
    if update:
        for name, score in found.items():
            known = baseline.get(name, {})
            # A count of verified calls holds only for the outcomes that it was taken with.
            is_current = score.verified is None and known.get("outcomes") == score.outcomes
            verified = known["verified"] if is_current else score.verified
            baseline[name] = {"verified": verified, "outcomes": score.outcomes}
        path.write_text(json.dumps(baseline, indent=1, sort_keys=True) + "\n")
        print(f"Updated {path.name}.")
    return update or not changes


def _run(arguments: argparse.Namespace) -> int:
    baseline = arguments.baseline or (None if arguments.folder else CORPUS / "baseline.json")
    if arguments.update and not baseline:
        raise CorpusError("with FOLDER, --update needs --baseline FILE")
    python = arguments.verify and shutil.which(arguments.verify)
    if arguments.verify and (arguments.folder or not python):
        raise CorpusError("--verify takes an interpreter that exists, and no FOLDER")
    projects = _projects(arguments.folder, python and os.path.abspath(python))
    names = [name for name in projects if name.startswith(tuple(arguments.only or [""]))]
    if not names:
        raise CorpusError("there is no project to run")
    width = max(map(len, ["project", *names]))
    print(_line("project", width, _COLUMNS, "manual by code"))
    found, failed = {}, False
    for name in names:
        try:
            found[name] = projects[name]()
        except (CorpusError, OSError) as error:
            print(printable(f"{name:{width}}  failed: {error}"), flush=True)
            failed = True
        else:
            print(_row(name, width, found[name]), flush=True)
    print(_row("total", width, scores.combined(found.items())))
    if real := [s for name, s in found.items() if s.outcomes and not name.startswith(_CASES)]:
        default = mean(score.share(score.count("rewritten")) for score in real)
        unsafe = mean(score.share(score.with_unsafe) for score in real)
        print(
            f"\nMean share migrated over {len(real)} real projects:"
            f" {default:.1%} by default, {unsafe:.1%} with --unsafe."
        )
    agrees = _compare(found, baseline, arguments.update) if baseline else True
    return 2 if failed else 0 if agrees else 1


def main(argv: Sequence[str] | None = None) -> int:
    try:
        return _run(_parser().parse_args(argv))
    except (CorpusError, OSError, json.JSONDecodeError) as error:
        print(f"scoreboard: {error}", file=sys.stderr)
        return 2


if __name__ == "__main__":
    sys.exit(main())
