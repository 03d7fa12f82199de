"""Which files are made to be imported by others, judged by the packaging and the layout."""

import os
import re
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

from migrate.analysis.tf_names import DATA_PACKAGES, TENSORFLOW_PACKAGES
from migrate.source.discover import PACKAGING_FILES

if TYPE_CHECKING:
    from migrate.analysis.project import Project, Source

_COMMAND_LINE = re.compile(rb"ArgumentParser\(|app\.run\(")
# These also list "packages", and not the ones that are shipped.
_CHECKER_SETTINGS = re.compile(rb"^\[(?:tool\.)?mypy\].*?(?=^\[|\Z)", re.MULTILINE | re.DOTALL)
_IMPORTED = re.compile(rb"^(?:from|import) +(\w+)", re.MULTILINE)


class Shipment:
    def __init__(self, project: Project) -> None:
        self.project = project

    def holds(self, source: Source) -> bool:
        if source.path.suffix != ".py" or not self._is_distributed:
            return False
        if self.project.packages_of(source):
            return True
        root = self.project.tree.root
        if source.path.parent in (root, root / "src"):
            return bool(
                re.search(rb"py[_-]modules", self._packaging) or any(root.glob("*.dist-info"))
            )
        # A folder without __init__.py is shipped if the packaging names it, or finds such folders.
        folder = next(part for part in source.path.relative_to(root).parts if part != "src")
        named = rb"find_namespace|packages\b[^\]\n]*\b" + re.escape(os.fsencode(folder))
        return re.search(named, self._packaging) is not None

    @cached_property
    def _packaging(self) -> bytes:
        paths = (self.project.tree.root / name for name in PACKAGING_FILES)
        text = b"\n".join(path.read_bytes() for path in paths if path.is_file())
        return _CHECKER_SETTINGS.sub(b"", text)

    @cached_property
    def _is_distributed(self) -> bool:
        """Whether the project is made to be imported by others, not only to be run."""
        root = self.project.tree.root
        if any(root.glob("*.*-info")) or any((root / name).exists() for name in PACKAGING_FILES):
            return True
        loose = self._files_in(root)
        if self.project.is_package(root):
            is_installed = root.parent.name in ("site-packages", "dist-packages")
            is_run = not is_installed and any(_COMMAND_LINE.search(s.raw) for s in loose)
            return not (is_run or self._holds_scripts(root))
        # A package that nobody can install, and that has a command line, is run with -m.
        packaged = [s for s in self.project.sources.values() if self.project.packages_of(s)]
        tops = {self.project.packages_of(source)[-1] for source in packaged}
        return not (
            loose
            or any(_COMMAND_LINE.search(source.raw) for source in packaged)
            or all(map(self._holds_scripts, tops))
        )

    def _files_in(self, folder: Path) -> list[Source]:
        return [source for path, source in self.project.sources.items() if path.parent == folder]

    def _holds_scripts(self, package: Path) -> bool:
        """Files that import their neighbours by bare names only work as scripts."""
        files = self._files_in(package)
        inner = [folder for folder in self.project.folders if folder.parent == package]
        names = {os.fsencode(path.stem) for path in (*inner, *(source.path for source in files))}
        names -= {os.fsencode(package.name)}
        names -= {name.encode() for name in DATA_PACKAGES | TENSORFLOW_PACKAGES}
        return any(names.intersection(_IMPORTED.findall(source.raw)) for source in files)
