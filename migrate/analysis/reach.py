"""Which code may lead to a legacy call, judged by names alone. It only decides what to run."""

import ast
import os
import re
from collections import defaultdict, deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import chain

from migrate.analysis import lookups, syntax, tf_names
from migrate.analysis.project import Project, Source, has_main_guard
from migrate.analysis.trace import Place

_NEAR = 400
_AFTER_A_USE = re.compile(rb"\(|\s+as\b")


@dataclass
class Reach:
    suspects: list[Place] = field(default_factory=list)
    """Calls that may be legacy calls."""
    functions: dict[syntax.Definition, Source] = field(default_factory=dict)
    scripts: dict[Source, None] = field(default_factory=dict)
    callers: dict[object, dict[object, None]] = field(default_factory=lambda: defaultdict(dict))
    """From a call, function, class or file to the code that mentions it."""
    calls_to: dict[ast.AST, list[ast.Call]] = field(default_factory=lambda: defaultdict(list))
    subclasses: dict[ast.ClassDef, list[tuple[ast.ClassDef, Source]]] = field(default_factory=dict)
    named_out_of_sight: set[ast.AST] = field(default_factory=set)
    """Functions and classes that a string, or a file that cannot be read, mentions."""
    thorough: set[ast.AST] | None = None
    """If set, a library's other calls are followed only up to its nearest public functions."""
    surveyed: set[object] = field(default_factory=set)
    """The functions and scripts that lead only to those other calls."""

    def is_surveyed(self, project: Project, source: Source, call: object) -> bool:
        return (
            self.thorough is not None and call not in self.thorough and project.is_library(source)
        )

    def above(self, *starts: object) -> list[object]:
        """All that may lead to the starts, callers before callees where there is no cycle."""
        done: dict[object, None] = {}
        seen: set[object] = set()

        def visit(item: object) -> None:
            if item not in seen:
                seen.add(item)
                for caller in self.callers.get(item, ()):
                    visit(caller)
                done[item] = None

        for start in starts:
            visit(start)
        return list(done)


def find_reach(
    project: Project,
    starts: Iterable[Place] | None = None,
    thorough: set[ast.AST] | None = None,
) -> Reach:
    return _Search(project, Reach(thorough=thorough)).run(starts)


def is_public(project: Project, source: Source, definition: syntax.Definition) -> bool:
    """Whether code outside the project is meant to call the function."""
    name = definition.name
    is_hidden = is_private(source, definition) and not name.endswith("__")
    return project.is_library(source) and not is_hidden and not source.index.function(definition)


def is_private(source: Source, definition: syntax.Definition) -> bool:
    name = definition.name
    return name.startswith("_") or (name == "main" and has_main_guard(source))


