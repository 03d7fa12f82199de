"""Which code may lead to a legacy call, judged by names alone. It only decides what to run."""

from __future__ import annotations

import ast
import re
from collections import deque
from dataclasses import dataclass, field

from migrate.analysis import syntax, tf_names
from migrate.analysis.project import Project, Source
from migrate.analysis.trace import Place

_USE = re.compile(
    rb"""(?:\.\s*|["']|import\b[^\n]*\b)(?:gradients|hessians|gradients_v2|HessiansV2)\b"""
    rb"|\b(?:gradients|hessians|gradients_v2|HessiansV2)(?:\(|\s+as\b)"
)


@dataclass
class Reach:
    suspects: list[Place] = field(default_factory=list)
    """Calls that may be legacy calls."""
    functions: dict[syntax.Definition, Source] = field(default_factory=dict)
    """Callees come before their callers."""
    subclasses: dict[ast.ClassDef, list[tuple[ast.ClassDef, Source]]] = field(default_factory=dict)
    scripts: dict[Source, None] = field(default_factory=dict)
    named_out_of_sight: set[ast.AST] = field(default_factory=set)
    """Functions and classes that a string, or a file that cannot be read, mentions."""


def find_reach(project: Project) -> Reach:
    return _Search(project).run()


def is_public(project: Project, source: Source, definition: syntax.Definition) -> bool:
    """Whether code outside the project is meant to call the function."""
    owner = source.index.parent[definition]
    names = [definition.name, *([owner.name] if isinstance(owner, ast.ClassDef) else [])]
    is_private = any(name.startswith("_") and not name.endswith("__") for name in names)
    return project.is_library(source) and not is_private and not source.index.function(definition)


