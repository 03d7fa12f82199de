"""Starts the user's command in a scratch copy with the probe loaded, and always ends it."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import psutil

from equivalence import probe
from equivalence.options import HarnessError
from equivalence.probe.messages import without_preambles
from equivalence.probe.settings import (
    COMPLETE,
    LOADED,
    REFUSED,
    RUNTIME,
    SETTINGS_VARIABLE,
    STOPPED,
    Settings,
)
from equivalence.probe.sitecustomize import PACKAGE

_INTERPRETER = re.compile(r"(python|pypy)[\d.]*(\.exe)?")
_LOG_TAIL_BYTES = 100_000


@dataclass(frozen=True)
class Ending:
    """How a run ended."""

    recording: Path
    failure: str = ""
    """One line, and empty if the command succeeded or was stopped on purpose."""
    output: str = ""
    stopped: bool = False
    runtime: str = ""
    timed_out: bool = False


def is_interpreter(program: str) -> bool:
    return _INTERPRETER.fullmatch(Path(program).name) is not None


def with_interpreter(command: Sequence[str], python: str | None) -> list[str]:
    program, *arguments = command
    if python is None:
        return list(command)
    if is_interpreter(program):
        return [python, *arguments]
    if program.endswith(".py"):
        return [python, *command]
    if Path(program).name == "pytest":
        return [python, "-m", "pytest", *arguments]
    raise HarnessError(
        f"cannot choose an interpreter for {program!r}. Start CMD with python, pytest or a script."
    )


def redirect(argument: str, roots: Sequence[Path], target: Path) -> str:
    """Point absolute paths inside the roots at the target, wherever they stand in the text."""
    roots = sorted(roots, reverse=True)  # the innermost first
    option, equals, path = ("", "", argument) if argument[:1] == "/" else argument.partition("=")
    if os.path.isabs(path) and os.pathsep not in path and "," not in path:
        real = Path(os.path.realpath(path))  # it may reach the tree through a link
        for root in roots:
            if real.is_relative_to(root):
                return f"{option}{equals}{target / real.relative_to(root)}"
    names = "|".join(re.escape(str(root)) for root in roots)
    return re.sub(rf"(?<![\w.-])(?:{names})(?![\w.-])", lambda _: str(target), argument)


class Run:
    """One process tree."""

    def __init__(self, command: Sequence[str], settings: Settings) -> None:
        self._settings = settings
        self._recording = Path(settings.recording)
        self._home = self._recording.parent
        self._roots = list(map(Path, settings.trees))
        self._log = self._home / "output.log"
        self._settings_file = self._home / "settings.json"
        self._recording.mkdir()
        settings.save(self._settings_file)
        arguments = [self._program(command[0]), *map(self._into_copy, command[1:])]
        try:
            with self._log.open("wb") as log:
                self._process = subprocess.Popen(
                    arguments,
                    cwd=settings.root,
                    env=self._environment(),
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
        except OSError as error:
            raise HarnessError(f"cannot run {command[0]}: {error.strerror}") from error

    def _program(self, program: str) -> str:
        """A path such as .venv/bin/python is the user's, from the user's working directory."""
        if os.sep not in program or not os.path.exists(program):
            return program
        program = os.path.abspath(program)
        return program if is_interpreter(program) else self._into_copy(program)

    def _into_copy(self, argument: str) -> str:
        return redirect(argument, self._roots, Path(self._settings.root))

    def _environment(self) -> dict[str, str]:
        root, boot, temporary = Path(self._settings.root), self._home / "boot", self._home / "tmp"
        source = Path(probe.__file__).parent
        boot.mkdir()
        # A copy of the package would be compiled anew in every run.
        (boot / f"{PACKAGE}.py").write_text(f"__path__ = [{str(source)!a}]", encoding="ascii")
        shutil.copy(source / "sitecustomize.py", boot)
        temporary.mkdir()
        inherited = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        # src/ comes before an editable install, which would lead back to the user's tree.
        layout = [root / "src"] if _is_source_layout(root / "src") else []
        paths = [boot, root, *(self._into_copy(os.path.abspath(p)) for p in inherited), *layout]
        environment = {
            "PYTHONHASHSEED": str(self._settings.seed),
            **{name: self._into_copy(value) for name, value in os.environ.items()},
            SETTINGS_VARIABLE: str(self._settings_file),
            "PYTHONPATH": os.pathsep.join(map(str, paths)),
            "PWD": str(root),
            "TMPDIR": str(temporary),
            "TF_FORCE_GPU_ALLOW_GROWTH": "true",
            "NVIDIA_TF32_OVERRIDE": "0",
        }
        if "tensorflow" in sys.modules:
            # TensorFlow 2 has set this on import, and it would change a TensorFlow 1.15 run.
            environment.pop("TF2_BEHAVIOR", None)
        if self._settings.deterministic:
            environment["TF_CUDNN_DETERMINISTIC"] = "1"
        if self._settings.device == "cpu":
            environment["CUDA_VISIBLE_DEVICES"] = "-1"
        return environment

    def wait(self, timeout: float) -> Ending:
        deadline = time.monotonic() + timeout
        while self._process.poll() is None and time.monotonic() < deadline:
            if self._marker(STOPPED) or self._marker(REFUSED):
                break
            time.sleep(0.02)
        status = self._process.poll()
        self.close()
        self._settings.mark(COMPLETE)
        if refusal := self._marker(REFUSED):
            raise HarnessError(refusal)
        stopped, output = bool(self._marker(STOPPED)), self._output()
        failure = "" if stopped else _describe_failure(status, timeout, output)
        if not failure and self._marker(LOADED) is None:
            raise HarnessError(
                "CMD did not start a Python that could be observed. It must be Python 3.7 or "
                "later, run without -I, -E or -S, with PYTHONPATH passed on."
            )
        runtime, timed_out = self._marker(RUNTIME) or "", status is None and not stopped
        return Ending(self._recording, failure, output, stopped, runtime, timed_out)

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.kill()
        if hasattr(os, "killpg"):
            with contextlib.suppress(ProcessLookupError, PermissionError):
                os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        # A descendant that left the group still carries the name of this run's settings.
        for process in psutil.process_iter():
            with contextlib.suppress(psutil.Error):
                if process.environ().get(SETTINGS_VARIABLE) == str(self._settings_file):
                    process.kill()

    def _marker(self, name: str) -> str | None:
        path = self._recording / name
        return path.read_text(encoding="utf-8") if path.exists() else None

    def _output(self) -> str:
        with self._log.open("rb") as log:
            log.seek(max(0, self._log.stat().st_size - _LOG_TAIL_BYTES))
            text = log.read().decode(errors="replace")
        return without_preambles(text).replace(self._settings.root + os.sep, "")


def _is_source_layout(directory: Path) -> bool:
    return directory.is_dir() and not (directory / "__init__.py").exists()


def _describe_failure(status: int | None, timeout: float, output: str) -> str:
    if status is None:
        return f"still running after {timeout:g} s (see --timeout)"
    if status == 0:
        return ""
    errors = re.findall(r"^(?:E +| *)([\w.]*(?:Error|Exception)\b.*)", output, re.MULTILINE)
    last = (errors or output.strip().splitlines() or [""])[-1].strip()[:300]
    ending = f"exit status {status}" if status > 0 else f"killed by signal {-status}"
    return f"{ending}: {last}" if last else ending
