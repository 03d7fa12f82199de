"""Keeps the original's recording as a test, so that the new code is checked after it is gone."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path

from equivalence import DEVICE_VARIABLE, noise
from equivalence.attribution import attribute
from equivalence.findings import compare_recordings
from equivalence.launch import is_interpreter
from equivalence.options import HarnessError, RunOptions
from equivalence.probe.recording import FORMAT_VERSION, READABLE_FORMATS, forget_printed
from equivalence.scratch import Tree
from equivalence.summary import render
from equivalence.verdicts import SiteRef, Verification
from equivalence.workbench import Side, Workbench, open_workbench

_TEST_FILE = "test_recorded_gradients.py"
_DATA = "recorded_gradients"
_MANIFEST = "manifest.json"
_TEST = f'''\
"""Checks this project's gradients against values recorded from its tf.gradients version.

Written by `retape verify --emit-tests`. The command is in {_DATA}/{_MANIFEST}.
It runs on this interpreter, or on the one that RETAPE_PYTHON names.
"""

import os
from pathlib import Path

import pytest

# The recorded command may itself be a pytest run that collects this file.
if "RETAPE_PROBE_SETTINGS" in os.environ:
    pytest.skip("already inside the recorded command", allow_module_level=True)


def test_gradients_match_the_recording():
    from equivalence.reference import assert_matches_recording

    assert_matches_recording(Path(__file__).parent / "{_DATA}")
'''


def check_destination(directory: Path) -> None:
    """Refuse before the runs, and never overwrite what an earlier emit did not write."""
    if directory.exists() and not directory.is_dir():
        raise HarnessError(f"--emit-tests {directory}: not a directory")
    taken = [name for name in (_TEST_FILE, _DATA) if (directory / name).exists()]
    if taken and not (directory / _DATA / _MANIFEST).exists():
        raise HarnessError(f"--emit-tests would overwrite {directory / taken[0]}")


def emit(
    bench: Workbench,
    recording: Path,
    verification: Verification,
    unstable: Sequence[noise.Instability],
    root: Path,
    command: Sequence[str],
) -> str:
    """Write the test, and return a note that says what was done."""
    options, directory = bench.options, bench.options.emit_tests
    assert directory is not None
    if not verification.proved:
        return "No test was written, because no site was proved."
    data = directory.resolve() / _DATA
    program, *arguments = map(bench.portable, command)
    program = "python" if is_interpreter(program) else program
    manifest = {
        "format": FORMAT_VERSION,
        "root": Path(os.path.relpath(root, data)).as_posix(),
        "command": [program, *arguments],
        "links": [link.as_posix() for link in bench.links],
        "steps": options.steps,
        "timeout": options.timeout,
        "seed": bench.seed,
        "deterministic": bench.deterministic,
        "keras_seeds_apart": bench.keras_seeds_apart,
        "sites": [
            {name: value for name, value in asdict(site).items() if name != "cell"}
            for site in sorted(verdict.site for verdict in verification.verdicts)
        ],
        "unstable": list(map(asdict, unstable)),
        "proved": [str(site) for site in sorted(verification.proved)],
    }
    try:
        if data.exists():
            shutil.rmtree(data)
        shutil.copytree(recording, data)
        forget_printed(data)
        (data / _MANIFEST).write_text(json.dumps(manifest, indent=2) + "\n", encoding="utf-8")
        (directory / _TEST_FILE).write_text(_TEST, encoding="utf-8")
    except OSError as error:
        raise HarnessError(f"--emit-tests {directory}: {error}") from error
    return f"Wrote {directory / _TEST_FILE}, which checks the proved sites."


def assert_matches_recording(data: Path) -> None:
    """Replay a recording into the tree as it is now. Every site that was proved must still be."""
    __tracebackhide__ = True
    manifest = json.loads((data / _MANIFEST).read_text(encoding="utf-8"))
    if manifest["format"] not in READABLE_FORMATS:
        raise HarnessError(
            f"{data} is in format {manifest['format']} and this retape reads formats "
            f"{READABLE_FORMATS[0]} to {FORMAT_VERSION}. "
            "Use the retape that wrote it, or record it again."
        )
    root, command = (data / manifest["root"]).resolve(), manifest["command"]
    options = RunOptions(
        device=os.environ.get(DEVICE_VARIABLE, "auto"),
        steps=manifest["steps"],
        timeout=manifest["timeout"],
        links=tuple(map(Path, manifest["links"])),
    )
    is_python = is_interpreter(command[0]) or Path(command[0]).name == "pytest"
    python = os.environ.get("RETAPE_PYTHON") or (sys.executable if is_python else None)
    with open_workbench(command, options, [root]) as bench:
        bench.seed, bench.deterministic = manifest["seed"], manifest["deterministic"]
        bench.keras_seeds_apart = manifest.get("keras_seeds_apart", False)
        ending = bench.run(Side("the project", Tree(root), python), data.resolve())
        findings = compare_recordings(data, ending.recording, ending.failure)
    sites = [SiteRef(**site) for site in manifest["sites"]]
    unstable = [noise.Instability(**entry) for entry in manifest["unstable"]]
    # The test guards the gradients. The rest of the project is free to change.
    verification = attribute(noise.settle(findings, unstable, same_code=True), sites)
    if not set(manifest["proved"]) <= set(map(str, verification.proved)):
        notes = (ending.output,) if ending.failure else ()
        raise AssertionError(render(replace(verification, notes=notes)))
