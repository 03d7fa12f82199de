"""A temporary directory in which runs of the command are recorded and replayed."""

import contextlib
import itertools
import os
import secrets
import signal
import sys
import tempfile
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from equivalence.launch import Ending, Run, redirect, with_interpreter
from equivalence.options import RunOptions
from equivalence.probe.settings import Settings
from equivalence.progress import progress
from equivalence.reach import out_of_reach
from equivalence.scratch import Tree, modification_times, resolve_links
from equivalence.verdicts import SiteRef


@dataclass(frozen=True)
class Side:
    """A version of the code and the interpreter that runs it."""

    name: str
    tree: Tree
    python: str | None = None


class Workbench:
    def __init__(
        self,
        directory: Path,
        command: Sequence[str],
        options: RunOptions,
        roots: list[Path],
        sites: Sequence[SiteRef],
    ) -> None:
        self.options = options
        self.seed = secrets.randbelow(2**30) + 1
        self.deterministic = True
        self.follows_all_updates = False
        self.notes: list[str] = []
        # It changes what a seeded program draws, so it is only for runs that meet another Keras.
        self.keras_seeds_apart = options.old_python != options.new_python or bool(
            options.emit_tests
        )
        self._directory = directory
        self._command = command
        self._roots = roots
        self.links = resolve_links(options.links, roots)
        self._numbers = itertools.count()
        self._times_before = self._modification_times()
        idle = out_of_reach(command, roots[0], self._times_before)
        self._awaited = [
            (site.path, site.line)
            for site in sites
            if site.migrated and not site.cell and roots[0] / site.path not in idle
        ]

    def record_and_replay(self, first: Side, second: Side) -> tuple[Ending, Ending | None]:
        """The second ending is None if the first side failed."""
        recording = self._prepare(first, None)
        replay = self._prepare(second, Path(recording.recording))
        with self._start(first, recording) as original, self._start(second, replay) as other:
            recorded = self._wait(first, original)
            replayed = None if recorded.failure else self._wait(second, other)
        if replayed is not None:
            return recorded, self._alone_if_failed(second, replayed, recorded.recording)
        recorded = self._alone_if_failed(first, recorded, None)
        return recorded, None if recorded.failure else self.run(second, recorded.recording)

    def _alone_if_failed(self, side: Side, ending: Ending, reference: Path | None) -> Ending:
        """Two runs at once may clash over a port, a file outside the tree or a GPU's memory."""
        if not ending.failure or ending.timed_out:
            return ending
        alone = self.run(side, reference)
        if not alone.failure:
            self.notes.append(
                f"The command failed on {side.name} while both ran at once ({ending.failure}), "
                "and passed alone."
            )
        return alone

    def run(self, side: Side, reference: Path | None) -> Ending:
        """Replays the reference, if there is one."""
        with self._start(side, self._prepare(side, reference)) as run:
            return self._wait(side, run)

    def portable(self, argument: str) -> str:
        """An argument of the command, with a path in the user's tree made relative to its root."""
        return redirect(argument, self._roots, Path())

    def changed_files(self) -> list[Path]:
        """Those in the user's trees that were written or removed while the bench was open."""
        differing = self._times_before.items() ^ self._modification_times().items()
        return sorted({path for path, _ in differing if self._directory not in path.parents})

    def _modification_times(self) -> dict[Path, int]:
        each = (modification_times(root, self.links) for root in set(self._roots))
        return {path: time for times in each for path, time in times.items()}

    def _prepare(self, side: Side, reference: Path | None) -> Settings:
        home = self._directory / str(next(self._numbers))
        root = home / "tree" / (side.tree.root.name or "root")
        with progress(f"Copying {side.name}"):
            side.tree.copy_to(root, self.links)
        return Settings(
            root=str(root),
            trees=list(map(str, self._roots)),
            recording=str(home / "recording"),
            reference=None if reference is None else str(reference),
            steps=self.options.steps,
            device=self.options.device,
            seed=self.seed,
            deterministic=self.deterministic,
            awaited=self._awaited,
            harness=os.getpid(),
            keras_seeds_apart=self.keras_seeds_apart,
            follows_all_updates=self.follows_all_updates,
        )

    def _start(self, side: Side, settings: Settings) -> contextlib.closing[Run]:
        command = with_interpreter(self._command, side.python)
        return contextlib.closing(Run(command, settings))

    def _wait(self, side: Side, run: Run) -> Ending:
        with progress(f"Running {side.name}"):
            return run.wait(self.options.timeout)


@contextlib.contextmanager
def open_workbench(
    command: Sequence[str], options: RunOptions, roots: list[Path], sites: Sequence[SiteRef] = ()
) -> Iterator[Workbench]:
    temporary = tempfile.TemporaryDirectory(prefix="retape-", ignore_cleanup_errors=True)
    with _exit_cleanly_when_terminated(), temporary as directory:
        yield Workbench(Path(directory).resolve(), command, options, roots, sites)


@contextlib.contextmanager
def _exit_cleanly_when_terminated() -> Iterator[None]:
    """The runs have their own sessions, so no signal that ends this process would reach them."""
    with contextlib.ExitStack() as restore:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, getattr(signal, "SIGHUP", signal.SIGTERM)):
                if signal.getsignal(number) is signal.SIG_DFL:
                    signal.signal(number, lambda received, _: sys.exit(128 + received))
                    restore.callback(signal.signal, number, signal.SIG_DFL)
        yield
