"""Score a project by running retape on it as a user does, and reading the JSON report."""

import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from corpus.scoreboard.releases import CORPUS, CorpusError

NOT_READ = "not read"

# A case with a run() only builds a graph, on TF 2's defaults. The harness evaluates its gradients.
_BUILD_A_GRAPH = (
    "import main, tensorflow.compat.v1 as tf\n"
    "tf.enable_v2_behavior()\n"
    "with tf.Graph().as_default(), tf.Session() as session:\n"
    "    main.run()\n"
    "    session.run(tf.global_variables_initializer())"
)


@dataclass
class Score:
    outcomes: dict[str, str] = field(default_factory=dict)
    """From the place of each call, and each file that is not read, to its outcome and codes."""
    with_unsafe: int = 0
    """In a large library, only a run with --unsafe tells which calls it rewrites."""
    verified: int | None = None
    seconds: float = 0.0

    def count(self, outcome: str) -> int:
        return sum(found.startswith(outcome) for found in self.outcomes.values())

    def share(self, calls: int) -> float:
        """A file that is not read counts as one call that stays."""
        return calls / len(self.outcomes)

    @property
    def manual_codes(self) -> Counter[str]:
        manual = (found for found in self.outcomes.values() if found.startswith("manual"))
        return Counter(found.split()[1] for found in manual)


def combined(scores: Iterable[tuple[str, Score]]) -> Score:
    total = Score()
    for name, score in scores:
        total.outcomes |= {f"{name}/{place}": found for place, found in score.outcomes.items()}
        total.seconds += score.seconds
        if score.verified is not None:
            total.verified = (total.verified or 0) + score.verified
    return total


def of_project(folder: Path, command: Sequence[str] = ()) -> Score:
    """Nothing in the folder changes. Its code runs only if there is a command."""
    start = time.perf_counter()
    report = _report(folder)
    score = Score(seconds=time.perf_counter() - start)
    for site in report["sites"]:
        codes = [reason["code"] for reason in site["reasons"]]
        score.outcomes[_spelled(site["place"])] = " ".join([site["outcome"], *codes])
    for problem in report["unreadable"]:
        score.outcomes[problem["place"]["path"]] = f"{NOT_READ} {problem['code']}"
    widest = _report(folder, "--unsafe") if score.count("needs proof") else report
    score.with_unsafe = sum(site["applied"] for site in widest["sites"])
    if command:
        score.verified = sum(site["applied"] for site in _report(folder, "--", *command)["sites"])
    return score


def of_case(case: Path, python: str | None) -> Score:
    """In a copy, where the case is a project of its own."""
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        if case.is_dir():
            shutil.copytree(case, folder, dirs_exist_ok=True)
        else:
            shutil.copyfile(case, folder / "main.py")
        if not python:
            return of_project(folder)
        has_run = b"\ndef run()" in (folder / "main.py").read_bytes()
        return of_project(folder, [python, *(["-c", _BUILD_A_GRAPH] if has_run else ["main.py"])])


def _report(folder: Path, *rest: str) -> Any:
    with tempfile.TemporaryDirectory() as scratch:
        report = Path(scratch, "report.json")
        words = ["migrate", "--report", str(report), str(folder.resolve()), *rest]
        done = subprocess.run(
            [sys.executable, "-m", "migrate", *words],
            cwd=CORPUS.parent,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            errors="replace",
        )
        if done.returncode > 1 or not report.exists():
            last_words = done.stderr.strip().rpartition("\n")[2]
            raise CorpusError(f"retape exited with {done.returncode}: {last_words}")
        return json.loads(report.read_bytes())


def _spelled(place: dict[str, Any]) -> str:
    cell = f":cell {place['cell']}" if place["cell"] else ""
    return f"{place['path']}{cell}:{place['line']}:{place['column']}"
