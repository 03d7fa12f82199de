"""Code that may get at a function or a class without naming it, judged by the text alone."""

import ast
import os
import re
from collections.abc import Container, Iterator

from migrate.analysis import syntax
from migrate.analysis.project import Project, Source

_LOADERS = ("import_module", "__import__")
_ADDERS = ("append", "add", "insert", "setdefault", "update")
_RECEIVERS = {"self", "cls"}


def uses_of_tables(
    project: Project, source: Source, registrar: ast.expr
) -> Iterator[tuple[Source, ast.AST]]:
    """Where the tables are read that this decorator, or this callee, puts things in."""
    while isinstance(registrar, ast.Call):
        registrar = registrar.func
    *owners, name = syntax.dotted(registrar) or [""]
    if owners and name in _ADDERS:
        yield from _uses(project, project.importers(source), owners[-1], name)
    for home in project.containing(f"def {name}") if name else ():
        if not home.parsed or source not in project.importers(home):
            continue
        for function in home.index.parent:
            if isinstance(function, ast.FunctionDef) and function.name == name:
                own = set(ast.walk(function))
                for table in _filled_by(function):
                    is_of_owner = owners and table[0] in _RECEIVERS
                    word = owners[-1] if is_of_owner else table[-1]
                    uses = _uses(project, project.importers(home), word, name)
                    yield from (use for use in uses if use[1] not in own)


def _uses(
    project: Project, users: Container[Source], table: str, adder: str
) -> list[tuple[Source, ast.AST]]:
    """Those that do more than add another entry."""
    reads = _reads([user for user in project.containing(table) if user in users], table)
    return [(s, node) for s, node in reads if getattr(s.index.parent[node], "attr", "") != adder]


def _filled_by(function: ast.FunctionDef) -> list[list[str]]:
    """The dotted names of the containers that it adds to, and that outlast it."""
    local = {node.arg for node in ast.walk(function) if isinstance(node, ast.arg)}
    local |= syntax.bindings(function).local
    found = []
    for node in ast.walk(function):
        match node:
            case ast.Assign([ast.Subscript(table)], ast.Name()):
                found.append(syntax.dotted(table))
            case ast.Call(ast.Attribute(table, method), [*_, ast.Name()]) if method in _ADDERS:
                found.append(syntax.dotted(table))
    return [parts for parts in found if parts and parts[0] not in local - _RECEIVERS]


def by_computed_name(project: Project, source: Source) -> Iterator[tuple[Source, ast.AST]]:
    """Calls such as `getattr(module, name)`, on this file or on a package that holds it."""
    for node in source.index.reads.get("globals", []):
        if isinstance(
            source.index.parent[source.index.parent[node]], ast.Subscript | ast.Attribute
        ):
            yield source, node
    names = [source.path.stem, *(folder.name for folder in project.packages_of(source))]
    spelled = b"|".join(re.escape(os.fsencode(name)) for name in names)
    pattern = re.compile(rb"getattr\(\s*(?:\w+\.)*(?:" + spelled + rb")\s*,")
    for user in project.importers_with(source, "getattr"):
        if pattern.search(user.raw) and user.parsed:
            for node in user.index.reads.get("getattr", []):
                match user.index.parent[node]:
                    case ast.Call(args=[holder, name, *_]) if not isinstance(name, ast.Constant):
                        if (syntax.dotted(holder) or [""])[-1] in names:
                            yield user, node


def through_bases(
    project: Project, source: Source, cls: ast.ClassDef
) -> Iterator[tuple[Source, ast.AST]]:
    """Code that lists subclasses, or reads the table in which a base class enters them."""
    if any(syntax.dotted(base) != ["object"] for base in cls.bases):
        yield from uses_of_tables(project, source, ast.Name("__init_subclass__"))
        yield from _reads(project.importers_with(source, "__subclasses__"), "__subclasses__")


def _reads(sources: list[Source], name: str) -> list[tuple[Source, ast.AST]]:
    return [(s, node) for s in sources if s.parsed for node in s.index.reads.get(name, [])]


def is_loaded_by_name(project: Project, name: str) -> bool:
    """Whether some file takes this name from a module which it chooses at run time."""
    for source in {s: None for loader in _LOADERS for s in project.containing(loader)}:
        if not (source.contains(name) and source.parsed):
            continue
        index = source.index
        callees = (node for loader in _LOADERS for node in index.reads.get(loader, []))
        calls = [c for c in map(index.parent.get, callees) if isinstance(c, ast.Call) and c.args]
        modules: list[ast.AST] = [c for c in calls if not isinstance(c.args[0], ast.Constant)]
        for module in list(modules):
            match index.parent[module]:
                case ast.Assign([ast.Name(alias)]):
                    modules += index.reads.get(alias, [])
        for module in modules:
            match index.parent[module]:
                case ast.Attribute(attr=taken) | ast.Call(args=[_, ast.Constant(str(taken)), *_]):
                    if taken == name:
                        return True
    return False