class _Search:
    def __init__(self, project: Project, reach: Reach) -> None:
        self.project, self.reach = project, reach
        self.is_surveying = False
        self.pending: deque[tuple[Source, ast.AST, object]] = deque()
        """Mentions, each with what it mentions."""
        self.own: dict[tuple[str, str], bool] = {}
        self.followed: set[ast.AST] = set()
        self.renamed: set[tuple[Source, object, str]] = set()

    def run(self, starts: Iterable[Place] | None) -> Reach:
        if starts is None:
            self._find_legacy_calls()
        for source, call in starts or ():
            self.reach.suspects.append(Place(source, call))
            self.pending.append((source, call, call))
        reach, first = self.reach, list(self.pending)
        later = [
            (s, node, call) for s, node, call in first if reach.is_surveyed(self.project, s, call)
        ]
        self._climb_from(mention for mention in first if mention not in later)
        followed = {*reach.functions, *reach.scripts}
        self.is_surveying = True
        self._climb_from(later)
        reach.surveyed.update({*reach.functions, *reach.scripts} - followed)
        return reach

    def _climb_from(self, mentions: Iterable[tuple[Source, ast.AST, object]]) -> None:
        self.pending = deque(mentions)
        while self.pending:
            self._climb(*self.pending.popleft())

    def _find_legacy_calls(self) -> None:
        words = list(tf_names.GRADIENT_WORDS)
        for word in words:
            for source in self.project.containing(word):
                is_alias = word not in tf_names.GRADIENT_WORDS
                if (is_alias or _may_use(source, word)) and source.parsed:
                    words += [new for new in self._seed(source, word) if new not in words]

    def _seed(self, source: Source, word: str) -> list[str]:
        """Queue the uses of a name for a legacy function, and return the new names it is given."""
        index, reads = source.index, source.index.reads.get(word, [])
        imports = [node for node in reads if isinstance(node, ast.alias)]
        new_names = [alias.asname for alias in imports if alias.asname]
        texts = [node for node in index.strings if node.value == word and "getattr" in index.reads]
        for node in (*reads, *texts):
            parent = index.parent[node]
            is_called = isinstance(parent, ast.Call) and parent.func is node
            spelled = spelling(source, node)
            is_value = (
                spelled
                or isinstance(node, ast.Constant)
                or (imports and isinstance(node, ast.Name))
            )
            if not (is_value or (is_called and not self._is_projects_own(node, word))):
                continue
            if isinstance(parent, ast.Assign) and parent.value is node:
                new_names += [parts[-1] for t in parent.targets if (parts := syntax.dotted(t))]
            if not self.project.may_change(source):
                continue
            if isinstance(parent, ast.Call) and is_called:
                self.reach.suspects.append(Place(source, parent))
            # Nothing that a caller does changes the outcome of a Keras backend call.
            if tf_names.gradient_function(spelled or "") != "keras":
                self.pending.append((source, node, parent))
        return new_names

    def _is_projects_own(self, callee: ast.AST, word: str) -> bool:
        """Whether `x.word(...)` can only be a function of that name that the project defines."""
        parts = syntax.dotted(callee) or ["", word]
        if len(parts) < 2 or parts[-2] in ("v1", "v2", "tensorflow"):
            return False
        if (word, parts[-2]) not in self.own:
            imported = re.compile(rf"tensorflow.*\b(as {parts[-2]}|{word})\b".encode())
            assigned = re.compile(rf"{word} *= *[\w.]+\s*$".encode(), re.MULTILINE)
            files = self.project.containing(word)
            self.own[word, parts[-2]] = (
                any(f"def {word}(".encode() in source.raw for source in files)
                and not any(assigned.search(source.raw) for source in files)
                and not any(imported.search(s.import_text) for s in self.project.sources.values())
            )
        return self.own[word, parts[-2]]

    def _climb(self, source: Source, node: ast.AST, mentioned: object) -> None:
        index = source.index
        parent = index.parent[node]
        if isinstance(node, ast.alias):
            # Other files may import the new name, as from a package's __init__.
            if node.asname:
                self._follow_new_name(source, mentioned, node.asname)
            return
        callers = self.reach.callers[mentioned]
        if isinstance(parent, ast.Call) and node in parent.args and not index.function(node):
            self._follow_tables(source, mentioned, [parent.func])
        if isinstance(parent, ast.ClassDef) and node in parent.bases:
            callers[parent] = None
            self._follow_class(source, parent)
        elif function := index.function(node):
            callers[function] = None
            self._follow_function(source, function)
        else:
            statement = index.statement(node)
            if isinstance(statement, syntax.Definition):  # as a default or a decorator
                callers[statement] = None
                self._follow_function(source, statement)
            for name in _names_given(statement):
                self._follow_new_name(source, mentioned, name)
            if any(isinstance(outer, ast.Call) for outer in index.ancestors(node)):
                callers[source] = None
                self._follow_script(source)

    def _follow_script(self, source: Source) -> None:
        if source in self.reach.scripts:
            return
        self.reach.scripts[source] = None
        stem = re.escape(os.fsencode(source.path.stem))
        imported = re.compile(rb"^(from|import|%run).*\b" + stem + rb"\b", re.MULTILINE)
        is_imported = not (has_main_guard(source) or self.is_surveying)
        for other in self.project.users(source.path) if is_imported else ():
            if other is not source and imported.search(other.import_text) and other.parsed:
                self.reach.callers[source][other] = None
                self._follow_script(other)

    def _follow_function(self, source: Source, function: syntax.Definition) -> None:
        if function in self.reach.functions:
            return
        self.reach.functions[function] = source
        owner, callers = source.index.parent[function], self.reach.callers[function]
        if self.is_surveying and is_public(self.project, source, function):
            return
        if has_main_guard(source) or not self.project.is_library(source):
            callers[source] = None  # tf.app.run() calls main without naming it
            self.reach.scripts.setdefault(source)
        if outer := source.index.function(function):
            callers[outer] = None
            self._follow_function(source, outer)
        elif not isinstance(owner, ast.ClassDef):
            self._follow_name(source, function, function.name)
            self._follow_lookups(source, function)
        else:
            callers[owner] = None
            self._follow_class(source, owner)
            if not (function.name.startswith("__") and function.name.endswith("__")):
                self._follow_method(source, owner, function)

    def _follow_method(self, source: Source, cls: ast.ClassDef, method: syntax.Definition) -> None:
        """A call needs an instance, so code that never hears of the class is found by running."""
        bases = {parts[-1] for base in cls.bases if (parts := syntax.dotted(base))}
        importers = self.project.importers(source)
        ancestors = (
            s for base in bases - {"object"} for s in self.project.containing(f"class {base}")
        )
        for other in dict.fromkeys([*self.project.importers_with(source, method.name), *ancestors]):
            if not other.contains(method.name):
                continue
            is_near = other in importers and (
                other is source or not other.parsed or other.contains(cls.name)
            )
            if not is_near and not any(other.contains(f"class {base}") for base in bases):
                continue
            for node in self._reads(other, method, method.name):
                home = next(
                    (n for n in other.index.ancestors(node) if isinstance(n, ast.ClassDef)), None
                )
                is_family = home is cls or (home and (home.name in bases or home.bases))
                if not isinstance(node, ast.Attribute) or (
                    syntax.dotted(node.value) == ["self"] and not is_family
                ):
                    continue
                self._note_call(other, node, method)
                # Whoever calls a public method of a library is covered by a call from outside.
                if is_near and (home is cls or not is_public(self.project, source, method)):
                    self.pending.append((other, node, method))

    def _follow_class(self, source: Source, cls: ast.ClassDef) -> None:
        if cls in self.followed or self.is_surveying:
            return
        self.followed.add(cls)
        if outer := source.index.function(cls):
            self.reach.callers[cls][outer] = None
            self._follow_function(source, outer)
        self._follow_lookups(source, cls)
        self.reach.subclasses[cls] = [
            (parent, other)
            for other, node in self._follow_name(source, cls, cls.name)
            if isinstance(parent := other.index.parent[node], ast.ClassDef) and node in parent.bases
        ]

    def _follow_lookups(self, source: Source, definition: syntax.Definition | ast.ClassDef) -> None:
        """Queue the code that may get at a function or a class without importing its name."""
        if lookups.is_loaded_by_name(self.project, definition.name):
            self.reach.named_out_of_sight.add(definition)
        self._follow_tables(source, definition, definition.decorator_list)
        if self.project.is_library(source) and not self.is_surveying:
            found = lookups.by_computed_name(self.project, source)
            if isinstance(definition, ast.ClassDef):
                found = chain(found, lookups.through_bases(self.project, source, definition))
            self.pending += [(user, node, definition) for user, node in found]

    def _follow_tables(self, source: Source, entry: object, registrars: list[ast.expr]) -> None:
        """Outside a library there is no need: every script that imports the file is run."""
        if self.project.is_library(source) and not self.is_surveying:
            for registrar in (node for node in registrars if node not in self.followed):
                self.followed.add(registrar)
                found = lookups.uses_of_tables(self.project, source, registrar)
                self.pending += [(user, node, entry) for user, node in found]

    def _follow_new_name(self, source: Source, definition: object, name: str) -> None:
        if (source, definition, name) not in self.renamed:
            self.renamed.add((source, definition, name))
            self._follow_name(source, definition, name)

    def _follow_name(
        self, source: Source, definition: object, name: str
    ) -> list[tuple[Source, ast.AST]]:
        """Queue the uses of a module-level name in the files that could import it."""
        uses = [
            (other, node)
            for other in self.project.importers_with(source, name)
            for node in self._reads(other, definition, name)
            if other is source or _may_be_imported(other, node)
        ]
        for other, node in uses:
            if not _only_names_a_type(other, node):
                self.pending.append((other, node, definition))
                if isinstance(node, ast.Name):
                    self._note_call(other, node, definition)
        return uses

    def _note_call(self, source: Source, node: ast.AST, definition: object) -> None:
        parent = source.index.parent[node]
        if isinstance(parent, ast.Call) and parent.func is node and isinstance(definition, ast.AST):
            self.reach.calls_to[definition].append(parent)

    def _reads(self, source: Source, definition: object, name: str) -> list[ast.AST]:
        dotted_path = re.compile(rf"[\w.]+[.:]{re.escape(name)}")
        strings = (str(node.value) for node in source.index.strings) if source.parsed else ()
        is_hidden = not source.parsed or any(
            s.endswith(name) and dotted_path.fullmatch(s) for s in strings
        )
        is_hidden |= source.parsed is not None and (
            name in source.document.hidden_words
            or (b"%run" in source.raw and name in source.index.reads)
        )
        if is_hidden and isinstance(definition, ast.AST):
            self.reach.named_out_of_sight.add(definition)
        return source.index.reads.get(name, []) if source.parsed else []


