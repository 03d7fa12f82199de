"""The project's modules: read on demand, found by import name or by a word they contain."""

import ast
import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache, cached_property
from pathlib import Path

from migrate.analysis.shipping import Shipment
from migrate.analysis.syntax import Index
from migrate.source.discover import Tree
from migrate.source.document import Document, Unreadable, read_script
from migrate.source.notebook import read_notebook

_GRAPH_API = re.compile(
    rb"Session\(|(?:get|default|test|cached|managed)_session\(|feed_dict|disable_v2_behavior"
    rb"|\.placeholder(?:_with_default)?\(|\.contrib\b|\.estimator\b|(?:\bK|backend)\.function\("
    rb"|get_variable\(|trainable_variables\(\)|variable_scope\(|variables_initializer\("
)
_TO_END_OF_STATEMENT = rb"[ _](?:[^\r\n\\]+|\\\r?\n)*"
# A dotted string may name code, unless it is a file name.
_DOTTED = rb"\w+[.:](?!(?:py|txt|json|ya?ml|csv|log|ckpt|pb|h5|np[yz]|pkl|png)\b)[\w.:]+"
# Each starts with a literal, which is found many times faster than one of several.
_NAME_MODULES = (
    rb"from(?: [\w. ]+import *\([^)]*\)|" + _TO_END_OF_STATEMENT + rb")",
    *(word + _TO_END_OF_STATEMENT for word in (b"import", b"%run")),
    *(quote + _DOTTED for quote in (b"'", b'"')),
)
_TAKES_GRADIENTS = re.compile(rb"\.(gradients|hessians)\(")
_FEW_FILES = 20


@cache
def _whole_word(word: bytes) -> re.Pattern[bytes]:
    # Starting with the literal, not with \b, lets the search skip ahead.
    return re.compile(re.escape(word) + rb"\b(?<!\w" + re.escape(word) + rb")")


class Source:
    """One file of the project."""

    def __init__(self, path: Path, raw: bytes | None = None) -> None:
        self.path = path
        self.problem: Unreadable | None = None
        try:
            self.raw = path.read_bytes() if raw is None else raw
        except OSError as error:
            self.raw = b""
            self.problem = Unreadable("RT406", f"it cannot be opened ({error.strerror})")

    @cached_property
    def parsed(self) -> Document | None:
        read = read_notebook if self.path.suffix.lower() == ".ipynb" else read_script
        try:
            return None if self.problem else read(self.path, self.raw)
        except Unreadable as problem:
            self.problem = problem
            return None

    @property
    def document(self) -> Document:
        assert self.parsed is not None
        return self.parsed

    def problem_of_note(self, is_named: bool) -> Unreadable | None:
        """Why the file cannot be read, if it was needed or cannot even be searched."""
        is_searchable = b"\0" not in self.raw[:64]
        if is_named or not is_searchable or _TAKES_GRADIENTS.search(self.raw):
            return self.parsed.python_2 if self.parsed else self.problem
        return self.problem

    @cached_property
    def index(self) -> Index:
        return Index(self.document.tree)

    @cached_property
    def uses_graph_api(self) -> bool:
        return _GRAPH_API.search(self.raw) is not None

    @cached_property
    def search_path_edits(self) -> bytes:
        return b"\n".join(re.findall(rb"sys\.path.*", self.raw))

    @cached_property
    def import_text(self) -> bytes:
        """Its import statements and dotted strings, found without parsing."""
        return b"\n".join(text for form in _NAME_MODULES for text in re.findall(form, self.raw))

    def contains(self, word: str) -> bool:
        encoded = os.fsencode(word)
        if encoded not in self.raw:
            return False
        if self.path.suffix == ".ipynb":  # an escape such as \t may stand right before the word
            return True
        return _whole_word(encoded).search(self.raw) is not None


