"""Copies a tree to where a command can write to it without touching the user's files."""

import contextlib
import os
import shutil
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath

from equivalence.options import HarnessError

_LEFT_OUT = frozenset([".git", ".hg", ".svn", "__pycache__", ".mypy_cache", ".pytest_cache"])
_MARKS_OF_AN_ENVIRONMENT = ("pyvenv.cfg", "conda-meta")


@dataclass(frozen=True)
class Tree:
    """A directory, with some of its files replaced."""

    root: Path
    replaced: Mapping[str, bytes] = field(default_factory=dict)
    exported: str = ""
    """A notebook that is replaced by a script."""

    def is_python(self, name: Path) -> bool:
        return name.suffix == ".py" or name.as_posix() == self.exported

    def read(self, name: Path) -> bytes:
        return self.replaced.get(name.as_posix()) or (self.root / name).read_bytes()

    def copy_to(self, target: Path, links: Mapping[Path, Path]) -> None:
        """`links` maps relative paths to what they share."""
        try:
            self._copy_directory(self.root, target, links, target)
            for relative, shared in links.items():
                link = target / relative
                if not link.exists():  # only the other tree has it
                    link.parent.mkdir(parents=True, exist_ok=True)
                    link.symlink_to(shared)
            for name, content in self.replaced.items():
                _replace(target, name, content)
        except OSError as error:
            raise HarnessError(
                f"cannot make a scratch copy of {self.root}: {error}. "
                "Share large or unreadable data with --link PATH."
            ) from error

    def _copy_directory(
        self, source: Path, target: Path, links: Mapping[Path, Path], top: Path
    ) -> None:
        target.mkdir(parents=True)
        for entry in source.iterdir():
            copy = target / entry.name
            if entry.name in _LEFT_OUT or entry in top.parents:
                continue
            if _is_shared(entry, self.root, links):
                copy.symlink_to(entry)
            elif entry.is_symlink():
                self._copy_link(entry, copy, top)
            elif entry.is_dir():
                self._copy_directory(entry, copy, links, top)
            elif entry.is_file():  # not a socket or a pipe
                shutil.copy2(entry, copy)

    def _copy_link(self, link: Path, copy: Path, top: Path) -> None:
        """A link within the tree must lead into the copy, or writes would escape through it."""
        destination = Path(os.path.realpath(link))
        if destination.is_relative_to(self.root):
            destination = top / destination.relative_to(self.root)
        copy.symlink_to(destination)


def modification_times(root: Path, links: Mapping[Path, Path]) -> dict[Path, int]:
    """For every file that a scratch copy stands in for."""
    times = {}
    pending = [root]
    while pending:
        with contextlib.suppress(OSError):  # copying reports what cannot be read
            for entry in pending.pop().iterdir():
                if entry.name in _LEFT_OUT or _is_shared(entry, root, links):
                    continue
                if entry.is_dir() and not entry.is_symlink():
                    pending.append(entry)
                else:
                    times[entry] = entry.lstat().st_mtime_ns
    return times


def resolve_links(links: Iterable[Path], roots: list[Path]) -> dict[Path, Path]:
    """Each --link is a path in a tree, given from its root or from the working directory."""
    resolved = {}
    for link in links:
        for path in (*(root / link for root in roots), link):
            path = path.absolute().parent.resolve() / path.name
            root = next((root for root in roots if root in path.parents), None)
            if root is not None and path.exists() and path.name != "..":
                resolved[path.relative_to(root)] = path
                break
        else:
            raise HarnessError(f"--link {link}: there is no such path inside {roots[0]}")
    return resolved


def _is_shared(path: Path, root: Path, links: Mapping[Path, Path]) -> bool:
    is_environment = any(os.path.exists(path / mark) for mark in _MARKS_OF_AN_ENVIRONMENT)
    return is_environment or path.relative_to(root) in links


def _replace(target: Path, name: str, content: bytes) -> None:
    path = target / PurePosixPath(name)
    if not path.parent.resolve().is_relative_to(target):
        raise HarnessError(
            f"{name} is rewritten, but lies outside the scratch copy. Use --link only for data."
        )
    if path.is_symlink():
        path.unlink()
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.exists():
        path.chmod(path.stat().st_mode | 0o200)
    path.write_bytes(content)