def _names_given(statement: ast.stmt) -> list[str]:
    """The names that an assignment binds, and the tables that it adds to."""
    if not isinstance(statement, ast.Assign | ast.AnnAssign | ast.AugAssign):
        return []
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    if not isinstance(statement.value, ast.Call):  # results have names, such as x, that many share
        targets = [part for target in targets for part in getattr(target, "elts", [target])]
    holders = (part.value if isinstance(part, ast.Subscript) else part for part in targets)
    return [holder.id for holder in holders if isinstance(holder, ast.Name)]


def _may_use(source: Source, word: str) -> bool:
    """Whether the word is anywhere but in prose."""
    raw = source.raw
    for found in re.finditer(word.encode() + rb"\b", raw):
        before = raw[max(found.start() - _NEAR, 0) : found.start()]
        if not (before[-1:].isalnum() or before.endswith(b"_")) and (
            before.rstrip().endswith(b".")
            or before.endswith((b"'", b'"'))
            or b"import" in before.rpartition(b"\n")[2]
            or _AFTER_A_USE.match(raw, found.end())
        ):
            return True
    return False


def _may_be_imported(source: Source, node: ast.AST) -> bool:
    """Whether a name, or the start of a dotted one, could come from another file."""
    root = (syntax.dotted(node) or [""])[0]
    aliases = source.index.imports
    return (
        isinstance(node, ast.alias)
        or root in aliases
        or ("*" in aliases and isinstance(node, ast.Name))
        or not root
    )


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
    for alias in source.index.imports.get(parts[0], []):
        module = getattr(source.index.parent[alias], "module", None)
        found = ".".join(filter(None, [module, alias.name if alias.asname else parts[0]]))
        root = found if tf_names.is_tensorflow(found) else root
    return root and ".".join([root, *parts[1:]])