class Project:
    def __init__(self, tree: Tree, sources: Mapping[Path, Source] | None = None) -> None:
        self.tree = tree
        self.sources = sources or {path: Source(path) for path in tree.files}
        homes = {path.parent for path in self.sources}
        self.folders = homes | {folder for home in homes for folder in home.parents}
        self._packages = {path.parent for path in self.sources if path.name == "__init__.py"}
        self._homes: dict[Source, list[Path]] = {}
        self._shipment = Shipment(self)
        self._libraries: dict[Source, bool] = {}
        self._children: dict[tuple[Path, str], Path | None] = {}
        self._by_name: dict[str, list[Path]] = defaultdict(list)
        for path in self.sources:
            if path.suffix == ".py":
                module = path.parent if path.stem == "__init__" else path
                self._by_name[module.stem].append(module)
        self._importers: dict[Source, dict[Source, None]] = {}
        self._direct_users: dict[Path, list[Source]] = {}
        self._containing: dict[str, list[Source]] = {}
        self.find = cache(self._find)
        self.shadows = cache(self._shadows)

    def with_contents(self, contents: Mapping[Path, bytes]) -> Project:
        changed = {path: Source(path, raw) for path, raw in contents.items()}
        return Project(self.tree, {**self.sources, **changed})

    def containing(self, word: str) -> list[Source]:
        if word not in self._containing:
            encoded, sources = os.fsencode(word), self.sources.values()
            self._containing[word] = [s for s in sources if encoded in s.raw and s.contains(word)]
        return self._containing[word]

    @cached_property
    def _importing(self) -> dict[bytes, dict[Source, None]]:
        """For each word in an import statement or a dotted string, the files that have it."""
        found: dict[bytes, dict[Source, None]] = defaultdict(dict)
        for source in self.sources.values():
            for word in {*re.findall(rb"[\w\x80-\xff]+", source.import_text)}:
                found[word][source] = None
        return found

    def importers(self, source: Source) -> dict[Source, None]:
        """The file, and the files that may import it, directly or through others."""
        if source not in self._importers:
            found, pending = {source: None}, [source]
            homes: set[Path] = set()
            for current in pending:
                for home in (current.path, *self.packages_of(current)):
                    if home not in homes:
                        homes.add(home)
                        new = [user for user in self.users(home) if user not in found]
                        found |= dict.fromkeys(new)
                        pending += new
            self._importers[source] = dict.fromkeys(
                sorted(found, key=lambda other: other.path.parts)
            )
        return self._importers[source]

    def users(self, home: Path) -> list[Source]:
        """The files that may name this module or package, and not another that is nearer."""
        if home not in self._direct_users:
            naming = list(self._importing.get(os.fsencode(home.stem), ()))
            self._direct_users[home] = self._members.get(home, []) + self._able(naming, home)
        return self._direct_users[home]

    def _able(self, users: list[Source], home: Path) -> list[Source]:
        """Those for which the name may lead here."""
        package, name = home.parent, home.stem
        if not self.is_package(package) or package == self.tree.root:
            return [
                user
                for user in users
                if user.search_path_edits or self._nearest(name, user.path) in (None, home)
            ]
        # It is reached through its package, from within it, or by putting it on the path.
        word = os.fsencode(package.name)
        return [
            user
            for user in users
            if word in user.import_text + user.search_path_edits
            or package in self.packages_of(user)
        ]

    def _nearest(self, name: str, importer: Path) -> Path | None:
        """What a bare import of the name finds, unless the file has it only as part of a path."""
        if re.search(rb"\w\." + re.escape(os.fsencode(name)), self.sources[importer].import_text):
            return None
        found = (self.child(folder, name) for folder in self._search_path(importer))
        return next((path for path in found if path and path != importer), None)

    def importers_with(self, source: Source, word: str) -> list[Source]:
        importers = self.importers(source)
        if len(importers) > _FEW_FILES:
            return [other for other in self.containing(word) if other in importers]
        return [other for other in importers if other.contains(word)]

    @cached_property
    def _members(self) -> dict[Path, list[Source]]:
        """The files of each package that may import from it without naming it."""
        found: dict[Path, list[Source]] = defaultdict(list)
        for source in self.sources.values():
            for folder in self.packages_of(source) if b"from ." in source.raw else ():
                found[folder].append(source)
        return found

    def child(self, folder: Path, name: str) -> Path | None:
        """The module file, or the package folder, that `name` stands for in `folder`."""
        if (folder, name) not in self._children:
            self._children[folder, name] = self._child(folder, name)
        return self._children[folder, name]

    def _child(self, folder: Path, name: str) -> Path | None:
        package, file = folder / name, folder / f"{name}.py"
        if file in self.sources and package / "__init__.py" not in self.sources:
            return file
        return package if package in self.folders else None

    def children(self, folder: Path) -> list[str]:
        """The names of the modules and packages in a folder."""
        paths = (path for found in self._by_name.values() for path in found)
        return sorted(path.stem for path in paths if path.parent == folder)

    def _shadows(self, name: str, importer: Path, script: Path) -> bool:
        """Whether a module of the project comes before an installed package of that name."""
        return any(
            (found := self.child(folder, name)) and (found.suffix or self.is_package(found))
            for folder in (importer.parent, script.parent, self.tree.root)
            if not self.is_package(folder)
        )

    def _find(self, name: str, importer: Path, script: Path) -> list[Path]:
        """Where `import name` may lead. Several places mean that sys.path decides."""
        nearby = (
            self.child(folder, name) for folder in (script.parent, *self._search_path(importer))
        )
        nearest = [found for found in nearby if found and found != importer][:1]
        named = self.sources[importer].search_path_edits + self.sources[script].search_path_edits
        if nearest and not named:
            return nearest
        # In Python 2, and in a script, a bare name also finds a neighbour in the same package.
        beside = None if nearest else self.child(importer.parent, name)
        return [*nearest, *([beside] if beside and beside != importer else [])] + [
            path
            for path in self.on_other_paths(name)
            if not nearest or (path not in nearest and os.fsencode(path.parent.name) in named)
        ]

    def on_other_paths(self, name: str) -> list[Path]:
        """The modules and packages that `import name` finds if their folder is on sys.path."""
        paths = self._by_name.get(name, [])
        return [p for p in paths if p == self.tree.root or not self.is_package(p.parent)]

    def _search_path(self, importer: Path) -> Iterator[Path]:
        for folder in importer.parents:
            if not self.is_package(folder):
                yield folder
            if folder == self.tree.root:
                yield from (folder, folder / "src")
                return

    def is_package(self, folder: Path) -> bool:
        return folder in self._packages

    def packages_of(self, source: Source) -> list[Path]:
        """The packages that hold the file, innermost first."""
        if source not in self._homes:
            self._homes[source] = [p for p in source.path.parents if p in self._packages]
        return self._homes[source]

    @cached_property
    def uses_graph_api(self) -> bool:
        return any(source.uses_graph_api for source in self.sources.values())

    @cached_property
    def mentions_keras(self) -> bool:
        return any(b"keras" in source.raw for source in self.sources.values())

    def may_change(self, source: Source) -> bool:
        return source.path in self.tree.selected and not source.document.python_2

    def is_library(self, source: Source) -> bool:
        """Whether code outside the project may import this file."""
        if source not in self._libraries:
            self._libraries[source] = self._shipment.holds(source)
        return self._libraries[source]


@cache
def has_main_guard(source: Source) -> bool:
    return any(
        isinstance(statement, ast.If) and "__name__" in ast.unparse(statement.test)
        for statement in source.document.tree.body
    )