class _Search:
    def __init__(self, project: Project) -> None:
        self.project = project
        self.reach = Reach()
        self.pending: deque[tuple[Source, ast.AST]] = deque()
        self.followed: set[ast.AST] = set()

    def run(self) -> Reach:
        words = list(tf_names.GRADIENT_WORDS)
        for word in words:
            for source in self.project.containing(word):
                is_alias = word not in tf_names.GRADIENT_WORDS
                if (is_alias or _USE.search(source.raw)) and source.parsed:
                    words += [new for new in self._seed(source, word) if new not in words]
        while self.pending:
            self._climb(*self.pending.popleft())
        return self.reach

    def _seed(self, source: Source, word: str) -> list[str]:
        """Queue the uses of a name for a legacy function, and return the new names it is given."""
        index, new_names = source.index, []
        texts = [node for node in index.strings if node.value == word]
        for node in (*index.reads.get(word, []), *texts):
            parent = index.parent[node]
            is_called = isinstance(parent, ast.Call) and parent.func is node
            is_imported = any(isinstance(other, ast.alias) for other in index.reads.get(word, []))
            if isinstance(node, ast.alias):
                new_names += [node.asname] if node.asname else []
                continue
            if not is_called and not self._may_be_function(source, node, is_imported):
                continue
            if isinstance(parent, ast.Assign) and parent.value is node:
                new_names += [parts[-1] for t in parent.targets if (parts := syntax.dotted(t))]
            if source.path in self.project.tree.selected:
                self.pending.append((source, node))
                if isinstance(parent, ast.Call) and is_called:
                    self.reach.suspects.append(Place(source, parent))
        return new_names

    def _may_be_function(self, source: Source, node: ast.AST, is_imported: bool) -> bool:
        if isinstance(node, ast.Constant):
            return b"getattr" in source.raw
        parts = syntax.dotted(node) or ["self"]
        if isinstance(getattr(node, "ctx", None), ast.Store):
            return False
        return is_imported if len(parts) == 1 else bool(spelling(source, node))

    def _climb(self, source: Source, node: ast.AST) -> None:
        index = source.index
        parent = index.parent[node]
        if isinstance(node, ast.alias):
            self._mention(source, node.asname)
            return
        if isinstance(parent, ast.ClassDef) and node in parent.bases:
            self._follow_class(source, parent)
        function = index.function(node)
        if function:
            self._follow_function(source, function)
            return
        statement = index.statement(node)
        if isinstance(statement, (ast.ClassDef, ast.FunctionDef)):
            return  # a base class or an annotation
        if isinstance(statement, ast.Assign) and statement not in self.followed:
            self.followed.add(statement)
            for target in statement.targets:
                if isinstance(target, ast.Name):
                    self._follow_name(source, statement, target.id)
        if source not in self.reach.scripts:
            self.reach.scripts[source] = None
            imported = re.compile(
                rb"(import|from)\b[^\n]*\b" + re.escape(source.path.stem.encode())
            )
            for other in self.project.containing(source.path.stem):
                if imported.search(other.raw) and other.parsed:
                    self.reach.scripts[other] = None

    def _mention(self, source: Source, name: str | None) -> None:
        reads = source.index.reads.get(name or "", [])
        self.pending += [(source, node) for node in reads if not isinstance(node, ast.alias)]

    def _follow_function(self, source: Source, function: syntax.Definition) -> None:
        if function in self.reach.functions:
            return
        self.reach.functions[function] = source
        owner = source.index.parent[function]
        if outer := source.index.function(function):
            self._follow_function(source, outer)
        elif not isinstance(owner, ast.ClassDef):
            self._follow_name(source, function, function.name)
        else:
            self._follow_class(source, owner)
            if function.name.startswith("__") and function.name.endswith("__"):
                return
            # Whoever calls a public method of a library is covered by a call from outside.
            is_open = is_public(self.project, source, function)
            for other in [source] if is_open else self.project.containing(function.name):
                reads = self._reads(other, function, function.name)
                self.pending += [(other, n) for n in reads if isinstance(n, ast.Attribute)]

    def _follow_class(self, source: Source, cls: ast.ClassDef) -> None:
        if cls in self.followed:
            return
        self.followed.add(cls)
        if outer := source.index.function(cls):
            self._follow_function(source, outer)
        uses = self._follow_name(source, cls, cls.name)
        self.reach.subclasses[cls] = [
            (parent, other)
            for other, node in uses
            if isinstance(parent := other.index.parent[node], ast.ClassDef) and node in parent.bases
        ]

    def _follow_name(
        self, source: Source, definition: ast.AST, name: str
    ) -> list[tuple[Source, ast.AST]]:
        """Queue the uses of a module-level name in the files that could import it."""
        homes = [source.path.stem]
        homes += [folder.name for folder in source.path.parents if self.project.is_package(folder)]
        uses = [
            (other, node)
            for other in self.project.containing(name)
            if other is source
            or any(map(other.contains, homes))
            or re.search(rb"import \*|from \.", other.raw)
            for node in self._reads(other, definition, name)
        ]
        self.pending += [use for use in uses if not _only_names_a_type(*use)]
        return uses

    def _reads(self, source: Source, definition: ast.AST, name: str) -> list[ast.AST]:
        if not source.parsed:
            self.reach.named_out_of_sight.add(definition)
            return []
        dotted_path = re.compile(rf"[\w.]+[.:]{re.escape(name)}")
        for node in source.index.strings:
            if isinstance(node.value, str) and dotted_path.fullmatch(node.value):
                self.reach.named_out_of_sight.add(definition)
        return source.index.reads.get(name, [])


def _only_names_a_type(source: Source, node: ast.AST) -> bool:
    for parent in source.index.ancestors(node):
        if node in (getattr(parent, "annotation", None), getattr(parent, "returns", None)):
            return True
        if isinstance(parent, ast.Call):
            return syntax.dotted(parent.func) in (["isinstance"], ["super"]) and node in parent.args
        node = parent
    return False


def spelling(source: Source, node: ast.AST) -> str | None:
    """The dotted name that the file's own imports give to an expression."""
    parts = syntax.dotted(node)
    if not parts:
        return None
    root = {"tf": "tensorflow", "K": "keras.backend"}.get(parts[0])
    for alias in (
        n for reads in source.index.reads.values() for n in reads if isinstance(n, ast.alias)
    ):
        if (alias.asname or alias.name.partition(".")[0]) == parts[0]:
            module = getattr(source.index.parent[alias], "module", None)
            found = ".".join(filter(None, [module, alias.name if alias.asname else parts[0]]))
            root = found if tf_names.is_tensorflow(found) else root
    return root and ".".join([root, *parts[1:]])
