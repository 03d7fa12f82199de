"""Find the project around the given paths, and the source files in it."""

import os
import re
import tempfile
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from migrate.errors import RetapeError

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

SUFFIXES = (".py", ".ipynb")
PACKAGING_FILES = ("setup.py", "setup.cfg", "pyproject.toml", "PKG-INFO")
_SKIPPED_FOLDERS = {".git", ".hg", "__pycache__", ".ipynb_checkpoints", "site-packages"}
_ENVIRONMENT_MARKERS = {"pyvenv.cfg", "conda-meta"}


@dataclass(frozen=True)
class Tree:
    root: Path
    files: tuple[Path, ...]
    """Every source file of the project: callers are looked for in all of them."""
    selected: frozenset[Path]
    """The files under the given paths: only these may change."""
    named: frozenset[Path]
    """The files that were given one by one."""


def discover(paths: Sequence[Path]) -> Tree:
    given = [path.resolve() for path in paths]
    for path, resolved in zip(paths, given, strict=True):
        if not resolved.exists():
            raise RetapeError(f"{path} does not exist")
        if not resolved.is_dir() and not (
            resolved.is_file() and resolved.suffix.lower() in SUFFIXES
        ):
            raise RetapeError(f"{path} is not a .py file, a notebook or a folder")
    named = {path for path in given if path.is_file()}
    # Paths from several projects bring in those projects, not everything that lies between them.
    homes = {_project_root(path if path.is_dir() else path.parent) for path in given}
    root = Path(os.path.commonpath(homes))
    files: set[Path] = set()
    for home in homes:
        if _is_shared(home) and home not in given:
            files |= {p for p in home.iterdir() if p.suffix.lower() in SUFFIXES and p.is_file()}
        else:
            files |= set(_walk(home, _ignore_file(home, ".git/info/exclude")))
    selected = set(named)
    for folder in set(given) - named:
        # A folder that is ignored as a whole is still read when the user names it.
        selected |= {path for path in files if folder in path.parents} or set(_walk(folder, []))
    return Tree(root, tuple(sorted(files | selected)), frozenset(selected), frozenset(named))


def _project_root(folder: Path) -> Path:
    for candidate in (folder, *folder.parents):
        if candidate == Path.home() or candidate.name == "site-packages":
            break
        if any((candidate / name).exists() for name in (".git", ".hg", *PACKAGING_FILES)):
            return candidate
    while _is_imported_from_above(folder):
        folder = folder.parent
    return folder


def _is_imported_from_above(folder: Path) -> bool:
    if folder.parent == folder or folder.parent.name == "site-packages":
        return False
    if (folder / "__init__.py").exists() and (folder.parent / "__init__.py").exists():
        return True
    imported = re.compile(
        rb"(from|import|sys\.path).*\b" + re.escape(os.fsencode(folder.name)) + rb"\b"
    )
    neighbours = () if _is_shared(folder.parent) else folder.parent.glob("*.py")
    return any(
        os.access(path, os.R_OK) and path.is_file() and imported.search(path.read_bytes())
        for path in neighbours
    )


def _is_shared(folder: Path) -> bool:
    """A folder such as the home folder holds unrelated projects, not callers."""
    return folder in (Path.home(), Path(folder.anchor), Path(tempfile.gettempdir()).resolve())


def _ignore_file(folder: Path, name: str) -> list[tuple[Path, GitIgnoreSpec]]:
    if not (folder / name).is_file():
        return []
    from pathspec import GitIgnoreSpec

    patterns: list[Any] = []
    for line in os.fsdecode((folder / name).read_bytes()).removeprefix("\ufeff").splitlines():
        try:
            patterns += GitIgnoreSpec.from_lines([line]).patterns
        except ValueError:
            continue  # git too passes over a pattern that it cannot read
    return [(folder, GitIgnoreSpec(patterns))]


def _walk(folder: Path, ignores: list[tuple[Path, GitIgnoreSpec]]) -> Iterator[Path]:
    try:
        entries = list(os.scandir(folder))
    except OSError as error:
        raise RetapeError(f"cannot list {folder}: {error.strerror}") from None
    if any(entry.name in _ENVIRONMENT_MARKERS for entry in entries):
        return
    ignores = ignores + _ignore_file(folder, ".gitignore")
    for entry in entries:
        # Links are not followed: what they point to is either listed anyway or not the user's.
        is_folder = entry.is_dir(follow_symlinks=False) and entry.name not in _SKIPPED_FOLDERS
        if not is_folder and not (
            entry.name.lower().endswith(SUFFIXES) and entry.is_file(follow_symlinks=False)
        ):
            continue
        path = Path(entry.path)
        verdicts = (
            spec.check_file(path.relative_to(base).as_posix() + "/" * is_folder).include
            for base, spec in reversed(ignores)
        )
        if next((ignored for ignored in verdicts if ignored is not None), False):
            continue
        if is_folder:
            yield from _walk(path, ignores)
        else:
            yield path
