"""Write a set of files so that all of them change or none does."""

import os
import shutil
import signal
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from migrate.errors import RetapeError


@dataclass(frozen=True)
class FileChange:
    path: Path
    before: bytes
    after: bytes


def write_in_place(changes: Sequence[FileChange]) -> None:
    """Stage both versions of every file first: after that, landing and undoing need no space."""
    staged: list[Path] = []
    landed: list[tuple[Path, Path]] = []
    with _interruptions_deferred():
        try:
            swaps = []
            for change in changes:
                if change.path.read_bytes() != change.before:
                    raise RetapeError(f"{change.path} changed during the run; nothing was written")
                new = _stage(change.path, change.after, staged)
                swaps.append((change.path, new, _stage(change.path, change.before, staged)))
            for path, new, backup in swaps:
                os.replace(new, path)
                landed.append((backup, path))
        except BaseException as error:
            for backup, path in landed:
                os.replace(backup, path)
            if isinstance(error, OSError):
                raise RetapeError(f"cannot write: {error}; no file was changed") from None
            raise
        finally:
            for path in staged:
                path.unlink(missing_ok=True)


def write_copy(root: Path, destination: Path, changes: Sequence[FileChange]) -> None:
    """Copy the tree with the changes applied. The copy appears whole or not at all."""
    destination = destination.resolve()
    if destination.exists() and (destination.is_file() or any(destination.iterdir())):
        raise RetapeError(f"{destination} already exists and is not an empty folder")
    try:
        destination.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=destination.parent, prefix=".retape-") as scratch:
            copy = Path(scratch, "copy")
            skipped = (".git", "__pycache__", Path(scratch).name)
            shutil.copytree(root, copy, symlinks=True, ignore=shutil.ignore_patterns(*skipped))
            write_in_place(
                [FileChange(copy / c.path.relative_to(root), c.before, c.after) for c in changes]
            )
            os.replace(copy, destination)
    except OSError as error:
        raise RetapeError(f"cannot write {destination}: {error}") from None


def _stage(path: Path, content: bytes, staged: list[Path]) -> Path:
    descriptor, name = tempfile.mkstemp(dir=path.parent, prefix=".retape-")
    staged.append(Path(name))
    with os.fdopen(descriptor, "wb") as file:
        file.write(content)
        file.flush()
        os.fsync(descriptor)
    if hasattr(os, "chown"):
        owner = path.stat()
        with suppress(PermissionError):
            os.chown(name, owner.st_uid, owner.st_gid)
    shutil.copymode(path, name)
    return Path(name)


@contextmanager
def _interruptions_deferred() -> Iterator[None]:
    received: list[int] = []
    handlers = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (signal.SIGINT, signal.SIGTERM)
    }
    try:
        yield
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)
        for pending in received[:1]:
            signal.raise_signal(pending)
